"""The rollout preview, compared with what the rollout then does."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api.installer import InstallerStep
from stoker.cli.plan.report import DriverChange
from stoker.fleet.rollout.preview import preview_rollout
from tests.support.rollout_simulation import (
    BAD,
    H100,
    M4000,
    MISSING,
    NEW,
    NEWER,
    OLD,
    RolloutSimulation,
    SimulatedNode,
    make_fleet,
)

TOO_NEW_FOR_MAXWELL = "590.48.01"


def run_preview(simulation):
    rollout_nodes = [
        node.to_rollout_node(simulation.get_pool_name(node), {})
        for node in simulation.nodes.values()
    ]
    return preview_rollout(
        simulation.policy, rollout_nodes, simulation.pools, simulation.retry, simulation.now
    )


def get_node_names(upgrades):
    return [upgrade.node.name for upgrade in upgrades]


def list_queued(pool):
    return [*pool.canaries, *(upgrade for wave in pool.waves for upgrade in wave)]


def get_skip_reasons(pool):
    return {name: diagnostic.reason.name for name, diagnostic in pool.skipped.items()}


node_descriptions = st.tuples(
    st.sampled_from(["a", "b", "none"]),
    st.sampled_from([H100, M4000]),
    st.lists(st.booleans(), max_size=3),
    st.sampled_from([True, True, True, False]),
)
budgets = st.sampled_from([1, 2, 3, "40%", "100%"])


@settings(max_examples=40)
@given(
    st.lists(node_descriptions, min_size=1, max_size=9),
    st.sampled_from([OLD, NEW, TOO_NEW_FOR_MAXWELL]),
    budgets,
    budgets,
    st.integers(1, 3),
)
def test_rollout_matches_preview(described, version, budget, own_budget, canaries):
    pools = [
        {"name": "a", "nodeSelector": {"pool": "a"}, "rollout": {"maxUnavailable": own_budget}},
        {"name": "b", "nodeSelector": {"pool": "b"}, "driver": {"moduleType": "Proprietary"}},
    ]
    nodes = [
        SimulatedNode(f"n{number}", {"pool": pool}, {"pci_devices": [gpu]})
        for number, (pool, gpu, _, _) in enumerate(described)
    ]
    simulation = RolloutSimulation(nodes, pools=pools)
    for node, (_, _, jobs, up) in zip(nodes, described, strict=True):
        node.is_ready = up
        for number, job in enumerate(jobs):
            node.add_pod(f"{node.name}-{number}", is_job=job)
    before = {item.name: item.loaded for item in nodes}
    simulation.set_policy(
        version, maxUnavailable=budget, canary={"nodes": canaries, "soakSeconds": 10}
    )

    predicted = run_preview(simulation)

    start_times, actual_canaries, waited_for, peak_counts = {}, set(), set(), {}

    def watch():
        out = [item for item in nodes if item.spec.step != InstallerStep.SERVE]
        for item in out:
            start_times.setdefault(item.name, simulation.now)
        actual_canaries.update(name for pool in simulation.pools for name in pool.canaries)
        for pool in predicted.pools:
            count = sum(simulation.get_pool_name(item) == pool.status.name for item in out)
            peak_counts[pool.status.name] = max(peak_counts.get(pool.status.name, 0), count)
        for item in out:
            if item.spec.notice and item.spec.notice.reason == "WaitingForJobs":
                waited_for.update(pod.name for pod in item.pods if pod.is_job)
                item.pods = [pod for pod in item.pods if not pod.is_job]
        return not simulation.decision.needs_polling

    simulation.run_until(watch)

    upgrades = {
        upgrade.node.name: upgrade for pool in predicted.pools for upgrade in list_queued(pool)
    }
    assert {name: upgrade.before for name, upgrade in upgrades.items()} == {
        node_name: before[node_name] for node_name in upgrades
    }
    assert {item.name: item.loaded for item in nodes} == before | {
        name: upgrade.after for name, upgrade in upgrades.items()
    }
    assert actual_canaries == {
        name for pool in predicted.pools for name in get_node_names(pool.canaries)
    }
    assert simulation.peak_unavailable <= predicted.limit
    for pool in predicted.pools:
        times = [start_times[name] for name in get_node_names(list_queued(pool))]
        assert times == sorted(times)
        assert max(map(len, pool.waves), default=0) <= pool.limit
        assert peak_counts[pool.status.name] <= pool.limit
    outcomes = [
        outcome
        for pool in predicted.pools
        for upgrade in list_queued(pool)
        for outcome in DriverChange.from_preview(upgrade, pool.settings).pods
    ]
    assert {(outcome.pod, outcome.action) for outcome in outcomes} == {
        *((f"default/{name}", "Evict") for name in simulation.evicted),
        *((f"default/{name}", "Wait") for name in waited_for),
    }


@settings(max_examples=40)
@given(st.integers(0, 60), st.sampled_from([OLD, NEW, NEWER]), st.integers(0, 3))
def test_preview_during_rollout_predicts_final_drivers(ticks, version, seed):
    simulation = make_fleet(4, seed)
    simulation.set_policy(NEW, maxUnavailable=2)
    for _ in range(ticks):
        simulation.tick()
    for node in simulation.nodes.values():
        node.apply_spec(simulation.now)
    simulation.set_policy(version, maxUnavailable=2)

    (pool,) = run_preview(simulation).pools

    expected = {name: simulation[name].spec.current for name in pool.unchanged}
    expected |= {
        upgrade.node.name: upgrade.after for upgrade in (*pool.immediate, *list_queued(pool))
    }
    simulation.run_until_stable()
    assert expected == {name: node.loaded for name, node in simulation.nodes.items()}
    assert pool.blocker is None


def test_idle_nodes_go_first_and_nodes_with_jobs_last():
    simulation = make_fleet(5)
    simulation["n0"].add_pod("train", is_job=True)
    simulation["n1"].add_pod("web")
    simulation.set_policy(NEW, maxUnavailable=2, paused=True)

    (pool,) = run_preview(simulation).pools

    assert get_node_names(pool.canaries) == ["n2"]
    assert [get_node_names(wave) for wave in pool.waves] == [["n3", "n4"], ["n1", "n0"]]
    assert (pool.schedule_blocker.reason.name, pool.blocker) == ("RolloutPaused", None)


def test_new_node_gets_last_good_driver_then_upgrade():
    simulation = make_fleet(1)
    simulation.nodes["bare"] = SimulatedNode("bare")
    simulation.set_policy(NEW)

    (pool,) = run_preview(simulation).pools

    assert [
        (upgrade.node.name, upgrade.after.recipe.version) for upgrade in pool.first_installs
    ] == [("bare", OLD)]
    assert get_node_names(list_queued(pool)) == ["n0", "bare"]


def test_stopped_pool_is_blocked_until_retry():
    simulation = make_fleet(2)
    simulation.set_policy(BAD)
    simulation.run_until_stable()

    (stopped,) = run_preview(simulation).pools
    simulation.retry = "again"
    (retried,) = run_preview(simulation).pools

    assert "The canary n0 failed" in stopped.blocker.detail
    assert get_skip_reasons(stopped) == {"n0": "DriverRolledBack", "n1": "RolloutStopped"}
    assert (retried.blocker, get_node_names(list_queued(retried))) == (None, ["n0", "n1"])


def test_missing_image_blocks_pool():
    simulation = make_fleet(5)
    simulation.set_policy(MISSING)
    simulation.run_until_stable()

    (pool,) = run_preview(simulation).pools

    assert pool.blocker.reason.name == "ImageUnavailable"
    assert get_skip_reasons(pool) == dict.fromkeys(simulation.nodes, "ImageUnavailable")


def test_pool_is_blocked_only_if_driver_suits_no_node():
    maxwell = SimulatedNode("old", platform_fields={"pci_devices": [M4000]})
    simulation = RolloutSimulation(
        [
            maxwell,
            SimulatedNode("down"),
            SimulatedNode("new", platform_fields={"pci_devices": [H100]}),
        ]
    )
    simulation["down"].is_ready = False
    simulation.set_policy(TOO_NEW_FOR_MAXWELL)

    (some,) = run_preview(simulation).pools
    del simulation.nodes["new"]
    (none,) = run_preview(simulation).pools

    assert get_skip_reasons(some) == {"down": "NodeNotReady", "old": "RecipeUnsuitable"}
    assert (some.blocker, none.blocker.reason.name) == (None, "RecipeUnsuitable")
