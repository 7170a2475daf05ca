"""Rollouts with drivers that fail late, and with nodes that join, leave or become unreachable."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api.installer import InstallerProgress, InstallerStep, InstallerWarning, Platform
from stoker.fleet.rollout import decision as rollout_decision
from stoker.fleet.rollout import verification
from tests.support.rollout_simulation import (
    BAD,
    NEW,
    OLD,
    RolloutSimulation,
    SimulatedNode,
    make_fleet,
)

LONG_SOAK = {"canary": {"soakSeconds": 600}}


def start_soak(count):
    simulation = make_fleet(count)
    simulation.set_policy(NEW, **LONG_SOAK)
    simulation.run_until(lambda: simulation.pool.stage == "Soaking")
    return simulation, simulation[simulation.pool.canaries[0]]


def test_failure_after_soak_stops_pool_and_rolls_back():
    simulation = make_fleet(10)
    simulation.set_policy(NEW)
    simulation.run_until(lambda: simulation.pool.stage == "Rolling")

    for _ in range(200):
        simulation.tick()
        for node in simulation.nodes.values():
            if node.version == NEW and node.spec.step == InstallerStep.SERVE:
                node.failing_versions = (NEW,)

    assert (simulation.pool.stage, simulation.pool.last_good.version) == ("Stopped", OLD)
    assert all(node.is_serving for node in simulation.nodes.values())


def test_canary_downtime_does_not_count_as_soak():
    simulation, canary = start_soak(3)
    canary.is_ready, canary.changed_at = False, simulation.now
    simulation.tick()
    simulation.now += timedelta(seconds=700)

    canary.is_ready = True
    simulation.run_until_stable()

    assert (simulation.pool.stage, list(simulation.versions.values())) == (
        "Soaking",
        [NEW, OLD, OLD],
    )


def test_repeatedly_deleted_canaries_stop_pool():
    simulation = make_fleet(6)
    simulation.set_policy(NEW)

    for _ in range(200):
        simulation.tick()
        simulation.nodes = {
            name: node for name, node in simulation.nodes.items() if node.version != NEW
        }

    assert (len(simulation.nodes), simulation.pool.stage) == (3, "Stopped")


def test_unreachable_node_with_pods_keeps_driver_during_rollback():
    simulation, canary = start_soak(2)
    canary.add_pod("train", is_job=True)
    canary.failing_versions = (NEW,)
    simulation.run_until(lambda: canary.spec.step == InstallerStep.DRAIN)

    canary.is_ready = False
    simulation.run_until_stable()

    assert canary.spec.step == InstallerStep.DRAIN


def test_stale_error_report_does_not_fail_node():
    simulation = make_fleet(1)
    simulation.set_policy(NEW)
    simulation.run_until(lambda: simulation["n0"].spec.step == InstallerStep.VERIFY)
    rollout_node = replace(
        simulation["n0"].to_rollout_node("default", {}), phase="Failed", healthy_gpus=0
    )
    with_notice = rollout_node.spec.model_copy(
        update={"notice": InstallerWarning(reason="ImageUnavailable", detail="")}
    )
    times = timedelta(seconds=1200), simulation.now + timedelta(seconds=200)

    assert verification.find_failure(rollout_node, with_notice, *times) is None
    assert verification.find_failure(rollout_node, rollout_node.spec, *times)


def test_driver_without_requested_peermem_fails_verification():
    rollout_node = make_fleet(1)["n0"].to_rollout_node("default", {})

    assert verification.has_passed(rollout_node, rollout_node.spec)
    assert not verification.has_passed(
        replace(rollout_node, progress=InstallerProgress.INCOMPLETE), rollout_node.spec
    )


def test_disabling_driver_mid_rollout_changes_no_node():
    simulation = make_fleet(4)
    simulation["n3"].add_pod("train", is_job=True)
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    before = simulation.versions

    simulation.set_policy(NEW, enabled=False)
    simulation.run_until_stable()

    assert (
        simulation.versions,
        simulation["n3"].is_serving,
        simulation.decision.needs_polling,
    ) == (
        before,
        True,
        False,
    )


def test_pool_scaled_to_zero_keeps_last_good_driver():
    simulation = make_fleet(2)
    simulation.set_policy(BAD)
    simulation.run_until_stable()
    simulation.nodes = {}
    simulation.run_until_stable()

    simulation.nodes = {"new": SimulatedNode("new")}
    simulation.run_until_stable()

    assert (simulation["new"].history, simulation.pool.stage) == ([OLD], "Stopped")


def test_new_pool_build_reaches_only_node_without_working_driver():
    simulation = RolloutSimulation(
        [SimulatedNode("fails", failing_versions=(OLD,)), SimulatedNode("works")]
    )

    simulation.spec = {"pools": [{"name": "dmz", "nodeSelector": {}}]}
    simulation.set_policy(OLD)
    simulation.run_until_stable()

    assert (simulation["fails"].spec.current.pool, simulation["works"].history) == ("dmz", [OLD])


def reboot_into_another_build(simulation, cause):
    """Return the first node after a reboot for which it needs, and has been assigned, another
    build.
    """
    node = simulation["n0"]
    if cause == "pool":
        simulation.spec = {"pools": [{"name": "dmz", "nodeSelector": {}}]}
        simulation.set_policy(OLD)
    else:
        node.platform_fields = {"release": "22.04"}
    simulation.run_until_stable()
    node.loaded = None
    simulation.tick()
    assert node.spec.step == InstallerStep.DRAIN
    return node


@pytest.mark.parametrize("cause", ["pool", "system"])
@pytest.mark.parametrize("is_job", [False, True])
def test_pod_with_claim_survives_reboot_that_changes_build(cause, is_job):
    simulation = make_fleet(1)
    simulation["n0"].add_pod("train", is_job=is_job)
    old_revision = simulation["n0"].loaded.revision
    node = reboot_into_another_build(simulation, cause)

    simulation.run_until_stable()

    assert (node.is_serving, simulation.evicted) == (True, [])
    assert node.loaded.revision != old_revision


def test_driver_loaded_before_replacement_stays_loaded():
    simulation = make_fleet(1)
    simulation["n0"].add_pod("train")
    old_build = simulation["n0"].loaded
    node = reboot_into_another_build(simulation, "pool")

    node.loaded = old_build
    simulation.run_until_stable()

    assert (node.is_serving, node.loaded, simulation.evicted) == (True, old_build, [])


def test_reboot_into_same_image_posts_no_event():
    simulation = make_fleet(1)
    before = simulation["n0"].spec

    node = reboot_into_another_build(simulation, "pool")

    assert rollout_decision.get_upgrade_event(before, node.spec) is None


def test_hung_install_outside_rollout_is_reported_until_finished():
    simulation = make_fleet(1)
    rollout_node = simulation["n0"].to_rollout_node("default", {})
    installing = replace(
        rollout_node, phase="InstallingDriver", reason="InstallingDriver", changed_at=simulation.now
    )

    def decide_spec(node, seconds):
        now = simulation.now + timedelta(seconds=seconds)
        return rollout_decision.decide_rollout(
            simulation.policy, [node], simulation.pools, None, now
        ).specs.get(node.name, node.spec)

    assert decide_spec(installing, 1199).notice is None
    spec = decide_spec(installing, 1200)
    assert spec.notice.reason == "InstallerFailed"
    assert "installTimeoutSeconds" in spec.notice.detail
    failed = replace(installing, spec=spec, phase="Failed", reason="InstallerFailed")
    assert decide_spec(replace(installing, spec=spec, is_status_current=False), 0) == spec
    assert decide_spec(failed, 0) == spec
    assert decide_spec(replace(rollout_node, spec=spec), 0).notice is None


def test_hung_pull_is_reported_and_skipped():
    simulation = RolloutSimulation(
        [SimulatedNode("n0", is_pull_hung=True), SimulatedNode("n1"), SimulatedNode("n2")]
    )
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    assert simulation.peak_unavailable == 0

    simulation.now += timedelta(seconds=1200)
    simulation.run_until_stable()

    assert list(simulation.versions.values()) == [OLD, NEW, NEW]
    assert "has not pulled" in simulation["n0"].spec.notice.detail


def test_already_broken_nodes_do_not_stop_good_driver():
    simulation = RolloutSimulation(
        [SimulatedNode("a"), *(SimulatedNode(name, failing_versions=(OLD, NEW)) for name in "xy")]
    )

    simulation.set_policy(NEW)
    simulation.run_until_stable()

    assert (simulation.pool.stage, simulation.pool.last_good.version) == ("Complete", NEW)


def test_node_with_driver_on_disk_is_not_upgraded():
    simulation = RolloutSimulation([SimulatedNode("a"), SimulatedNode("b")])
    simulation["b"].platform_fields = {"driver_on_disk": True}

    simulation.set_policy(NEW)
    simulation.run_until_stable()

    assert (simulation["b"].history, simulation["b"].spec.notice.reason) == ([OLD], "DriverOnDisk")


def test_drain_without_agent_is_cancelled_without_reload():
    simulation = make_fleet(1)
    node = simulation["n0"]
    node.add_pod("train", is_job=True)
    simulation.set_policy(NEW, installTimeoutSeconds=30)
    simulation.run_until(lambda: node.spec.step == InstallerStep.DRAIN)
    node.has_agent = False
    simulation.run_until_stable()

    node.has_agent, node.pods = True, []
    simulation.run_until_stable()

    assert (node.history, node.is_serving, simulation.pool.stage) == ([OLD], True, "Stopped")


def test_new_node_without_target_image_gets_driver_of_same_os():
    older = {"platform_fields": {"release": "20.04"}, "missing_images": (NEW,)}
    simulation = RolloutSimulation([SimulatedNode("a"), SimulatedNode("b", **older)])
    simulation.set_policy(NEW)
    simulation.run_until_stable()

    simulation.nodes["late"] = SimulatedNode("late", **older)
    simulation.run_until_stable()

    assert (simulation.versions, simulation.decision.needs_polling) == (
        {"a": NEW, "b": OLD, "late": OLD},
        False,
    )


def test_recreated_policy_targets_driver_still_in_use():
    simulation = make_fleet(2)
    simulation["n0"].add_pod("train", is_job=True)
    simulation.policy = None
    simulation.run_until_stable()

    simulation.set_policy(None)
    simulation.tick()

    assert (simulation.pool.target.version, simulation["n1"].version) == (OLD, OLD)


def test_host_driver_is_accepted_only_without_running_installer():
    simulation = make_fleet(1)
    rollout_node = replace(
        simulation["n0"].to_rollout_node("default", {}), platform=Platform(owner="Host")
    )

    def decide_specs(node):
        return rollout_decision.decide_rollout(
            simulation.policy, [node], simulation.pools, None, simulation.now
        ).specs

    assert (decide_specs(rollout_node), decide_specs(replace(rollout_node, installer_pods=()))) == (
        {},
        {"n0": None},
    )


def make_two_pool_simulation(seed=None):
    nodes = [SimulatedNode(name, {"zone": name[0]}) for name in ("a0", "a1", "b0", "b1")]
    pools = [{"name": zone, "nodeSelector": {"zone": zone}} for zone in "ab"]
    return RolloutSimulation(nodes, seed, pools=pools)


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_failure_in_one_pool_stops_every_pool(seed):
    simulation = make_two_pool_simulation(seed)

    simulation.set_policy(BAD)
    simulation.run_until_stable()

    assert sum(BAD in node.history for node in simulation.nodes.values()) == 1
    assert [pool.stage for pool in simulation.pools] == ["Stopped", "Stopped"]
    assert sum("The same driver stopped pool" in pool.message for pool in simulation.pools) == 1


def test_propagated_stop_survives_revert_until_retry():
    simulation = make_two_pool_simulation()
    simulation["a0"].failing_versions = (NEW,)
    simulation.set_policy(NEW)
    simulation.run_until_stable()

    simulation.spec["pools"][0]["driver"] = {"version": OLD}
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    assert set(simulation.versions.values()) == {OLD}

    simulation.retry = "1"
    simulation.run_until_stable()
    assert simulation.versions == {"a0": OLD, "a1": OLD, "b0": NEW, "b1": NEW}


def advance_time(simulation, seconds):
    simulation.now += timedelta(seconds=seconds)
    simulation.run_until_stable()


@pytest.mark.parametrize(
    "pod_fields",
    [
        {"is_job": True, "always_restarts": True},
        {"is_job": True, "is_bare": True},
        {"is_static": True},
    ],
)
def test_endless_pod_blocks_only_its_node(pod_fields):
    simulation = make_fleet(3)
    simulation["n0"].add_pod("notebook", **pod_fields)
    simulation["n0"].add_pod("web")
    for name in ("train-1", "train-2", "train-3"):
        simulation["n1"].add_pod(name, is_job=True)
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    simulation["n1"].pods.clear()
    simulation.run_until_stable()

    assert (list(simulation.versions.values()), simulation.evicted) == ([OLD, NEW, NEW], [])
    assert (simulation["n0"].is_serving, simulation["n0"].spec.notice.reason) == (
        True,
        "DrainBlocked",
    )
    assert "n0: default/notebook" in simulation.decision.blockers[0].message

    del simulation["n0"].pods[0]
    simulation.run_until_stable()
    assert (simulation["n0"].version, simulation.decision.blockers) == (NEW, [])


@pytest.mark.parametrize("cause", ["job", "disruption budget"])
def test_timed_out_drain_restores_node_until_cause_is_gone(cause):
    simulation = make_fleet(2)
    simulation["n0"].add_pod("blocker", is_job=cause == "job")
    simulation.protected.add("blocker")
    simulation["n1"].add_pod("train", is_job=True)
    simulation["n1"].add_pod("web")
    simulation.set_policy(NEW)
    simulation.run_until_stable()
    assert (simulation["n0"].is_serving, simulation["n1"].is_serving) == (False, True)

    advance_time(simulation, 600)
    assert (simulation["n0"].is_serving, simulation["n1"].is_serving) == (True, False)
    assert "default/blocker" in simulation.decision.blockers[0].message

    del simulation["n1"].pods[0]
    advance_time(simulation, 86400)
    assert (simulation.versions, simulation["n0"].is_serving) == ({"n0": OLD, "n1": NEW}, True)

    simulation.protected.clear()
    simulation["n0"].pods = [pod for pod in simulation["n0"].pods if not pod.is_job]
    simulation.run_until_stable()
    assert (
        simulation["n0"].version,
        simulation.peak_unavailable,
        simulation.decision.blockers,
    ) == (
        NEW,
        1,
        [],
    )


def test_node_with_continuous_jobs_is_upgraded_with_longer_timeout():
    simulation = make_fleet(1)
    node, job_count = simulation["n0"], 0
    simulation.set_policy(NEW)

    while node.version == OLD and job_count < 10:
        job_count += 1
        node.pods = []
        if node.is_serving:
            node.add_pod(f"train-{job_count}", is_job=True)
        for _ in range(4):  # Each job runs for about 3,700 seconds.
            advance_time(simulation, 800)

    assert (node.version, job_count, simulation.evicted) == (NEW, 5, [])


@pytest.mark.parametrize("is_bare", [True, False])
def test_working_canary_with_blocked_rollback_stays_in_service(is_bare):
    simulation = make_fleet(3)
    simulation.set_policy(NEW, canary={"nodes": 2, "soakSeconds": 3600})
    simulation.run_until(lambda: simulation.pool.stage == "Soaking")
    simulation["n1"].add_pod("train", is_job=True, is_bare=is_bare)
    simulation["n0"].failing_versions = (NEW,)
    simulation.run_until_stable()

    advance_time(simulation, 0 if is_bare else 600)
    assert (simulation["n1"].version, simulation["n1"].is_serving) == (NEW, True)
    assert "n1: " in simulation.decision.blockers[0].message
    assert "default/train" in simulation.decision.blockers[0].message

    simulation["n1"].pods.clear()
    simulation.run_until_stable()
    assert set(simulation.versions.values()) == {OLD}


def test_blocked_rollback_leaves_budget_after_timeout():
    simulation = make_fleet(4)
    simulation.set_policy(NEW, maxFailures=1)
    simulation.run_until(lambda: simulation["n1"].version == NEW)
    simulation["n1"].failing_versions = (NEW,)
    simulation["n1"].add_pod("notebook", is_job=True, is_bare=True)
    simulation.run_until_stable()
    assert (simulation["n1"].spec.step, simulation["n3"].version) == (InstallerStep.DRAIN, OLD)

    advance_time(simulation, 600)

    assert (simulation["n1"].spec.step, simulation["n3"].version) == (InstallerStep.DRAIN, NEW)


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("version", [NEW, BAD])
def test_pool_waits_for_pools_with_lower_order(seed, version):
    simulation = make_two_pool_simulation(seed)
    simulation.spec["pools"][0]["rollout"] = {"order": 1}
    simulation.set_policy(version, maxUnavailable="100%")

    def check_order():
        started = any(simulation[name].spec.step != InstallerStep.SERVE for name in ("a0", "a1"))
        assert not started or simulation["b0"].version == simulation["b1"].version == NEW
        return {pool.stage for pool in simulation.pools} in ({"Complete"}, {"Stopped"})

    simulation.run_until(lambda: simulation.pool.target.version == version)
    simulation.run_until(check_order)

    assert simulation["a0"].history == ([OLD, NEW] if version == NEW else [OLD])


@pytest.mark.parametrize("stage", ["Rolling", "Complete"])
def test_failure_survives_node_deletion_until_retry(stage):
    simulation = make_fleet(4)
    simulation["n1"].failing_versions = (NEW,)
    simulation.set_policy(NEW)
    simulation.run_until(
        lambda: simulation["n1"].history == [OLD, NEW, OLD] and simulation["n1"].is_serving
    )
    simulation.run_until(lambda: simulation.pool.stage == stage)
    del simulation.nodes["n1"]
    simulation.tick()

    simulation.nodes["n1"] = node = SimulatedNode("n1", failing_versions=(NEW,))
    simulation.run_until_stable()

    assert (node.history, simulation.pool.failed_nodes) == ([OLD], 1)
    assert node.spec.failure.reason == "DriverRolledBack"

    node.failing_versions, simulation.retry = (), "1"
    simulation.run_until_stable()
    assert (node.version, simulation.pool.failed_nodes) == (NEW, 0)
