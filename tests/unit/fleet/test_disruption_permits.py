"""The disruption model: one budget, pause, canary, timeout and stop for every operation."""

import random
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pytest

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus
from stoker.api.parse import parse_spec
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet import desired_node
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import permits
from stoker.fleet.disruption.budget import Budget, resolve_limit
from stoker.fleet.disruption.operations import OPERATIONS
from tests.support.factories import AGENT_INFO, NOW

KINDS = ["drain", "reset", "restart", "removal"]
ANNOTATIONS = {operation.name: operation.annotation for operation in OPERATIONS}
BASE_SPEC = {
    "nodeSelector": {"managed": "yes"},
    "health": {"reset": {"enabled": True}},
    "toolkit": {"allowDisruptiveRestart": True},
    "disruption": {"maxGPUResets": "100%", "maxRuntimeRestarts": "100%"},
}
LAYOUT = "all-3g.20gb"


@dataclass
class FakeNode:
    """Reports the statuses that an agent reports while it performs one operation."""

    name: str
    kind: str | None = "drain"
    pool: str = "default"
    fails: bool = False
    pods: list = field(default_factory=list)
    stage: str = "requested"
    phase: str = "Ready"
    annotations: dict = field(default_factory=dict)
    attempt_count: int = 0
    gpu_node_uid: str = "first"

    @property
    def has_permit(self):
        return any(key in self.annotations for key in ANNOTATIONS.values())

    def add_pod(self, name, **fields):
        self.pods.append(GPUPod("ml", name, self.name, uid=name, **fields))

    def step(self):
        if self.stage == "requested" and self.has_permit:
            self.stage = "running"
        elif self.stage == "running" and not self.has_permit:
            self.stage = "requested"
        elif self.stage == "running" and not self.pods:
            self.stage = "failed" if self.fails else "done"
            self.attempt_count += 1

    def to_managed_node(self, policy):
        labels = {"kubernetes.io/os": "linux", "pool": self.pool}
        labels |= {} if self.kind == "removal" else {"managed": "yes"}
        labels |= {names.LAYOUT_LABEL: LAYOUT} if self.kind == "drain" else {}
        metadata = {"uid": self.gpu_node_uid, "generation": 1, "resourceVersion": "1"}
        gpu_node = GPUNodeView.from_object(
            {"metadata": metadata | {"annotations": self.annotations}}
        )
        gpu_node = replace(gpu_node, spec=policy.get_node_spec(labels), status=self._build_status())
        is_removed = self.kind == "removal" and self.stage == "done"
        return ManagedNode(NodeView(self.name, labels=labels), None if is_removed else gpu_node)

    def _build_status(self):
        stage = {"requested": "WaitingForTurn", "running": "Running"}.get(self.stage)
        failed, pod_names = self.stage == "failed", [*map(str, self.pods)] or None
        gpu = {"pciAddress": "0", "schedulable": True, "healthy": True}
        status = {"phase": self.phase, "capacity": 1, "observedGeneration": 1, "labels": {}}
        if self.kind == "drain":
            state = "pending" if stage else "failed" if failed else "success"
            status |= {
                "labels": {names.LAYOUT_STATE_LABEL: state},
                "migLayout": LAYOUT,
                "rearrangement": "Draining" if stage == "Running" else stage,
                "affectedPods": pod_names,
                "occupants": pod_names if stage == "Running" else None,
                "layoutFailure": "NVML refused." if failed else None,
            }
        elif self.kind == "reset":
            gpu |= {"reset": stage, "healthy": not failed}
        elif self.kind == "restart":
            status["runtime"] = {"name": "k3s", "version": "1", "cdi": False, "restart": stage}
            gpu["healthy"] = not failed
        return GPUNodeStatus.model_validate(status | {"gpus": [gpu], "agent": AGENT_INFO})


