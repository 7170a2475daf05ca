"""Plans the driver of nodes outside a rollout. A node with no working driver needs no permit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from stoker.api.driver import Driver, DriverConfig
from stoker.api.installer import DriverBuild, InstallerSpec, Platform
from stoker.api.rollout import PoolStatus
from stoker.components.driver import builds
from stoker.fleet.rollout import failures, node_upgrade, pool_status
from stoker.fleet.rollout.node import RolloutNode


@dataclass
class SteadyStatePlanner:
    driver: Driver
    status: PoolStatus
    nodes: Sequence[RolloutNode]
    now: datetime
    _configs_by_system: dict[tuple[str, ...], list[DriverConfig]] = field(default_factory=dict)

    @cached_property
    def _fallbacks(self) -> dict[str, DriverConfig]:
        return failures.get_fallbacks(self.status)

    def plan_spec(self, node: RolloutNode) -> InstallerSpec | None:
        stored = node.spec
        is_recorded = stored is not None and stored.attempt == self.status.attempt
        is_validated = stored is not None and stored.proved_gpus is not None
        fallback = None if is_recorded and is_validated else self._fallbacks.get(node.name)
        spec = self._decide_spec(node, fallback)
        if (
            spec is None
            or fallback is None
            or not node.is_status_current
            or (is_recorded and spec.failure)
        ):
            return spec
        return failures.restore_failure(spec, self.status)

    def _decide_spec(
        self, node: RolloutNode, fallback: DriverConfig | None
    ) -> InstallerSpec | None:
        spec, platform = node.spec, node.platform
        if spec:
            failure = spec.failure if spec.has_failed_in(self.status.attempt) else None
            validated_count = spec.proved_gpus or node.working_gpus or spec.proved_gpus
            wait = spec.wait if spec.attempt == self.status.attempt else None
            spec = spec.model_copy(
                update={
                    "next": None,
                    "failure": failure,
                    "proved_gpus": validated_count,
                    "wait": wait,
                }
            )
        if platform is None or not node.is_status_current:
            return spec
        if platform.owner == "Host":
            # If the agent's files were deleted, the driver may still be Stoker's.
            installer = spec and node.get_installer_pod(spec.current.revision)
            return spec if installer and installer.is_ready else None
        if fallback and self.driver.enabled:
            configs = [fallback]
        elif spec and spec.proved_gpus is not None:
            # After a reboot, it may have a new kernel, or be in a pool with another proxy.
            configs = [spec.current.recipe] if platform.owner == "Nobody" else []
        else:
            configs = self._list_candidates(platform) if self.driver.enabled else []
        installed = spec.current.recipe if spec else None
        configs = [
            builds.get_node_target(self.driver, config, platform, installed) for config in configs
        ]
        results = (builds.resolve_build(config, platform, self.status.name) for config in configs)
        build = next((result for result in results if isinstance(result, DriverBuild)), None)
        if build is None or (spec and _is_same_build(build, spec.current)):
            return spec
        return (
            node_upgrade.begin_upgrade(spec, build, self.now)
            if spec
            else InstallerSpec(current=build)
        )

    def _list_candidates(self, platform: Platform) -> list[DriverConfig]:
        """Return the configurations to try.

        If an OS's nodes could not upgrade, a new one matches them.
        """
        status, system = self.status, _get_system_key(platform)
        if system not in self._configs_by_system:
            same_system = (
                item
                for item in self.nodes
                if item.platform and _get_system_key(item.platform) == system
            )
            self._configs_by_system[system] = pool_status.list_validated_configs(same_system)
        validated = self._configs_by_system[system]
        older = (
            []
            if status.last_good in validated
            else [item for item in validated if item != status.target]
        )
        last_good = [status.last_good] if status.last_good else []
        return [*older, *last_good, status.target, builds.resolve_target(self.driver, None)]


def _get_system_key(platform: Platform) -> tuple[str, ...]:
    return platform.distribution, platform.release, platform.architecture


def _is_same_build(first: DriverBuild, second: DriverBuild) -> bool:
    return first.pool == second.pool and builds.is_same_driver(first, second)
