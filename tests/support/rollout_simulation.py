"""A simulated fleet, for testing rollout decisions against nodes that respond with delays."""

import random
from dataclasses import dataclass, field, replace
from datetime import timedelta

from stoker.api.driver import Driver
from stoker.api.gpunode import Phase
from stoker.api.installer import InstallerProgress, InstallerSpec, InstallerStep, Platform
from stoker.api.parse import parse_spec
from stoker.components.driver import builds
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.rollout import decision as rollout_decision
from stoker.fleet.rollout.node import RolloutNode
from tests.support.factories import NOW

H100, M4000, GB10 = 0x2330, 0x13F1, 0x2E12
OLD, NEW, NEWER, BAD, MISSING = "570.195.03", "580.95.05", "580.105.08", "580.66.6", "580.9.9"
TICK = timedelta(seconds=5)


def make_platform(owner="Nobody", **changes):
    defaults = {"distribution": "ubuntu", "release": "24.04", "kernel": "6.8.0-51-generic"}
    return Platform(
        owner=owner, **defaults | {"architecture": "amd64", "pci_devices": [H100]} | changes
    )


def make_build(driver=None, **platform_fields):
    config = builds.resolve_target(Driver(**{"version": NEW} | (driver or {})), None)
    return builds.resolve_build(config, make_platform(**platform_fields), "")


@dataclass
class SimulatedNode:
    name: str
    labels: dict = field(default_factory=dict)
    platform_fields: dict = field(default_factory=dict)
    pods: list = field(default_factory=list)
    failing_versions: tuple = (BAD,)
    missing_images: tuple = (MISSING,)
    is_pull_hung: bool = False
    is_ready: bool = True
    has_agent: bool = True
    spec: InstallerSpec | None = None
    applied_spec: InstallerSpec | None = None
    """The installer spec that its agent last acted on."""
    loaded: object = None
    pulled: object = None
    history: list = field(default_factory=list)
    """Each version that it has loaded."""
    changed_at: object = NOW

    def add_pod(self, name, **pod_fields):
        self.pods.append(GPUPod("default", name, self.name, uid=name, **pod_fields))

    @property
    def version(self):
        return self.loaded and self.loaded.recipe.version

    @property
    def is_serving(self):
        working = self.loaded and self.version not in self.failing_versions
        return bool(
            working
            and self.applied_spec
            and self.applied_spec.step in (InstallerStep.SERVE, InstallerStep.VERIFY)
        )

    def apply_spec(self, now):
        spec, before = self.spec, (self.is_serving, self.loaded)
        self.applied_spec, self.pulled = spec, spec and spec.next
        if spec is None or spec.step in (InstallerStep.STOP, InstallerStep.UNLOAD):
            assert not (self.loaded and self.pods), f"{self.name} lost its driver under a pod"
            self.loaded = None
        elif (
            not self.loaded
            and spec.step != InstallerStep.DRAIN
            and spec.current.recipe.version not in self.missing_images
        ):
            self.loaded = spec.current
            self.history.append(self.version)
        if before != (self.is_serving, self.loaded):
            self.changed_at = now

    def to_rollout_node(self, pool, eviction_errors):
        spec = self.applied_spec
        step = spec.step if spec else InstallerStep.SERVE
        progress, phase = None, Phase.READY if self.is_serving else Phase.FAILED
        if step in (InstallerStep.DRAIN, InstallerStep.STOP, InstallerStep.UNLOAD):
            is_blocked = self.pods and not spec.replaces_unloaded_driver
            phase = Phase.DRAINING if is_blocked else Phase.RELEASING
            done = (
                InstallerProgress.UNLOADED
                if step == InstallerStep.UNLOAD
                else InstallerProgress.RELEASED
            )
            progress = None if is_blocked else done
        elif not self.loaded:
            phase = Phase.INSTALLING_DRIVER
        pods = [self._make_installer_pod(self.pulled, is_pull_only=True)] if self.pulled else []
        pods += [self._make_installer_pod(self.loaded)] if self.loaded else []
        return RolloutNode(
            self.name,
            pool,
            self.spec,
            make_platform("Stoker" if self.loaded else "Nobody", **self.platform_fields),
            is_ready=self.is_ready,
            is_status_current=self.is_ready and self.has_agent and spec == self.spec,
            phase=phase if self.is_ready and self.has_agent else Phase.UNKNOWN,
            changed_at=self.changed_at,
            progress=progress,
            healthy_gpus=2 * self.is_serving,
            node_allocatable=2 * self.is_serving,
            has_driver_label=bool(self.loaded),
            installer_pods=pods,
            gpu_pods=list(self.pods),
            eviction_errors=eviction_errors,
        )

    def _make_installer_pod(self, build, *, is_pull_only=False):
        pull_error = (
            Diagnostic(Reason.ImageUnavailable)
            if build.recipe.version in self.missing_images
            else None
        )
        ready = not (pull_error or (is_pull_only and self.is_pull_hung))
        return InstallerPod(
            "pod",
            "uid",
            self.name,
            build.revision,
            is_pull_only,
            is_ready=ready,
            error=pull_error,
            created_at=NOW.isoformat(),
        )


