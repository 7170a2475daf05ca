from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api.installer import InstallerStep
from stoker.components.driver import builds
from tests.support.rollout_simulation import (
    BAD,
    M4000,
    MISSING,
    NEW,
    NEWER,
    OLD,
    RolloutSimulation,
    SimulatedNode,
    make_fleet,
)

seeds = st.integers(0, 2**16)
few_examples = settings(max_examples=15)


def get_histories(simulation):
    return {name: node.history for name, node in simulation.nodes.items()}


def list_nodes_at_step(simulation, step):
    return [name for name, node in simulation.nodes.items() if node.spec.step == step]


@few_examples
@given(seeds, st.integers(1, 7), st.sampled_from([1, 2, "50%"]), st.integers(1, 3))
def test_good_driver_reaches_every_node_once_within_budget(seed, count, budget, canaries):
    simulation = make_fleet(count, seed)
    for name, node in simulation.nodes.items():
        node.add_pod(f"web-{name}")

    simulation.set_policy(NEW, maxUnavailable=budget, canary={"nodes": canaries, "soakSeconds": 30})
    simulation.run_until_stable()

    assert get_histories(simulation) == {name: [OLD, NEW] for name in simulation.nodes}
    assert simulation.peak_unavailable <= (budget if budget != "50%" else -(-count // 2))
    assert (simulation.pool.stage, simulation.pool.last_good.version) == ("Complete", NEW)
    assert not simulation.decision.needs_polling


@few_examples
@given(seeds, st.integers(1, 6))
def test_bad_driver_disrupts_only_canary(seed, count):
    simulation = make_fleet(count, seed)

    simulation.set_policy(BAD, maxUnavailable=3)
    simulation.run_until_stable()

    assert sorted(get_histories(simulation).values()) == [[OLD]] * (count - 1) + [[OLD, BAD, OLD]]
    assert (simulation.pool.stage, simulation.pool.last_good.version) == ("Stopped", OLD)
    assert "The canary n0 failed" in simulation.decision.blockers[0].message


@settings(max_examples=40)
@given(
    seeds,
    st.lists(
        st.tuples(st.sampled_from([OLD, NEW, NEWER, BAD, MISSING]), st.integers(1, 60)), max_size=4
    ),
    st.sampled_from([OLD, NEW]),
)
def test_last_requested_version_wins(seed, detours, last):
    simulation = make_fleet(4, seed)
    for version, ticks in detours:
        simulation.set_policy(version)
        for _ in range(ticks):
            simulation.tick()

    simulation.set_policy(last)
    simulation.run_until_stable()

    assert simulation.versions == dict.fromkeys(simulation.nodes, last)
    assert (
        simulation.peak_unavailable <= 1,
        simulation.pool.stage,
        simulation.pool.failed_nodes,
    ) == (
        True,
        "Complete",
        0,
    )


def test_missing_image_disrupts_no_node_and_limits_pulls():
    simulation = make_fleet(8)
    simulation["n0"].add_pod("web")

    simulation.set_policy(MISSING)
    simulation.run_until_stable()

    notices = [node.spec.notice.reason for node in simulation.nodes.values() if node.spec.notice]
    assert (simulation.peak_unavailable, simulation.evicted, notices) == (
        0,
        [],
        ["ImageUnavailable"] * 3,
    )
    assert simulation.pool.last_good.version == OLD


def test_corrected_first_install_starts_on_all_nodes_at_once():
    simulation = RolloutSimulation([])
    simulation.nodes = {name: SimulatedNode(name) for name in "abc"}
    simulation.set_policy(MISSING)
    simulation.run_until_stable()

    simulation.set_policy(NEW)
    simulation.run_until(lambda: len(list_nodes_at_step(simulation, InstallerStep.DRAIN)) == 3)
    simulation.run_until_stable()

    assert get_histories(simulation) == {name: [NEW] for name in "abc"}


def test_soak_delays_other_nodes_and_failure_rolls_back_all_canaries():
    simulation = make_fleet(4)
    simulation.set_policy(NEW, canary={"nodes": 2, "soakSeconds": 3600})
    simulation.run_until(lambda: simulation.pool.stage == "Soaking")
    simulation.run_until_stable()
    assert list(simulation.versions.values()) == [NEW, NEW, OLD, OLD]

    simulation["n1"].failing_versions = (NEW,)
    simulation.run_until_stable()

    assert (set(simulation.versions.values()), simulation.pool.stage) == ({OLD}, "Stopped")
    assert simulation.peak_unavailable == 1


def test_failed_node_rolls_back_alone_until_max_failures():
    for bad, stage, updated in ((["n2"], "Complete", 5), (["n2", "n3"], "Stopped", 2)):
        simulation = make_fleet(6)
        for name in bad:
            simulation[name].failing_versions = (NEW,)

        simulation.set_policy(NEW)
        simulation.run_until_stable()

        assert (simulation.pool.stage, simulation.pool.updated_nodes) == (stage, updated)
        assert all(simulation[name].history == [OLD, NEW, OLD] for name in bad)


def test_stopped_rollout_resumes_only_on_retry():
    simulation = make_fleet(2)
    simulation["n0"].failing_versions = (NEW,)
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    simulation["n0"].failing_versions = ()
    simulation.set_policy(NEW, maxUnavailable=2)
    simulation.run_until_stable()
    assert simulation.pool.stage == "Stopped"

    simulation.retry = "1"
    simulation.run_until_stable()

    assert set(simulation.versions.values()) == {NEW}


def test_idle_nodes_go_first_and_jobs_are_not_evicted():
    simulation = make_fleet(3)
    simulation["n0"].add_pod("train", is_job=True)
    simulation["n0"].add_pod("beside")
    simulation["n1"].add_pod("web")
    simulation.set_policy(NEW)
    simulation.run_until(lambda: simulation.pool.canaries)
    assert simulation.pool.canaries == ["n2"]

    simulation.run_until_stable()
    assert (simulation.versions["n0"], simulation.evicted) == (OLD, ["web"])
    assert "n0: Waiting for default/train" in simulation.decision.in_progress[0].message

    simulation.set_policy(NEW, evictJobsAfterSeconds=60)
    simulation.run_until_stable()
    assert (simulation.versions["n0"], simulation.evicted) == (NEW, ["web", "train", "beside"])


def test_blocking_pdb_is_reported_and_pause_restores_node():
    simulation = make_fleet(1)
    simulation["n0"].add_pod("web")
    simulation.protected.add("web")
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    assert "default/web cannot be evicted: The disruption budget web" in simulation.pool.message

    simulation.set_policy(NEW, paused=True)
    simulation.run_until_stable()

    assert (simulation["n0"].is_serving, simulation.decision.in_progress[0].reason.name) == (
        True,
        "RolloutPaused",
    )


def test_no_upgrade_starts_outside_window():
    simulation = make_fleet(2)
    simulation.set_policy(NEW, windows=[{"start": "22:00", "end": "02:00"}])
    simulation.run_until_stable()
    assert (simulation.peak_unavailable, simulation.pool.message) == (
        0,
        "Its next window opens at 2026-01-01T22:00:00Z.",
    )

    simulation.now += timedelta(hours=10)
    simulation.run_until_stable()

    assert set(simulation.versions.values()) == {NEW}


def test_new_node_gets_last_good_driver_and_deleted_node_frees_budget():
    simulation = make_fleet(3)
    simulation["n1"].add_pod("train", is_job=True)
    simulation["n2"].add_pod("train-2", is_job=True)
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    assert list_nodes_at_step(simulation, InstallerStep.DRAIN) == ["n1"]

    simulation.nodes["late"] = SimulatedNode("late")
    simulation.run_until_stable()
    assert simulation["late"].history == [OLD]

    del simulation.nodes["n1"]
    simulation.run_until_stable()
    assert (simulation["late"].history, list_nodes_at_step(simulation, InstallerStep.DRAIN)) == (
        [OLD, NEW],
        ["n2"],
    )


@pytest.mark.parametrize(
    "step", [InstallerStep.DRAIN, InstallerStep.STOP, InstallerStep.UNLOAD, InstallerStep.VERIFY]
)
def test_node_failure_in_any_step_does_not_block_others(step):
    simulation = make_fleet(4)
    simulation.set_policy(NEW, installTimeoutSeconds=30)
    simulation.run_until(lambda: simulation["n1"].spec.step == step)

    simulation["n1"].is_ready = False
    simulation.run_until_stable()
    assert [simulation.versions[name] for name in ("n0", "n2", "n3")] == [NEW] * 3

    simulation["n1"].is_ready = True
    simulation.run_until_stable()
    assert simulation["n1"].is_serving


def test_pools_have_own_drivers_and_canaries_but_share_budget():
    old = {"name": "old", "nodeSelector": {"gpu": "m4000"}, "driver": {"version": OLD}}
    west = {"name": "west", "nodeSelector": {"zone": "west"}}
    nodes = [
        SimulatedNode("a", {"gpu": "m4000", "zone": "west"}),
        *(SimulatedNode(name, {"zone": "west"}) for name in "bc"),
        *(SimulatedNode(name) for name in "de"),
    ]
    simulation = RolloutSimulation(nodes, pools=[old, west])

    simulation.set_policy(NEW, canary={"soakSeconds": 3600})
    simulation.run_until_stable()

    assert simulation.versions == {"a": OLD, "b": NEW, "c": OLD, "d": NEW, "e": OLD}
    assert simulation.peak_unavailable == 1


def test_pool_budget_limits_pool_further():
    slow = {"name": "slow", "nodeSelector": {}, "rollout": {"maxUnavailable": 1}}
    simulation = make_fleet(5, pools=[slow])

    simulation.set_policy(NEW, maxUnavailable="100%")
    simulation.run_until_stable()

    assert (simulation.peak_unavailable, set(simulation.versions.values())) == (1, {NEW})


def test_incompatible_node_keeps_driver_and_reports_it():
    simulation = RolloutSimulation(
        [
            SimulatedNode("maxwell", platform_fields={"pci_devices": [M4000]}),
            SimulatedNode("hopper"),
        ]
    )

    simulation.set_policy("590.48.01")
    simulation.run_until_stable()

    assert simulation.versions == {"maxwell": OLD, "hopper": "590.48.01"}
    assert "is too new" in simulation["maxwell"].spec.notice.detail


@pytest.mark.parametrize("status_lost", [False, True])
def test_new_default_version_reloads_no_driver(monkeypatch, status_lost):
    simulation = make_fleet(2)
    monkeypatch.setattr(builds, "DEFAULT_VERSION", "999.1.1")
    simulation.pools = [] if status_lost else simulation.pools

    simulation.set_policy(None)
    simulation.run_until_stable()

    assert get_histories(simulation) == {"n0": [OLD], "n1": [OLD]}


@few_examples
@given(seeds, st.integers(0, 30))
def test_removal_unloads_only_unused_drivers_without_eviction(seed, ticks):
    simulation = make_fleet(3, seed)
    simulation["n0"].add_pod("web")
    simulation.protected.add("web")
    simulation.set_policy(NEW)
    for _ in range(ticks):
        simulation.tick()

    simulation.policy, simulation.protected = None, set()
    simulation.run_until_stable()
    assert (simulation.versions, simulation.evicted) == ({"n0": OLD, "n1": None, "n2": None}, [])

    simulation.set_policy(OLD)
    simulation.run_until_stable()
    assert (simulation["n0"].history, simulation["n0"].is_serving, simulation.evicted) == (
        [OLD],
        True,
        [],
    )
