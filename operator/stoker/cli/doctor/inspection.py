"""A read-only inspection of the host's GPUs, with the agent's discovery and health evaluation."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stoker.api.policy import NodeSettings
from stoker.components.health import degradation
from stoker.core import cuda_check
from stoker.core.cuda_check import GPUUsage
from stoker.core.devices import GPUDevice
from stoker.core.hardware import CudaCheck, DiscoverySource, GPUProcess, HardwareSnapshot
from stoker.core.health_evaluation import HealthInput, evaluate_health
from stoker.core.mig_geometry import MIGGeometry
from stoker.core.nvml_results import NvmlFunction, NvmlReport, get_value
from stoker.core.reasons import Diagnostic
from stoker.gpu import discovery, nvml, processes, sysfs
from stoker.gpu.cuda import CudaClient
from stoker.gpu.mig import MIGClient, MIGError
from stoker.gpu.procfs import ProcfsReader
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing


@dataclass(frozen=True)
class InspectionResult:
    hardware: HardwareSnapshot
    devices: list[GPUDevice]
    fault: Diagnostic | None
    """The fault that prevents CUDA from working on any GPU of the node."""
    degradations: list[Diagnostic]


async def inspect_host(
    host: HostFilesystem, search_paths: Sequence[str] = (), timing: Timing | None = None
) -> InspectionResult:
    """Discover and validate the GPUs.

    Unlike the agent, this always queries procfs and CUDA as well, and uses no checkpoint.
    """
    timing, spec = timing or Timing(), NodeSettings()
    hardware = discovery.read_hardware(host, search_paths)
    with tempfile.TemporaryDirectory() as temp_directory:
        libraries = DriverLibraryDirectory(host, Path(temp_directory))
        cuda = CudaClient(libraries.environment, timing)
        discoveries = {DiscoverySource.PROCFS: await ProcfsReader(host, timing).discover_gpus()}
        if files := discovery.get_loadable_files(hardware):
            libraries.update_symlinks(files.libraries)
            is_installed = nvml.SONAME in files.libraries
            report = (
                await _query_nvml(libraries, timing) if is_installed else nvml.NOT_INSTALLED_REPORT
            )
            discoveries[DiscoverySource.CUDA] = await cuda.discover_gpus()
            # NVIDIA's libraries create missing device nodes if they have permission.
            hardware = replace(hardware, device_nodes=sysfs.read_device_nodes(host))
            hardware = discovery.merge_nvml_report(host, hardware, report)
            geometries = await _query_mig(MIGClient(host, libraries.environment, timing), report)
            hardware = replace(hardware, geometries=geometries)
        health_input = HealthInput(replace(hardware, fallback_inventories=discoveries))
        checks = {
            uuid: await _run_cuda_check(host, cuda, uuid, device)
            for device in evaluate_health(health_input, spec, now=0).devices
            if (uuid := device.info.uuid) and not device.fault
        }
    health = evaluate_health(replace(health_input, checks=checks), spec, now=0)
    degradations = degradation.list_degradations(health_input.hardware, health.devices)
    return InspectionResult(health_input.hardware, health.devices, health.fault, degradations)


async def _query_nvml(libraries: DriverLibraryDirectory, timing: Timing) -> NvmlReport:
    client = nvml.NvmlClient(libraries.environment, timing, on_xid=lambda _: None)
    try:
        return await client.query_all()
    finally:
        await client.close()


async def _query_mig(mig: MIGClient, report: NvmlReport) -> dict[str, MIGGeometry]:
    geometries = {}
    try:
        for calls in report.gpus:
            if get_value(calls, NvmlFunction.MIG) and (uuid := get_value(calls, NvmlFunction.UUID)):
                with suppress(MIGError):
                    geometries[uuid] = await mig.read_geometry(uuid)
    finally:
        await mig.close()
    return geometries


async def _run_cuda_check(
    host: HostFilesystem, cuda: CudaClient, uuid: str, device: GPUDevice
) -> CudaCheck:
    usage = GPUUsage(processes.list_other_processes(host, device.info.device_node or ""))
    if get_value(
        device.nvml_results, NvmlFunction.PROCESSES
    ) and not cuda_check.get_compute_processes(device, usage):
        usage = GPUUsage([GPUProcess(0, "another user's process", computing=True)])
    targets = cuda_check.get_check_uuids(uuid, device.geometry)
    check = await cuda.check_devices(targets, run_kernel=cuda_check.can_run_kernel(device, usage))
    return cuda_check.interpret_check(device, usage, check)