class FakeFleet:
    """Keeps only API state, so each reconcile also simulates a controller restart."""

    def __init__(self, nodes, pools=(), **rollout):
        self.nodes, self.now, self.retry = nodes, NOW, None
        self.protected_uids, self.evictable_uids, self.evicted = set(), set(), []
        self._pools = [{"nodeSelector": {"pool": pool["name"]}} | pool for pool in pools]
        self.result = permits.Permits()
        self.set_rollout(**rollout)

    def set_rollout(self, **rollout):
        self.policy = EffectivePolicy(
            parse_spec(BASE_SPEC | {"rollout": rollout, "pools": self._pools})
        )

    def list_holders(self):
        return [
            node.name
            for node in self.nodes
            if node.has_permit and node.to_managed_node(self.policy).gpu_node
        ]

    def reconcile(self, driver_nodes=()):
        managed_nodes = [node.to_managed_node(self.policy) for node in self.nodes]
        budget = permits.create_budget(self.policy, managed_nodes)
        for name in driver_nodes:
            budget.mark_disrupted(name, "default")
        pods_by_node = {node.name: list(node.pods) for node in self.nodes}
        eviction_errors = dict.fromkeys(self.protected_uids, "The disruption budget web forbids it")
        inputs = permits.Inputs(
            self.policy,
            managed_nodes,
            self.now,
            self.retry,
            pods_by_node,
            eviction_errors,
            self.evictable_uids,
        )
        inputs = replace(inputs, failures=self.result.failures)
        self.result = result = permits.decide_permits(inputs, budget)
        self.evictable_uids = {pod.uid for pod in result.dry_runs} - self.protected_uids
        for node in self.nodes:
            merged = node.annotations | result.annotations.get(node.name, {})
            node.annotations = {key: value for key, value in merged.items() if value}
            for pod in [pod for pod in node.pods if pod in result.evictions]:
                if pod.uid not in self.protected_uids:
                    node.pods.remove(pod)
                    self.evicted.append(pod.name)

    def run(self, after_seconds=0):
        self.now += timedelta(seconds=after_seconds)
        for _ in range(4 * len(self.nodes) + 4):
            self.reconcile()
            for node in self.nodes:
                node.step()
        return [node.stage for node in self.nodes]

    def get_blockers(self):
        return " ".join(
            f"{blocker.reason.name}: {blocker.detail}" for blocker in self.result.blockers
        )


def create_nodes(count, kind="drain", **fields):
    return [FakeNode(f"n{index}", kind, **fields) for index in range(count)]


@pytest.mark.parametrize("seed", range(30))
def test_mixed_operations_finish_within_budget_and_respect_pause(seed):
    rng = random.Random(seed)
    nodes = [
        FakeNode(f"n{index}", rng.choice(KINDS), rng.choice(["default", "west"]))
        for index in range(rng.randint(1, 9))
    ]
    for node in nodes:
        if node.kind == "drain" and rng.random() < 0.5:
            node.add_pod(f"web-{node.name}")
    limit, west_limit = rng.choice([1, 2, 3, "25%", "100%"]), rng.choice([1, 2])
    fleet = FakeFleet(nodes, [{"name": "west", "rollout": {"maxUnavailable": west_limit}}])
    west = {node.name for node in nodes if node.pool == "west"}

    for _ in range(25):
        paused = rng.random() < 0.2
        fleet.set_rollout(maxUnavailable=limit, paused=paused)
        driver_nodes = ["driver"] * (rng.random() < 0.2)
        before, evicted_count = set(fleet.list_holders()), len(fleet.evicted)
        fleet.reconcile(driver_nodes)
        holders = set(fleet.list_holders())
        if paused:
            assert holders <= before
            assert len(fleet.evicted) == evicted_count
        if holders - before:
            assert len(holders) + len(driver_nodes) <= resolve_limit(limit, len(nodes))
        assert len(holders & west) <= west_limit
        for node in nodes:
            if rng.random() < 0.6:
                node.step()

    fleet.set_rollout(maxUnavailable=limit)
    assert set(fleet.run()) == {"done"}
    assert not any(node.annotations for node in nodes if node.kind != "removal")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", ["drain", "restart"])
