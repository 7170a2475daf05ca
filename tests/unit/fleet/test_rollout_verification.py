"""A new driver is verified by allocatable, validated devices."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import InstallerSpec
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.desired_node import DesiredNodeState, ManagedNode
from stoker.fleet.rollout import decision as rollout_decision
from stoker.fleet.rollout.node import RolloutNode
from tests.support.factories import NOW
from tests.support.gpu_status import make_gpu, make_mig_gpu, make_node_status
from tests.support.rollout_simulation import NEW, OLD, make_build, make_fleet, make_platform

PARTITIONED = make_mig_gpu("3g.20gb", "3g.20gb", healthy=True)
EMPTY = make_mig_gpu(healthy=True, reason="NoMIGInstances") | {"schedulable": False}
WHOLE = make_gpu(healthy=True)
REFUSED = WHOLE | {"schedulable": False, "reason": "DegradedRefused"}
DISABLED = WHOLE | {"schedulable": False, "reason": "Disabled"}


def make_rollout_node(installer, gpu, layout_state, name="n0"):
    spec = GPUNodeSpec(installer=installer)
    labels = {"nvidia.com/mig.config.state": layout_state} if layout_state else {}
    status = make_node_status(
        gpu,
        labels=labels,
        observed_generation=1,
        platform=make_platform("Stoker"),
        reason=gpu.get("reason"),
    )
    node = RolloutNode.from_managed_node(
        ManagedNode(NodeView(name), GPUNodeView("uid", 1, spec, status)),
        DesiredNodeState(spec=spec),
    )
    build = make_build({"version": NEW})
    revision = installer.next.revision if installer.next else build.revision
    pull_pod = InstallerPod("pod", "uid", name, revision, is_pull_only=True, is_ready=True)
    return replace(node, installer_pods=[pull_pod], gpu_pods=[])


def start_rollout(nodes):
    """Return the simulation and the installer specs, once a canary among `nodes` has started."""
    simulation = make_fleet(1)
    specs = dict.fromkeys(
        nodes, InstallerSpec(current=simulation["n0"].spec.current, proved_gpus=1)
    )
    simulation.set_policy(NEW)
    while all(spec.step == "Serve" for spec in specs.values()):
        rollout_nodes = [make_rollout_node(specs[name], *nodes[name], name) for name in nodes]
        decision = rollout_decision.decide_rollout(
            simulation.policy, rollout_nodes, simulation.pools, None, NOW
        )
        assert decision.specs
        simulation.pools, specs = decision.pools, specs | decision.specs
    return simulation, specs


@pytest.mark.parametrize(
    ("before", "after", "expected_step", "expected_version"),
    [
        ((PARTITIONED, "success"), (PARTITIONED, "success"), "Serve", None),
        ((PARTITIONED, "success"), (EMPTY, "pending"), "Verify", None),
        ((PARTITIONED, "success"), (WHOLE, "pending"), "Verify", None),
        ((PARTITIONED, "success"), (EMPTY, "failed"), "Drain", OLD),
        ((PARTITIONED, "success"), (WHOLE, "failed"), "Drain", OLD),
        ((WHOLE, "failed"), (WHOLE, "failed"), "Serve", None),
        ((WHOLE, None), (REFUSED, None), "Drain", OLD),
        ((REFUSED, None), (REFUSED, None), "Serve", None),
        ((WHOLE, None), (DISABLED, None), "Serve", None),
    ],
)
def test_canary_passes_only_with_previous_capacity(before, after, expected_step, expected_version):
    simulation, specs = start_rollout({"n0": before})
    spec = specs["n0"]
    verifying = spec.model_copy(
        update={"step": "Verify", "current": spec.next, "previous": spec.current, "next": None}
    )

    nodes, later = [make_rollout_node(verifying, *after)], NOW + timedelta(seconds=60)
    decision = rollout_decision.decide_rollout(
        simulation.policy, nodes, simulation.pools, None, later
    )

    result = decision.specs.get("n0", verifying)
    assert (result.step, result.next and result.next.recipe.version) == (
        expected_step,
        expected_version,
    )
    assert (decision.pools[0].stage == "Stopped") is (expected_version == OLD)


def test_node_without_mig_instances_is_not_preferred_as_canary():
    simulation, _ = start_rollout({"a": (EMPTY, "success"), "b": (WHOLE, None)})

    assert simulation.pool.canaries == ["b"]
