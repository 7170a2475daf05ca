"""The state that a pool keeps between decisions: its target driver and its last good driver."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from stoker.api.driver import Driver, DriverConfig
from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.api.rollout import PoolStatus, Stage
from stoker.components.driver import builds
from stoker.core.digest import compute_digest
from stoker.fleet.rollout.node import RolloutNode

CANARY_STAGES = (Stage.CANARY, Stage.SOAKING)


def resume_pool_status(
    name: str,
    driver: Driver,
    nodes: Sequence[RolloutNode],
    stored: PoolStatus | None,
    retry: str | None,
    now: datetime,
) -> PoolStatus:
    """A recreated policy has no status, so the last good driver is then derived from `nodes`."""
    # A system that needs a newer default must not move the pool's other nodes to it.
    default_nodes = [
        node for node in nodes if not builds.get_required_version(DriverConfig(), node.platform)
    ]
    last_good = (stored and stored.last_good) or next(
        iter(list_validated_configs(default_nodes or nodes)), None
    )
    target = builds.resolve_target(driver, last_good)
    if nodes and not default_nodes:
        installed = next(iter(list_validated_configs(nodes)), None)
        target = builds.get_node_target(driver, target, nodes[0].platform, installed)
    if not stored or (stored.target, stored.retry) != (target, retry):
        attempt = compute_digest([name, target.to_wire(), retry, now.isoformat()])
        stored = PoolStatus(
            name=name, target=target, retry=retry, attempt=attempt, stage=Stage.CANARY.value
        )
    if target == last_good and stored.stage in CANARY_STAGES:
        stored = start_rolling(stored)
    return stored.model_copy(update={"last_good": last_good})


def start_rolling(status: PoolStatus) -> PoolStatus:
    update: dict[str, object] = {
        "stage": Stage.ROLLING.value,
        "canaries": [],
        "soaking_since": None,
    }
    return status.model_copy(update=update)


def list_validated_configs(nodes: Iterable[RolloutNode]) -> list[DriverConfig]:
    """Return the driver configurations with which `nodes` have run CUDA, the most common first."""
    validated = [
        node.spec.current
        for node in nodes
        if node.spec
        and not _is_unverified(node.spec)
        and (node.spec.proved_gpus or node.working_gpus)
    ]
    configs = {build.revision: build.recipe for build in validated}
    texts = {revision: repr(config) for revision, config in configs.items()}
    by_text = {texts[revision]: config for revision, config in configs.items()}
    return [
        by_text[text]
        for text, _ in Counter(texts[build.revision] for build in validated).most_common()
    ]


def _is_unverified(spec: InstallerSpec) -> bool:
    """Return whether the driver is being verified, or has failed and is being unloaded."""
    return spec.step == InstallerStep.VERIFY or (
        spec.failure is not None and spec.step != InstallerStep.SERVE
    )
