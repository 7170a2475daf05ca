"""Text for the progress of a driver rollout, for a pool and for a node."""

from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.api.rollout import PoolStatus

_STEP_DESCRIPTIONS: dict[str, str] = {
    InstallerStep.DRAIN: "Draining GPU pods",
    InstallerStep.STOP: "Stopping the installer",
    InstallerStep.UNLOAD: "Unloading the driver",
    InstallerStep.VERIFY: "Installing and validating the driver",
}


def format_driver(image: str, module_type: str) -> str:
    return f"{image} ({module_type.lower()} modules)"


def format_pool_progress(pool: PoolStatus) -> str:
    failed = f", {pool.failed_nodes} failed" if pool.failed_nodes else ""
    count = f"{pool.updated_nodes}/{pool.nodes} nodes on driver {pool.target.version}"
    return f"Pool {pool.name}: {pool.stage}, {count}{failed}"


def format_node_progress(installer: InstallerSpec | None) -> str | None:
    """Describe the node's current or upcoming driver change, or return None if it has none."""
    if installer is None:
        return None
    if installer.step == InstallerStep.SERVE:
        return f"Still serving; queued for {installer.next.image}." if installer.next else None
    activity = _STEP_DESCRIPTIONS.get(installer.step, installer.step)
    if not (
        target := installer.current if installer.step == InstallerStep.VERIFY else installer.next
    ):
        return f"{activity}, to remove the node from Stoker."
    return (
        f"{activity}, {'rolling back to' if installer.failure else 'changing to'} {target.image}."
    )
