"""One pool's driver rollout: which nodes are next, and which may start."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from stoker.api.driver import DriverConfig
from stoker.api.installer import DriverBuild, InstallerSpec, InstallerStep
from stoker.api.policy import ClusterPolicySpec
from stoker.api.rollout import PoolStatus, Stage
from stoker.components.driver import builds
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.disruption import waits
from stoker.fleet.disruption.budget import Budget, find_schedule_blocker
from stoker.fleet.rollout import failures, node_upgrade, pool_status, verification
from stoker.fleet.rollout.node import RolloutNode
from stoker.fleet.rollout.steady_state import SteadyStatePlanner

# After this many failures, an image counts as missing and no further node pre-pulls it.
_MAX_FAILED_PULLS = 3


class PoolRollout:
    """One evaluation of a pool. `specs` and `status` start as stored, and are updated in place."""

    def __init__(
        self,
        name: str,
        spec: ClusterPolicySpec,
        nodes: Sequence[RolloutNode],
        stored: PoolStatus | None,
        retry: str | None,
        now: datetime,
    ) -> None:
        self.spec = spec
        self.now = now
        self.nodes = {node.name: node for node in nodes}
        self.specs = {node.name: node.spec for node in nodes if node.spec}
        self.status = pool_status.resume_pool_status(name, spec.driver, nodes, stored, retry, now)
        self._fallbacks = failures.get_fallbacks(self.status)
        self.blocker = _find_pool_blocker(spec, now)
        self.timeout = timedelta(seconds=spec.rollout.install_timeout_seconds)
        self._builds: dict[str, DriverBuild | Diagnostic] = {}
        node_targets = (self.get_node_target(node) for node in nodes)
        variants = {
            repr(target): target for target in node_targets if target is not self.status.target
        }
        self.targets = [self.status.target, *variants.values()]
        """The pool's target, and its variant for each system that needs another default version."""

    def advance_nodes(self) -> None:
        """Move each node to its next step, unless that needs a new share of the budget."""
        status = self.status
        is_halted = bool(self.blocker) or status.stage == Stage.STOPPED
        context = node_upgrade.RolloutContext(
            status.target, status.attempt, self.timeout, is_halted, self.spec.rollout
        )
        planner = SteadyStatePlanner(self.spec.driver, status, list(self.nodes.values()), self.now)
        specs = {
            name: node_upgrade.advance_upgrade(
                node, node.spec, replace(context, target=self.get_node_target(node)), self.now
            )
            if node.spec and node.is_upgrading
            else planner.plan_spec(node)
            for name, node in self.nodes.items()
        }
        self.specs = {name: spec for name, spec in specs.items() if spec}

    def start_upgrades(self, budget: Budget) -> None:
        """Start nodes that have the image, within `budget`, and pre-pull it on the next ones."""
        status, started_count = self.status, 0
        available_count, limit = budget.count_available(status.name), budget.get_limit(status.name)
        if status.stage == Stage.STOPPED:
            self._roll_back_canaries(budget)
            return
        missing_canary_count = self.spec.rollout.canary.nodes - len(status.canaries)
        pre_pull_count = missing_canary_count if status.stage == Stage.CANARY else limit
        available_count = (
            0
            if self.blocker or status.stage == Stage.SOAKING
            else min(available_count, pre_pull_count)
        )
        for node, build in self.list_queue():
            if budget.is_disrupted(node.name):
                continue
            spec, pull_pod = (
                self.specs[node.name],
                node.get_installer_pod(build.revision, is_pull_only=True),
            )
            is_pull_failing = self.find_pull_error(node, build) is not None
            is_pre_pulling = node.spec is not None and node.spec.next == build
            if not (
                is_pre_pulling if node.gpu_pods is None else is_pull_failing or pre_pull_count > 0
            ):
                continue
            pre_pull_count -= not is_pull_failing
            is_state_known = node.is_status_current and node.gpu_pods is not None
            if (
                pull_pod
                and pull_pod.is_ready
                and is_state_known
                and started_count < available_count
            ):
                self._start_upgrade(node, spec, build)
                budget.mark_disrupted(node.name, status.name)
                started_count += 1
            else:
                self.specs[node.name] = spec.model_copy(update={"next": build})

    def list_queue(self) -> list[tuple[RolloutNode, DriverBuild]]:
        """Return the nodes that still need the upgrade, the least disruptive first."""
        pending = [
            (node, build) for node, build in self._list_pending() if not self._find_blocker(node)
        ]
        failing_images = {
            node.name: build.image for node, build in pending if self.find_pull_error(node, build)
        }
        pull_failures = Counter(failing_images.values())
        return sorted(
            (
                entry
                for entry in pending
                if entry[0].name in failing_images
                or pull_failures[entry[1].image] < _MAX_FAILED_PULLS
            ),
            key=lambda entry: _get_queue_key(*entry),
        )

    def find_blocked_nodes(self) -> dict[str, Diagnostic]:
        """Return the nodes that still need the upgrade, but whose drain could not finish."""
        nodes = [*(node for node, _ in self._list_pending()), *self.list_canaries_to_roll_back()]
        blockers = ((node.name, self._find_blocker(node)) for node in nodes)
        return {name: blocker for name, blocker in blockers if blocker}

    def _list_pending(self) -> list[tuple[RolloutNode, DriverBuild]]:
        if self.status.stage == Stage.STOPPED or not self.spec.driver.enabled:
            return []
        return [
            (node, build)
            for name, spec in self.specs.items()
            if self._needs_upgrade(node := self.nodes[name], spec)
            and isinstance(build := self.get_build(node), DriverBuild)
        ]

    def _find_blocker(self, node: RolloutNode) -> Diagnostic | None:
        wait, rollout = self.specs[node.name].wait, self.spec.rollout
        return waits.find_blocker(wait, node.gpu_pods, node.evictable_uids, rollout, self.now)

    def get_build(self, node: RolloutNode) -> DriverBuild | Diagnostic | None:
        """Return the target's build for `node`, or the reason why there is none."""
        if node.platform is None:
            return None
        config = self.get_node_target(node)
        if (key := repr((node.platform, config.version))) not in self._builds:
            self._builds[key] = builds.resolve_build(config, node.platform, self.status.name)
        return self._builds[key]

    def get_node_target(self, node: RolloutNode) -> DriverConfig:
        installed = node.spec.current.recipe if node.spec else None
        driver, target = self.spec.driver, self.status.target
        return builds.get_node_target(driver, target, node.platform, installed)

    def find_pull_error(self, node: RolloutNode, build: DriverBuild) -> Diagnostic | None:
        return verification.find_pull_error(node, build, self.timeout, self.now)

    @property
    def can_progress(self) -> bool:
        """Whether a node still needs the upgrade and has no blocker or pull error."""
        return any(self.find_pull_error(node, build) is None for node, build in self.list_queue())

    @property
    def disrupted_nodes(self) -> list[str]:
        """A node whose rollback has timed out counts as failed instead, or it would block the
        others.
        """
        return [
            name
            for name, spec in self.specs.items()
            if spec.step != InstallerStep.SERVE
            and spec.attempt is not None
            and not (spec.failure and self._has_rollback_timed_out(self.nodes[name], spec))
        ]

    def _has_rollback_timed_out(self, node: RolloutNode, spec: InstallerSpec) -> bool:
        drain_seconds = verification.get_step_duration(spec, self.now).total_seconds()
        is_unlimited_drain = spec.step == InstallerStep.DRAIN and spec.wait is None
        if is_unlimited_drain and drain_seconds >= self.spec.rollout.drain_timeout_seconds:
            return True
        return verification.is_unload_timed_out(node, spec, self.timeout, self.now)

    @property
    def failed_nodes(self) -> list[str]:
        attempt = self.status.attempt
        return sorted(name for name, spec in self.specs.items() if spec.has_failed_in(attempt))

    def serves_target(self, spec: InstallerSpec) -> bool:
        return spec.step == InstallerStep.SERVE and spec.current.recipe in self.targets

    def roll_back_node(self, name: str, cause: str, **fields: Any) -> None:
        spec, attempt = self.specs[name], self.status.attempt
        self.specs[name] = node_upgrade.roll_back(spec, cause, self.now, attempt=attempt, **fields)

    def cancel_drains(self) -> None:
        """Return to service each node that is still draining for the target."""
        self.specs = {
            name: node_upgrade.cancel_drain(spec, self.now) for name, spec in self.specs.items()
        }

    def update_status(self, **changes: Any) -> None:
        self.status = self.status.model_copy(update=changes)

    def _needs_upgrade(self, node: RolloutNode, spec: InstallerSpec) -> bool:
        is_idle = (
            spec.step == InstallerStep.SERVE
            and node.is_ready
            and not spec.has_failed_in(self.status.attempt)
        )
        has_failed = node.name in self._fallbacks
        return (
            is_idle
            and not has_failed
            and node.is_selected
            and spec.current.recipe not in self.targets
        )

    def _start_upgrade(self, node: RolloutNode, spec: InstallerSpec, build: DriverBuild) -> None:
        baseline = {
            "proved_gpus": node.working_gpus,
            "allocatable_gpus": node.allocatable_gpus or None,
            "mig_layout_applied": node.layout_state == "success" or None,
        }
        if node.phase in verification.STARTING_PHASES:  # Its counts are only temporarily 0.
            baseline = {"proved_gpus": spec.proved_gpus or 0}
        self.specs[node.name] = node_upgrade.begin_upgrade(
            spec,
            build,
            self.now,
            attempt=self.status.attempt,
            wait=waits.start_wait(self.now, spec.wait),
            **baseline,
        )
        if self.status.stage == Stage.CANARY:
            self.update_status(canaries=[*self.status.canaries, node.name])

    def list_canaries_to_roll_back(self) -> list[RolloutNode]:
        """Return the canaries of a stopped pool that still serve with its target."""
        return [
            self.nodes[name]
            for name in (self.status.canaries if self.status.stage == Stage.STOPPED else ())
            if (spec := self.specs.get(name)) and self.serves_target(spec) and spec.previous
        ]

    def _roll_back_canaries(self, budget: Budget) -> None:
        """These nodes still work, so they are rolled back within the budget and with a drain
        timeout.
        """
        for node in self.list_canaries_to_roll_back():
            can_drain = node.gpu_pods is not None and not self._find_blocker(node)
            if can_drain and budget.try_acquire(node.name, self.status.name):
                wait = waits.start_wait(self.now, self.specs[node.name].wait)
                self.roll_back_node(node.name, "A canary of its pool failed.", wait=wait)


def _find_pool_blocker(spec: ClusterPolicySpec, now: datetime) -> Diagnostic | None:
    if not spec.driver.enabled:
        return Diagnostic(Reason.Disabled, "spec.driver.enabled is false.")
    return find_schedule_blocker(spec.rollout, now)


def _get_queue_key(node: RolloutNode, build: DriverBuild) -> tuple[bool, bool, bool, int, str]:
    """Healthy nodes come first, as only they can test a driver.

    A node with the image keeps its position.
    """
    pods = node.gpu_pods or ()
    is_pre_pulling = node.spec is not None and node.spec.next == build
    is_healthy = node.is_validated and node.healthy_gpus > 0 and node.can_run_cuda
    return not is_healthy, any(pod.is_job for pod in pods), not is_pre_pulling, len(pods), node.name
