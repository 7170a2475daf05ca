"""Checks whether the driver is still in use, and unloads it."""

import asyncio
import os
from typing import NamedTuple

from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.components.checkpoint import CheckpointStore
from stoker.components.driver import preflight
from stoker.components.driver.agent import installer_files
from stoker.core.reasons import Diagnostic
from stoker.gpu import processes
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.pod_resources import PodResourcesClient


class DriverUsage(NamedTuple):
    blocker: Diagnostic | None
    """Why the driver cannot be unloaded yet."""
    pods: tuple[str, ...] | None
    """The pods that have a GPU. None if the kubelet does not respond."""


class DriverUnloader:
    def __init__(
        self, host: HostFilesystem, checkpoint: CheckpointStore, pod_resources: PodResourcesClient
    ) -> None:
        self._host = host
        self._checkpoint = checkpoint
        self._pod_resources = pod_resources

    async def check_usage(self, installer: InstallerSpec) -> DriverUsage:
        pod_names = None
        if (pods_by_gpu := await self._pod_resources.list_pods_by_gpu()) is not None:
            pod_names = tuple(sorted({pod for pods in pods_by_gpu.values() for pod in pods}))
        if installer.replaces_unloaded_driver:
            pods_by_gpu = {}  # A pod with a claim survives a reboot, and waits for the new driver.
        users = await asyncio.to_thread(processes.list_unload_blockers, self._host)
        return DriverUsage(preflight.check_driver_in_use(installer, pods_by_gpu, users), pod_names)

    async def release_driver(self, installer: InstallerSpec) -> str | None:
        """Unload the driver if `installer` is at that step. Return why it is stuck, if it is."""
        users = await asyncio.to_thread(processes.list_driver_processes, self._host)
        workers = (process for process in users if process.parent == os.getpid())
        failure = next((f"Stoker's own probe, {worker}, is stuck." for worker in workers), None)
        if (
            installer.step == InstallerStep.UNLOAD
            and installer_files.read_installer_state(self._host).permit is not None
        ):
            for operation in (installer_files.unload_modules, installer_files.clean_up_installer):
                try:
                    await operation(self._host)
                except (HostCommandError, OSError) as error:
                    failure = failure or f"The driver cannot be unloaded. {error}"
                    if not installer.forced:
                        break
            # The next driver is validated again, even if it has the same version.
            self._checkpoint.update(driver_version=None)
        return None if installer.forced else failure
