"""The five invariants, as checks of a sequence of snapshots. They perform no I/O."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.e2e.chaos.snapshot import PRODUCT_LABEL, is_running
from tests.support.cluster import get_condition

# A change passes through the kubelet, the agent and the controller, whose requests may fail.
PROPAGATION_SECONDS = 90
# The maximum lag between two watches, or between a watch and the simulator.
WATCH_LAG_SECONDS = 15
# The controller may still be processing the previous inputs.
MAX_POOL_CHANGES = 2
_CHANGING_TAINT = "stoker.dev/devices-changing"


class Anomaly(NamedTuple):
    message: str
    grace_seconds: float = 0
    """How long the anomaly must persist to be a violation."""


@dataclass
class Exemptions:
    """What the running scenario has requested or caused."""

    evictable_nodes: set[str] = field(default_factory=set)
    """The nodes whose pods may be evicted or deleted."""
    killed_agent_nodes: set[str] = field(default_factory=set)
    """The nodes on which a new pod may fail admission, because the scenario killed the agent."""
    replica_limits: dict[str, int] = field(default_factory=dict)
    """How many pods may share a device, by node. The default is 1."""
    grace_factor: int = 1
    """Multiplies every grace period, while the scenario slows the controller down."""


class InvariantChecker:
    def __init__(self):
        self.violations = []
        self.exemptions = Exemptions()
        self._previous = None
        self._first_seen = {}
        self._permit_seen_at = {}
        self._serving_agents = {}
        self._broken_driver_nodes = defaultdict(set)
        self._pool_changes = defaultdict(list)

    def check_snapshot(self, snapshot):
        previous, now = self._previous or snapshot, snapshot.time_seconds
        self._previous = snapshot
        self._permit_seen_at |= {
            name: now for name, node in snapshot.nodes.items() if node.has_permit
        }
        anomalies_by_invariant = {
            1: [*_check_schedulability(snapshot), *_check_readiness(snapshot)],
            2: self._check_pods(previous, snapshot),
            3: [
                *_check_budget(previous, snapshot),
                *self._check_permits(previous, snapshot),
                *self._check_broken_drivers(snapshot),
            ],
            4: self._check_allocations(snapshot),
            5: [*self._check_pool_changes(previous, snapshot), *_check_pools(snapshot)],
        }
        factor = self.exemptions.grace_factor
        grace_seconds = {
            f"invariant {number}: {anomaly.message}": anomaly.grace_seconds * factor
            for number, anomalies in anomalies_by_invariant.items()
            for anomaly in anomalies
        }
        self._first_seen = {key: self._first_seen.get(key, now) for key in grace_seconds}
        self.violations += [
            message
            for message, first_seen in self._first_seen.items()
            if now - first_seen >= grace_seconds[message] and message not in self.violations
        ]

    def _check_pods(self, previous, snapshot):
        for uid, old in previous.list_running_pods().items():
            new = snapshot.pods.get(uid)
            is_exempt = _is_deleted(new) and _get_node(old) in self.exemptions.evictable_nodes
            if not (is_running(new) or is_exempt):
                yield Anomaly(f"a GPU pod is disturbed: {_describe_pod(old)}")
        for uid, pod in snapshot.pods.items():
            if _has_failed(pod) and not _has_failed(previous.pods.get(uid)):
                reason = pod["status"].get("reason", "container failed")
                is_killed = _get_node(pod) in self.exemptions.killed_agent_nodes
                if not (is_killed and reason == "UnexpectedAdmissionError"):
                    yield Anomaly(f"a GPU pod has failed: {_describe_pod(pod)}: {reason}")
        for uid, pod in snapshot.list_running_pods().items():
            node, device_ids = snapshot.nodes.get(_get_node(pod)), snapshot.pod_device_ids.get(uid)
            if node and device_ids and not device_ids <= node.hardware.device_ids:
                message = f"a GPU pod has lost its device: {_describe_pod(pod)}"
                yield Anomaly(message, WATCH_LAG_SECONDS)

    def _check_permits(self, previous, snapshot):
        """A node that has not been in service under its current agent needs no permit."""
        managed_nodes = snapshot.list_managed_nodes()
        for name, node in snapshot.nodes.items():
            agent_uid = node.status.get("agent", {}).get("podUID")
            if name not in managed_nodes or self._had_permit(name, snapshot):
                self._serving_agents.pop(name, None)
            elif node.is_ready and node.advertised_count:
                self._serving_agents[name] = agent_uid
            old = previous.nodes.get(name, node).hardware
            if agent_uid and self._serving_agents.get(name) == agent_uid:
                # With dynamic MIG, claims create and destroy instances.
                is_changed = not (
                    node.status.get("dra") or old.device_ids <= node.hardware.device_ids
                )
                if is_changed or old.driver_version not in (None, node.hardware.driver_version):
                    yield Anomaly(f"capacity is removed without a permit: the devices of {name}")
        for uid, pod in snapshot.pods.items():
            is_new = _is_evicted(pod) and not _is_evicted(previous.pods.get(uid))
            if is_new and not self._had_permit(_get_node(pod), snapshot):
                yield Anomaly(f"a pod is evicted without a permit: {_describe_pod(pod)}")

    def _had_permit(self, name, snapshot):
        seen_at = self._permit_seen_at.get(name)
        return seen_at is not None and snapshot.time_seconds - seen_at < WATCH_LAG_SECONDS

    def _check_broken_drivers(self, snapshot):
        """Each scenario must use a new version for a driver that cannot run CUDA."""
        for name, node in snapshot.nodes.items():
            if node.hardware.is_cuda_broken:
                self._broken_driver_nodes[node.hardware.driver_version].add(name)
        canary_count = snapshot.get_rollout().get("canary", {}).get("nodes", 1)
        pools = (snapshot.policy or {}).get("status", {}).get("pools", ())
        last_good_versions = {pool.get("lastGood", {}).get("version") for pool in pools}
        for version, names in self._broken_driver_nodes.items():
            if version in last_good_versions or (snapshot.policy and len(names) > canary_count):
                yield Anomaly(
                    f"a failed change is not stopped: driver {version} cannot run CUDA, "
                    f"and has passed its canary on {sorted(names)}"
                )

    def _check_allocations(self, snapshot):
        users = defaultdict(list)
        for uid, pod in snapshot.list_running_pods().items():
            name = _get_node(pod)
            for device_id in snapshot.pod_device_ids.get(uid, ()):
                users[name, device_id].append(pod["metadata"]["name"])
            # The device plugin and DRA do not see each other's allocations.
            node = snapshot.nodes.get(name)
            if pod["spec"].get("resourceClaims") and node and node.allocatable_count:
                yield Anomaly(f"a device is advertised twice: {_describe_pod(pod)} has a claim")
        for (name, device_id), pods in users.items():
            if len(pods) > self.exemptions.replica_limits.get(name, 1):
                yield Anomaly(f"a device is allocated twice: {device_id} to {sorted(pods)}")

    def _check_pool_changes(self, previous, snapshot):
        for name, node in snapshot.nodes.items():
            old, changes = previous.nodes.get(name), self._pool_changes[name]
            if not old or _get_inputs(previous, old) != _get_inputs(snapshot, node):
                changes.clear()
            elif old.gpu_node and node.gpu_node and _get_pool(old) != _get_pool(node):
                changes.append(_get_pool(node))
                if len(changes) > MAX_POOL_CHANGES:
                    yield Anomaly(f"a pool is unstable: {name} moves with unchanged inputs")


def _check_schedulability(snapshot):
    for name, node in snapshot.list_managed_nodes().items():
        device_count = len(node.hardware.device_ids)
        taints = {taint["key"] for taint in node.node["spec"].get("taints", ())}
        schedulable_count = 0 if _CHANGING_TAINT in taints else node.advertised_count
        if schedulable_count < device_count and not node.has_permit:
            yield Anomaly(f"a working device is not schedulable on {name}", PROPAGATION_SECONDS)
        if node.advertised_count and node.hardware.driver_version is None:
            yield Anomaly(f"{name} advertises devices with no driver", PROPAGATION_SECONDS)
        # With dynamic MIG, a GPU with no instance is advertised as its possible instances.
        is_unusable = node.hardware.is_cuda_broken or (node.allocatable_count and not device_count)
        if node.advertised_count and is_unusable:
            yield Anomaly(f"{name} advertises devices that cannot run CUDA", PROPAGATION_SECONDS)
        if node.gpu_node and not node.advertised_count and not node.status.get("message"):
            yield Anomaly(f"{name} advertises nothing and gives no reason", PROPAGATION_SECONDS)


def _check_readiness(snapshot):
    ready_nodes = {name: node for name, node in snapshot.nodes.items() if node.is_ready}
    for name, node in ready_nodes.items():
        if node.hardware.driver_version is None and node.is_gpu_node_confirmed:
            yield Anomaly(f"Ready is untrue: {name} has no driver")
        if not node.advertised_count:
            yield Anomaly(f"Ready is untrue: {name} advertises nothing", PROPAGATION_SECONDS)
    is_policy_ready = get_condition(snapshot.policy, "Ready").get("status") == "True"
    if is_policy_ready and snapshot.policy["status"]["readyNodes"] > len(ready_nodes):
        yield Anomaly("Ready is untrue: the policy counts too many nodes", PROPAGATION_SECONDS)


def _check_budget(previous, snapshot):
    """Requires `rollout.maxUnavailable` to be an integer."""

    def is_disrupted(node):
        # The write that ends Verify may follow the one that starts the next node.
        is_verifying = node.spec.get("installer", {}).get("step") == "Verify"
        return node.has_permit and not (is_verifying and node.hardware.device_ids)

    if not snapshot.policy:
        return
    names = sorted(name for name, node in snapshot.nodes.items() if is_disrupted(node))
    if len(names) > snapshot.get_rollout()["maxUnavailable"]:
        yield Anomaly(f"the budget is exceeded: {names} are disrupted together")
    policy = previous.policy or {}
    observed_generation = policy.get("status", {}).get("observedGeneration")
    is_paused = previous.get_rollout().get("paused") and snapshot.get_rollout().get("paused")
    if is_paused and observed_generation == policy["metadata"]["generation"]:
        for name in names:
            is_rollback = "failure" in snapshot.nodes[name].spec.get("installer", {})
            if name in previous.nodes and not (previous.nodes[name].has_permit or is_rollback):
                yield Anomaly(f"the pause is ignored: {name} gets a permit")


def _check_pools(snapshot):
    """The expected pool follows from the simulated product name, which Stoker cannot change."""
    for name, node in snapshot.list_managed_nodes().items():
        labels = node.labels | {PRODUCT_LABEL: node.hardware.product}
        pools = snapshot.policy["spec"].get("pools", ())
        matches = (pool["name"] for pool in pools if pool["nodeSelector"].items() <= labels.items())
        if node.gpu_node and (expected := next(matches, "default")) != _get_pool(node):
            message = f"a pool is unstable: {name} is not in {expected}"
            yield Anomaly(message, PROPAGATION_SECONDS)


def _get_inputs(snapshot, node):
    """Return what the admin controls: the policy's spec, and labels other than Stoker's."""
    labels = {
        key: value
        for key, value in node.labels.items()
        if not key.startswith(("nvidia.com/", "stoker.dev/"))
    }
    return snapshot.policy and snapshot.policy["spec"], labels


def _get_pool(node):
    return node.spec.get("pool", "default")


def _get_node(pod):
    return pod["spec"].get("nodeName")


def _describe_pod(pod):
    return f"{pod['metadata']['name']} on {_get_node(pod)}"


def _is_deleted(pod):
    return pod is None or "deletionTimestamp" in pod["metadata"]


def _has_failed(pod):
    if _is_deleted(pod):
        return False
    containers = pod["status"].get("containerStatuses", ())
    return pod["status"].get("phase") == "Failed" or any(
        container["restartCount"] for container in containers
    )


def _is_evicted(pod):
    conditions = pod["status"].get("conditions", ()) if pod else ()
    return any(condition.get("reason") == "EvictionByEvictionAPI" for condition in conditions)
