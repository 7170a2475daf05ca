"""Stores a node's driver failure in its pool's status, as a GPUNode is deleted with its Node."""

from collections.abc import Mapping

from stoker.api.driver import DriverConfig
from stoker.api.installer import InstallerSpec, InstallerWarning
from stoker.api.rollout import DriverFailure, PoolStatus
from stoker.core.reasons import Reason


def get_fallbacks(status: PoolStatus) -> dict[str, DriverConfig]:
    """Return, by node, the driver that it was rolled back to when the pool's target failed."""
    return {node: failure.fallback for failure in status.failures or () for node in failure.nodes}


def collect_failures(
    status: PoolStatus, specs: Mapping[str, InstallerSpec]
) -> list[DriverFailure] | None:
    """Return `status.failures` updated from `specs`.

    A node with no spec of this attempt is kept.
    """
    fallbacks = get_fallbacks(status)
    for node, spec in specs.items():
        if spec.has_failed_in(status.attempt):
            fallbacks.setdefault(node, (spec.next or spec.current).recipe)
        elif spec.attempt == status.attempt:
            fallbacks.pop(node, None)
    failures: dict[str, DriverFailure] = {}
    for node, config in sorted(fallbacks.items()):
        failures.setdefault(repr(config), DriverFailure(fallback=config, nodes=[])).nodes.append(
            node
        )
    return list(failures.values()) or None


def restore_failure(spec: InstallerSpec, status: PoolStatus) -> InstallerSpec:
    """Return `spec`, which belongs to a recreated GPUNode, marked as failed."""
    detail = f"Driver {status.target.version} failed on this node before its GPUNode was recreated."
    failure = InstallerWarning(reason=Reason.DriverRolledBack.name, detail=detail)
    return spec.model_copy(update={"failure": failure, "attempt": status.attempt})