def test_failing_change_disrupts_only_canary(kind, seed):
    rng = random.Random(seed)
    nodes = create_nodes(rng.randint(2, 6), kind, fails=True)
    fleet = FakeFleet(nodes, maxUnavailable="100%")

    for _ in range(25):
        fleet.reconcile()
        for node in nodes:
            if rng.random() < 0.6:
                node.step()

    assert [node.attempt_count for node in nodes] == [1] + [0] * (len(nodes) - 1)
    assert "ChangeStopped" in fleet.get_blockers()
    assert "It failed on n0" in fleet.get_blockers()


def test_full_budget_is_used_after_canary_until_max_failures():
    nodes = create_nodes(7, fails=True)
    nodes[0].fails = False
    fleet = FakeFleet(nodes, maxUnavailable=3, maxFailures=2)

    assert fleet.run() == ["done", *["failed"] * 3, *["requested"] * 3]


def test_failure_counts_for_inherited_layout_label():
    (node,) = nodes = create_nodes(1, stage="failed")
    policy = FakeFleet(nodes).policy
    labels = {"kubernetes.io/os": "linux", "managed": "yes"}
    managed_nodes = [replace(node.to_managed_node(policy), node=NodeView("n0", labels=labels))]

    result = permits.decide_permits(permits.Inputs(policy, managed_nodes, NOW), Budget(policy))

    assert "NVML refused." in result.annotations["n0"][names.DISRUPTION_ANNOTATION]


def test_stop_survives_agent_restart_and_ends_after_repair():
    failed, _ = nodes = create_nodes(2, fails=True)
    fleet = FakeFleet(nodes)
    fleet.run()

    failed.phase, failed.stage = "Discovering", "done"
    assert fleet.run()[1] == "requested"

    failed.phase, failed.stage, failed.fails, nodes[1].fails = "Ready", "requested", False, False
    assert fleet.run() == ["done", "done"]


@pytest.mark.parametrize("kind", ["drain", "restart"])
@pytest.mark.parametrize("ending", ["repair", "retry"])
def test_stop_survives_deletion_of_failed_canary_node(kind, ending):
    failed, other = nodes = create_nodes(2, kind, fails=True)
    fleet = FakeFleet(nodes)
    fleet.run()

    nodes.remove(failed)
    assert fleet.run() == ["requested"]
    failed.annotations, failed.gpu_node_uid, failed.phase = {}, "second", "Discovering"
    nodes.append(failed)
    assert fleet.run() == ["requested", "failed"]
    failed.phase = "Ready"
    assert fleet.run() == ["requested", "failed"]
    assert "It failed on n0" in fleet.get_blockers()

    other.fails = False
    if ending == "repair":
        failed.stage = "done"
    else:
        nodes.remove(failed)
        fleet.retry = "1"
    assert (set(fleet.run()), fleet.result.failures) == ({"done"}, [])


def test_retry_annotation_is_forwarded_only_when_changed():
    nodes = create_nodes(2, fails=True)
    fleet = FakeFleet(nodes)
    fleet.retry = "1"
    fleet.run()
    assert names.RETRY_ANNOTATION not in nodes[0].annotations

    fleet.retry = "2"
    fleet.reconcile()

    assert nodes[0].annotations[names.RETRY_ANNOTATION] == "2"


def test_retry_annotation_reaches_node_that_is_reverting_layout():
    (node,) = nodes = create_nodes(1)
    fleet = FakeFleet(nodes)
    fleet.reconcile()
    node.step()
    fleet.reconcile()
    managed_node = node.to_managed_node(fleet.policy)
    status = managed_node.status.model_copy(
        update={"rearrangement": "Applying", "layout_failure": "NVML refused."}
    )
    managed_nodes = [replace(managed_node, gpu_node=replace(managed_node.gpu_node, status=status))]

    result = permits.decide_permits(
        permits.Inputs(fleet.policy, managed_nodes, NOW, "1"), Budget(fleet.policy)
    )

    assert result.annotations["n0"].get(names.RETRY_ANNOTATION) == "1"


