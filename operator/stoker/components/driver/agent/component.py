"""The agent's side of a driver installation: describing the node and permitting the installer."""

import asyncio
import platform
import time
from collections.abc import Mapping

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import InstallerSpec, Platform
from stoker.components.base import Component
from stoker.components.driver import preflight
from stoker.components.driver.agent import installer_files
from stoker.components.driver.preflight import InstallerState
from stoker.components.driver.snapshot import HostDriverState
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.gpu import mellanox, processes, sysfs
from stoker.host import os_release
from stoker.host.commands import HostCommandError
from stoker.host.driver_files import find_driver
from stoker.host.filesystem import HostFilesystem
from stoker.process.backoff import Backoff

_CACHE_SECONDS = 60
_UNLOAD_BACKOFF_SECONDS = (2, 30)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class DriverComponent(Component[None]):
    def __init__(self, host: HostFilesystem) -> None:
        self._host = host
        self._cache: tuple[object, HostDriverState] | None = None
        self._unload_backoff = Backoff(*_UNLOAD_BACKOFF_SECONDS)
        self._unload_error = ""

    async def observe(self, spec: GPUNodeSpec, labels: Mapping[str, str]) -> HostDriverState:
        """Read the driver's state, and revoke an installer permit that `spec` no longer covers."""
        state = await self._read_host_state(spec, labels)
        self._revoke_stale_permit(state, spec.installer)
        return state

    async def preview_platform(
        self, spec: GPUNodeSpec, labels: Mapping[str, str], *, is_driver_removed: bool
    ) -> Platform:
        """Return the platform as it will be once another GPU stack has left the node."""
        if not is_driver_removed:
            return (await self._read_host_state(spec, labels)).platform
        state = await self._inspect_cached(InstallerState(False), spec, labels, is_stable=True)
        return state.platform

    async def prepare_installer(
        self, state: HostDriverState, spec: GPUNodeSpec
    ) -> Diagnostic | None:
        """Permit `spec.installer` to start, or return why it may not. Raises OSError."""
        installer = spec.installer
        if installer and state.installer.permit == installer.current.revision:
            return None
        blocker = preflight.check_install_preconditions(spec, state.platform)
        if blocker or installer is None:
            return blocker
        if blocker := await self._unload_nouveau(state):
            return blocker
        if state.installer.is_loaded and (
            users := await asyncio.to_thread(processes.list_unload_blockers, self._host)
        ):
            origin = "NVIDIA's container" if state.installer.is_abandoned else "an earlier policy"
            detail = f"The driver that {origin} left is held by {format_list([*map(str, users)])}."
            return Diagnostic(Reason.GPUHeld, detail)
        if installer.current.recipe.rdma != "Disabled" and state.is_network_driver_pending:
            return Diagnostic(Reason.WaitingForNetworkDriver)
        try:
            if await asyncio.to_thread(mellanox.has_fabric_bridge, self._host):
                await mellanox.load_fabric_modules(self._host)
        except HostCommandError as error:
            return Diagnostic(Reason.InfiniBandModulesMissing).with_detail(str(error))
        # After a reboot the build may be for the previous kernel. The controller then replaces it.
        if state.platform.owner == "Stoker" or preflight.is_build_current(
            installer, state.platform
        ):
            installer_files.write_permit(self._host, installer.current.revision)
        return None

    def is_peermem_missing(self, installer: InstallerSpec | None) -> bool:
        """NVIDIA's installer reports success even if it cannot load nvidia_peermem."""
        is_required = installer is not None and installer.current.peermem is not None
        return is_required and not os_release.is_module_loaded(self._host, "nvidia_peermem")

    def delete_unused_permit(self) -> None:
        """Keep the permit while the driver is loaded, because it marks the driver as Stoker's."""
        state = installer_files.read_installer_state(self._host)
        if state.permit is not None and not state.is_loaded:
            installer_files.delete_permit(self._host)

    async def _read_host_state(
        self, spec: GPUNodeSpec, labels: Mapping[str, str]
    ) -> HostDriverState:
        if spec.installer:
            installer_files.restore_permit(self._host, spec.installer.current.revision)
        installer = installer_files.read_installer_state(self._host)
        if installer.is_loaded and installer.permit is None and not installer.is_abandoned:
            return HostDriverState(installer, Platform(owner="Host"))
        is_stable = installer.is_ready_for(None)
        return await self._inspect_cached(installer, spec, labels, is_stable=is_stable)

    async def _inspect_cached(
        self,
        installer: InstallerState,
        spec: GPUNodeSpec,
        labels: Mapping[str, str],
        *,
        is_stable: bool,
    ) -> HostDriverState:
        """An inspection searches the disk, so a stable node is inspected once a minute."""
        network_label = labels.get(preflight.NETWORK_OPERATOR_LABEL)
        key = installer, network_label, spec, time.monotonic() // _CACHE_SECONDS
        if not (self._cache and self._cache[0] == key and is_stable):
            state = await asyncio.to_thread(self._inspect_host, installer, spec, network_label)
            self._cache = key, state
        return self._cache[1]

    def _inspect_host(
        self, installer: InstallerState, spec: GPUNodeSpec, network_label: str | None
    ) -> HostDriverState:
        host = self._host
        gpus = sysfs.list_unreserved_gpus(host)
        is_on_disk = find_driver(host, "", spec.driver.search_paths) is not None
        if (owner := installer.get_owner(installed_on_host=is_on_disk)) == "Host":
            return HostDriverState(installer, Platform(owner=owner), gpus)
        is_ready = mellanox.is_operator_driver_ready(host)
        provider = preflight.get_network_driver(spec.installer, network_label, ready=is_ready)
        release, machine = os_release.read_os_release(host), platform.machine()
        node_platform = Platform(
            owner=owner,
            distribution=release.get("ID", "")[:63],
            release=release.get("VERSION_ID", "")[:63],
            kernel=os_release.read_kernel_release(host) or "",
            architecture=_ARCHITECTURES.get(machine, machine),
            pci_devices=sorted({gpu.device_id for gpu in gpus}),
            secure_boot=bool(os_release.read_secure_boot_state(host)),
            network_driver=provider if mellanox.list_devices(host) else None,
            driver_on_disk=is_on_disk,
        )
        is_pending = node_platform.network_driver == "NetworkOperator" and not is_ready
        return HostDriverState(installer, node_platform, gpus, is_pending)

    def _revoke_stale_permit(self, state: HostDriverState, installer: InstallerSpec | None) -> None:
        permit = state.installer.permit
        if permit is not None and state.platform.owner == "Host":
            installer_files.delete_permit(self._host)
        elif (
            permit
            and installer
            and (installer.step in preflight.STOPPED_STEPS or permit != installer.current.revision)
        ):
            installer_files.write_permit(self._host, "")

    async def _unload_nouveau(self, state: HostDriverState) -> Diagnostic | None:
        """Return NouveauBound if nouveau or nova has a GPU and cannot be unloaded."""
        distribution = state.platform.distribution
        if not preflight.check_nouveau(state.gpus, distribution):
            return None
        if self._unload_backoff.is_due:
            self._unload_error = ""
            try:
                await installer_files.unload_community_drivers(self._host)
            except HostCommandError as error:
                self._unload_error = str(error)
                self._unload_backoff.record_failure()
        gpus = await asyncio.to_thread(sysfs.list_unreserved_gpus, self._host)
        return preflight.check_nouveau(gpus, distribution, self._unload_error)
