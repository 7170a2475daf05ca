"""Collects the host data that the checks of `stoker doctor` evaluate."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from stat import S_ISSOCK

from stoker.cli.doctor.inspection import InspectionResult, inspect_host
from stoker.core.devices import GPUDevice
from stoker.core.hardware import GPUProcess, HardwareSnapshot, RuntimeInfo
from stoker.core.pci import PciDevice
from stoker.core.xids import Xid
from stoker.gpu import pci
from stoker.gpu.kernel_log import KernelLog
from stoker.gpu.processes import list_device_processes
from stoker.host.cdi_hook import describe_rejected_hook, find_hook
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.detect import add_handler_info
from stoker.host.system_info import SystemInfo, read_system_info
from stoker.kubelet import cri as runtime
from stoker.process.timeouts import Timing

_BASE_TIMEOUT_SECONDS, _PER_GPU_TIMEOUT_SECONDS = 15, 5


@dataclass(frozen=True)
class RuntimeSocket:
    """The socket of a container runtime."""

    path: str
    is_accessible: bool
    runtime: RuntimeInfo | None = None
    """None if the socket is not accessible, or does not serve the CRI."""


@dataclass(frozen=True)
class DoctorInput:
    inspection: InspectionResult
    system: SystemInfo = field(default_factory=SystemInfo)
    pci_devices: tuple[PciDevice, ...] = ()
    is_pci_visible: bool = True
    processes: Mapping[str, Sequence[GPUProcess]] = field(default_factory=dict)
    """The processes that have each GPU open, by PCI address."""
    inaccessible_nodes: tuple[str, ...] = ()
    """The driver's device nodes that this user may not open."""
    xids: Sequence[Xid] | None = None
    """The Xids in the kernel log, or None if it cannot be read."""
    sockets: tuple[RuntimeSocket, ...] = ()
    has_cdi_hook: bool = False
    cdi_hook_rejection: str = ""
    """Why the host's nvidia-cdi-hook is not used, if it has one with a defect."""

    @property
    def hardware(self) -> HardwareSnapshot:
        return self.inspection.hardware

    @property
    def devices(self) -> list[GPUDevice]:
        return self.inspection.devices


async def collect_inputs(
    host: HostFilesystem, search_paths: Sequence[str], timeout: float | None = None
) -> DoctorInput:
    pci_devices = pci.list_devices(host)
    inspection = await inspect_host(host, search_paths, _build_timing(len(pci_devices), timeout))
    nodes = {device.address: device.info.device_node for device in inspection.devices}
    required_nodes = ("/dev/nvidiactl", "/dev/nvidia-uvm", *nodes.values())
    return DoctorInput(
        inspection,
        read_system_info(host),
        pci_devices=tuple(pci_devices),
        is_pci_visible=pci.is_bus_visible(host),
        processes={
            address: list_device_processes(host, node) for address, node in nodes.items() if node
        },
        inaccessible_nodes=tuple(
            path
            for path in inspection.hardware.device_nodes
            if path in required_nodes and not _is_accessible(host, path)
        ),
        xids=_read_xids(host),
        sockets=tuple(
            [
                await _probe_socket(host, path)
                for path in runtime.SOCKETS
                if host.stat(path, S_ISSOCK)
            ]
        ),
        has_cdi_hook=find_hook(host, search_paths) is not None,
        cdi_hook_rejection=describe_rejected_hook(host, search_paths),
    )


def _build_timing(gpu_count: int, timeout: float | None) -> Timing:
    """Scale the timeouts with `gpu_count`, so that a small host fails sooner."""
    if timeout:
        return Timing(nvml_call_timeout=timeout, nvml_init_timeout=timeout, cuda_timeout=timeout)
    seconds = _BASE_TIMEOUT_SECONDS + _PER_GPU_TIMEOUT_SECONDS * gpu_count
    return Timing(
        nvml_init_timeout=min(Timing.nvml_init_timeout, seconds),
        cuda_timeout=min(Timing.cuda_timeout, seconds),
    )


def _is_accessible(host: HostFilesystem, path: str) -> bool:
    return os.access(host.resolve_path(path), os.R_OK | os.W_OK)


def _read_xids(host: HostFilesystem) -> list[Xid] | None:
    log = KernelLog(host, position=-1)
    try:
        xids = log.read_xids()
        return xids if log.is_readable else None
    finally:
        log.close()


async def _probe_socket(host: HostFilesystem, path: str) -> RuntimeSocket:
    is_accessible = _is_accessible(host, path)
    runtime_info = (
        await runtime.fetch_runtime_info(host.resolve_path(path)) if is_accessible else None
    )
    return RuntimeSocket(
        path, is_accessible, runtime_info and add_handler_info(host, runtime_info, path)
    )