@pytest.mark.parametrize("pod_field", ["is_bare", "always_restarts"])
def test_endless_pod_blocks_only_its_own_node(pod_field):
    nodes = create_nodes(1)
    nodes[0].add_pod("notebook", is_job=True, **{pod_field: True})
    nodes[0].add_pod("web")
    fleet = FakeFleet(nodes, maxUnavailable=1)
    fleet.run()

    nodes.append(FakeNode("idle"))

    assert (fleet.run(), fleet.list_holders(), fleet.evicted) == (["requested", "done"], [], [])
    assert "DrainBlocked" in fleet.get_blockers()
    assert "n0: ml/notebook" in fleet.get_blockers()

    fleet.set_rollout(evictJobsAfterSeconds=0)
    assert (fleet.run(), fleet.evicted) == (["done", "done"], ["notebook", "web"])


def test_rejected_drain_times_out_and_resumes_when_eviction_is_allowed():
    nodes = create_nodes(2)
    nodes[0].add_pod("blocker")
    nodes[1].add_pod("web")
    fleet = FakeFleet(nodes, maxUnavailable=1)
    fleet.protected_uids.add("blocker")
    fleet.run()

    assert fleet.run(599) == ["running", "requested"]
    assert fleet.run(1) == fleet.run(86400) == ["requested", "done"]
    assert "ml/blocker" in fleet.get_blockers()

    fleet.protected_uids.clear()
    assert (fleet.run(), fleet.get_blockers()) == (["done", "done"], "")


def test_drain_timeout_doubles_after_waiting_for_job():
    first, second = nodes = create_nodes(2)
    first.add_pod("train", is_job=True)
    second.add_pod("web")
    fleet = FakeFleet(nodes, maxUnavailable=1)
    fleet.run()

    assert fleet.run(599) == ["running", "requested"]
    assert fleet.run(1) == fleet.run(86400) == ["requested", "done"]
    assert "DrainBlocked" in fleet.get_blockers()
    assert "ml/train" in fleet.get_blockers()

    first.pods.clear()
    first.add_pod("next-train", is_job=True)
    assert fleet.run() == fleet.run(1199) == ["running", "done"]
    assert (fleet.run(1), fleet.evicted) == (["requested", "done"], ["web"])


def test_no_eviction_or_timeout_before_job_deadline():
    (node,) = nodes = create_nodes(1)
    node.add_pod("train", is_job=True)
    node.add_pod("web")
    fleet = FakeFleet(nodes, evictJobsAfterSeconds=7200)
    fleet.run()

    assert (fleet.run(7199), fleet.evicted) == (["running"], [])
    assert [diagnostic.reason.name for diagnostic in fleet.result.in_progress] == ["WaitingForJobs"]
    assert (fleet.run(1), fleet.evicted) == (["done"], ["train", "web"])


def test_idle_node_does_not_wait_for_canary_blocked_by_job():
    nodes = create_nodes(1)
    nodes[0].add_pod("train", is_job=True)
    fleet = FakeFleet(nodes, maxUnavailable=2)
    fleet.run()

    nodes.append(FakeNode("idle"))

    assert fleet.run() == ["running", "done"]


def test_only_pods_listed_by_node_are_evicted():
    (node,) = nodes = create_nodes(1)
    node.add_pod("web")
    fleet = FakeFleet(nodes)
    fleet.reconcile()
    node.step()
    managed_nodes = [node.to_managed_node(fleet.policy)]
    pods_by_node = {"n0": [*node.pods, GPUPod("ml", "bystander", "n0")]}

    inputs = permits.Inputs(fleet.policy, managed_nodes, NOW, pods_by_node=pods_by_node)
    result = permits.decide_permits(inputs, permits.create_budget(fleet.policy, managed_nodes))

    assert result.evictions == node.pods


def test_pause_returns_draining_node_to_service():
    (node,) = nodes = create_nodes(1)
    node.add_pod("train", is_job=True)
    fleet = FakeFleet(nodes)
    assert fleet.run() == ["running"]

    fleet.set_rollout(paused=True)

    assert fleet.run() == ["requested"]
    assert [diagnostic.reason.name for diagnostic in fleet.result.in_progress] == ["RolloutPaused"]


