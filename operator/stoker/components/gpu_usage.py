"""Queries which pods and processes use a GPU right now, without caching."""

import asyncio

from stoker.core.cuda_check import GPUUsage
from stoker.core.hardware import GPUInfo
from stoker.gpu import processes as gpu_processes
from stoker.gpu import reset
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.pod_resources import PodResourcesClient


async def get_gpu_usage(
    host: HostFilesystem, gpu: GPUInfo, pod_resources: PodResourcesClient
) -> GPUUsage:
    pods_by_gpu = await pod_resources.list_pods_by_gpu()
    processes = await asyncio.to_thread(
        gpu_processes.list_other_processes, host, gpu.device_node or ""
    )
    return GPUUsage(processes, None if pods_by_gpu is None else pods_by_gpu.get(gpu.uuid or "", []))


async def list_compute_processes(host: HostFilesystem, gpu: GPUInfo) -> list[str]:
    processes = await asyncio.to_thread(
        gpu_processes.list_other_processes, host, gpu.device_node or ""
    )
    return [str(process) for process in reset.filter_reset_blockers(processes) if process.computing]
