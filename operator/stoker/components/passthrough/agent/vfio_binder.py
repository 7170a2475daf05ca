"""Rebinds a GPU between its host driver and vfio-pci.

The original driver of each PCI function is saved before the first change and deleted after the
last. Every step in between reads the current binding, so a restarted agent can continue in either
direction from any point.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import structlog

from stoker.components.device_state import DeviceStateStore, VfioBinding
from stoker.components.mig.agent.manager import GPUAccessLock
from stoker.core import pci as core_pci
from stoker.core.hardware import DriverFiles, GPUProcess
from stoker.core.pci import VFIO_PCI, PciDevice
from stoker.core.text import format_list
from stoker.gpu import pci, processes, reset
from stoker.gpu.pci_binding import BindError, PciDriverBinder
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker.process.waiting import poll_until

log = structlog.get_logger(__name__)


class VfioBinder:
    """Binds GPUs to vfio-pci and restores them. Its methods raise BindError or OSError."""

    def __init__(
        self,
        host: HostFilesystem,
        device_state: DeviceStateStore,
        gpu_access: GPUAccessLock,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.driver_files: DriverFiles | None = None
        self.device_nodes: dict[str, str | None] = {}
        """The device node of each GPU that is bound to NVIDIA's driver, by PCI address."""
        self.reserved_addresses: set[str] = set()
        """The GPUs that stay bound to vfio-pci when no claim uses them."""
        self._host = host
        self._device_state = device_state
        self._gpu_access = gpu_access
        self._binder = PciDriverBinder(host, timing.rebind_timeout)
        self._timing = timing
        self._on_change = on_change

    async def bind_vfio(self, address: str) -> None:
        """Bind the GPU at `address` to vfio-pci. A failure restores its original drivers."""
        if (device := self.get_pci_device(address)).is_bound:
            await self._bind_functions(device)  # A restore may have been interrupted.
            return
        async with self._exclusive_gpu_access():
            if diagnostic := core_pci.check_vfio_support(device := self.get_pci_device(address)):
                raise BindError(diagnostic.message)
            processes = await self.list_processes(device)
            if diagnostic := core_pci.check_not_in_use(processes):
                raise BindError(diagnostic.detail)
            await self._load_vfio()
            self._save_binding(device, is_persistent=bool(processes))
            try:
                await self._bind_device(device, is_persistent=bool(processes))
            except BindError:
                with suppress(BindError):
                    await self._restore_drivers(address)
                raise
        log.info("bound to vfio-pci", gpu=address)

    async def restore_driver(self, address: str) -> None:
        if address not in self._device_state.state.vfio_bindings:
            return
        async with self._exclusive_gpu_access():
            await self._restore_drivers(address)
        log.info("restored the original driver", gpu=address)

    def get_pci_device(self, address: str) -> PciDevice:
        if (device := pci.find_device(self._host, address)) is None:
            raise BindError(f"{address} is not on the PCI bus.")
        return device

    async def list_processes(self, device: PciDevice) -> list[GPUProcess]:
        """Return the processes that have `device` open through its current driver.

        If the GPU's device node is unknown, the processes of every NVIDIA GPU are included.
        """
        nodes: set[str | None] = {*device.pci.drm_nodes, device.group_node, device.cdev}
        if device.pci.driver == "nvidia":
            gpu_node = self._get_device_node(device.address)
            nodes |= {gpu_node} if gpu_node else {f"/dev/nvidia{minor}" for minor in range(255)}
        return await asyncio.to_thread(processes.list_processes_of_devices, self._host, nodes)

    def _get_device_node(self, address: str) -> str | None:
        binding = self._device_state.state.vfio_bindings.get(address)
        return self.device_nodes.get(address) or (binding.device_node if binding else None)

    @asynccontextmanager
    async def _exclusive_gpu_access(self) -> AsyncIterator[None]:
        """Stop NVML, which keeps every GPU open and enumerates them only at initialization."""
        self._gpu_access.cancel_check()
        try:
            async with self._gpu_access.lock, self._gpu_access.release_gpus():
                yield
        finally:
            self._on_change()

    async def _load_vfio(self) -> None:
        await self._binder.load_driver(VFIO_PCI)

    def _save_binding(self, device: PciDevice, *, is_persistent: bool) -> None:
        drivers = {function.address: function.driver for function in device.unbound_functions}
        if previous := self._device_state.state.vfio_bindings.get(device.address):
            drivers, is_persistent = (
                drivers | previous.drivers,
                is_persistent or previous.persistent,
            )
        node = self._get_device_node(device.address)
        binding = VfioBinding(drivers=drivers, device_node=node, persistent=is_persistent)
        self._device_state.set_vfio_binding(device.address, binding)

    async def _bind_device(self, device: PciDevice, *, is_persistent: bool) -> None:
        if is_persistent:
            await reset.set_persistence_mode(
                self._host, self.driver_files, device.address, is_enabled=False
            )
            await self._require_idle(device)
        await self._bind_functions(device)
        if not await poll_until(
            lambda: self.get_pci_device(device.address).is_bound, self._timing.rebind_timeout
        ):
            raise BindError(f"/dev/vfio has no device node for {device.address}.")

    async def _bind_functions(self, device: PciDevice) -> None:
        binding = self._device_state.state.vfio_bindings.get(device.address)
        for function in device.functions:
            if binding and function.address in binding.drivers:
                await self._binder.bind(function.address, VFIO_PCI, pinned=True)

    async def _restore_drivers(self, address: str) -> None:
        """Rebind the saved drivers.

        One that has been unloaded claims its function when it loads.
        """
        if (binding := self._device_state.state.vfio_bindings.get(address)) is None:
            return
        if device := pci.find_device(self._host, address):
            if device.pci.driver in core_pci.VFIO_DRIVERS:
                await self._require_idle(device)
            for function, original_driver in sorted(binding.drivers.items()):
                driver = original_driver or ("nvidia" if function == address else None)
                loaded_driver = driver if driver and self._binder.has_driver(driver) else None
                await self._binder.bind(function, loaded_driver, pinned=False)
            if binding.persistent:
                await reset.set_persistence_mode(
                    self._host, self.driver_files, address, is_enabled=True
                )
        self._device_state.set_vfio_binding(address, None)

    async def _require_idle(self, device: PciDevice) -> None:
        if processes := await self.list_processes(device):
            raise BindError(
                f"{device.address} is still open in {format_list([*map(str, processes)])}."
            )