class RolloutSimulation:
    """With a seed, nodes lag randomly, and the controller can crash between any two writes."""

    def __init__(self, nodes, seed=None, **spec):
        self.nodes = {node.name: node for node in nodes}
        self.now, self.pools, self.retry = NOW, [], None
        self.protected, self.evicted, self.peak_unavailable = set(), [], 0
        self._eviction_errors, self._evictable_uids = {}, set()
        self._random = random.Random(seed) if seed is not None else None
        self.spec = spec
        self.set_policy(OLD)
        self.run_until_stable()

    def __getitem__(self, name):
        return self.nodes[name]

    def set_policy(self, version, enabled=True, **rollout_settings):
        defaults = {"maxUnavailable": 1, "canary": {"soakSeconds": 60}} | self.spec.get(
            "rollout", {}
        )
        spec = {
            "driver": {"version": version, "enabled": enabled},
            "rollout": defaults | rollout_settings,
        }
        self.policy = EffectivePolicy(parse_spec(self.spec | spec))

    @property
    def versions(self):
        return {name: node.version for name, node in self.nodes.items()}

    @property
    def pool(self):
        return self.pools[-1]

    def tick(self):
        self.now += TICK
        rollout_nodes = [
            node.to_rollout_node(self.get_pool_name(node), self._eviction_errors)
            for node in self.nodes.values()
        ]
        rollout_nodes = [
            replace(rollout_node, evictable_uids=self._evictable_uids)
            for rollout_node in rollout_nodes
        ]
        self.decision = decision = rollout_decision.decide_rollout(
            self.policy, rollout_nodes, self.pools, self.retry, self.now
        )
        if self._should_occur(0.9):
            self.pools = decision.pools
            for name, spec in decision.specs.items():
                if not self._should_occur(0.9):
                    break
                self[name].spec = spec
            for pod in decision.evictions:
                self._evict(pod)
            self._evictable_uids = {pod.uid for pod in decision.dry_runs} - self.protected
        for node in self.nodes.values():
            if node.is_ready and node.has_agent and self._should_occur(0.7):
                node.apply_spec(self.now)
        unavailable_count = sum(
            bool(node.is_ready and node.history and not node.is_serving)
            for node in self.nodes.values()
        )
        self.peak_unavailable = max(self.peak_unavailable, unavailable_count)

    def run_until(self, condition, max_ticks=2000):
        for _ in range(max_ticks):
            self.tick()
            if condition():
                return
        raise AssertionError(self.pools)

    def run_until_stable(self):
        """Run until nothing has changed for longer than the soak period."""
        states = []

        def is_stable():
            states.append(([node.spec for node in self.nodes.values()], self.pools))
            return states[-20:] == [states[-1]] * 20

        self.run_until(is_stable)

    def get_pool_name(self, node):
        return self.policy and next(iter(self.policy.match_pools(node.labels)), "default")

    def _evict(self, pod):
        if pod.name in self.protected:
            self._eviction_errors[pod.uid] = "The disruption budget web needs 1 healthy pods"
        elif pod in self[pod.node].pods:
            self[pod.node].pods.remove(pod)
            self.evicted.append(pod.name)

    def _should_occur(self, probability):
        return self._random is None or self._random.random() < probability


def make_fleet(count, seed=None, **spec):
    return RolloutSimulation([SimulatedNode(f"n{number}") for number in range(count)], seed, **spec)