@pytest.mark.parametrize("kind", KINDS)
def test_no_operation_starts_outside_window(kind):
    fleet = FakeFleet(create_nodes(1, kind), windows=[{"start": "22:00", "end": "02:00"}])

    assert (fleet.run(), fleet.run(10 * 3600)) == (["requested"], ["done"])


@pytest.mark.parametrize("kind", ["drain", "reset", "restart"])
def test_unresponsive_node_keeps_permit_until_timeout(kind):
    first, _, _ = nodes = create_nodes(3, kind)
    nodes[2].stage = "done"
    fleet = FakeFleet(nodes, maxUnavailable=1)
    fleet.reconcile()
    first.phase, first.stage = "Unknown", "done"

    assert (fleet.run(1799)[1], fleet.list_holders()) == ("requested", ["n0"])
    assert fleet.run(1)[1] == "done"


def test_removal_with_pods_goes_last_and_leaves_budget_after_timeout():
    nodes = create_nodes(3, "removal")
    nodes[0].add_pod("web-0")
    nodes[1].add_pod("web-1")
    fleet = FakeFleet(nodes, maxUnavailable=1)

    assert fleet.run() == ["running", "requested", "done"]
    assert (fleet.run(600), fleet.evicted) == (["running", "running", "done"], [])


def test_deselected_node_stays_managed_until_permit():
    (node,) = nodes = create_nodes(1, "removal")
    fleet = FakeFleet(nodes, paused=True)

    def is_registered():
        fleet.reconcile()
        managed_node = node.to_managed_node(fleet.policy)
        return desired_node.plan_desired_state(
            fleet.policy, managed_node, NOW, agents_deployed=True
        ).is_registered

    assert is_registered()
    fleet.set_rollout()
    assert not is_registered()


def test_migrating_node_uses_budget():
    fleet = FakeFleet(create_nodes(1, "reset"), maxUnavailable=1)
    managed_nodes = [
        fleet.nodes[0].to_managed_node(fleet.policy),
        ManagedNode(NodeView("a", is_migrating=True)),
    ]

    budget = permits.create_budget(fleet.policy, managed_nodes)

    assert (
        permits.decide_permits(permits.Inputs(fleet.policy, managed_nodes, NOW), budget).annotations
        == {}
    )


def test_later_pool_waits_for_same_change_in_earlier_pool():
    nodes = [FakeNode("a", pool="prod"), FakeNode("b"), FakeNode("c")]
    nodes[2].add_pod("train", is_job=True)
    fleet = FakeFleet(nodes, [{"name": "prod", "rollout": {"order": 1}}], maxUnavailable=3)

    assert fleet.run() == ["requested", "done", "running"]
    assert "WaitingForPool" in [diagnostic.reason.name for diagnostic in fleet.result.in_progress]

    nodes[2].pods.clear()
    assert set(fleet.run()) == {"done"}


@pytest.mark.parametrize("text", ["", "{", "[]", '{"drain": {"change": 1}}'])
def test_invalid_state_annotation_is_replaced(text):
    (node,) = nodes = create_nodes(1, annotations={names.DISRUPTION_ANNOTATION: text})

    assert (FakeFleet(nodes).run(), node.annotations) == (["done"], {})


def test_permits_are_revoked_without_policy():
    gpu_node = GPUNodeView("", 1, GPUNodeSpec(), GPUNodeStatus(), drain_permit_time="now")

    result = permits.revoke_all_permits(
        [ManagedNode(NodeView("a"), gpu_node), ManagedNode(NodeView("b"))]
    )

    assert list(result.annotations) == ["a"]
    assert result.annotations["a"][names.DRAIN_ANNOTATION] is None


@pytest.mark.parametrize(("limit", "expected"), [(2, 2), ("10%", 2), ("1%", 1), ("100%", 11)])
def test_percentage_limit_is_rounded_up(limit, expected):
    assert resolve_limit(limit, 11) == expected
