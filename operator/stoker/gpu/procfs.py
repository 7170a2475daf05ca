"""GPU discovery from /proc/driver/nvidia. Reads take driver locks, so a worker does them."""

import re
from dataclasses import replace

from stoker.core import nvml_results
from stoker.core.hardware import GPUInfo, Inventory
from stoker.gpu import mig
from stoker.gpu.worker_process import WorkerError, WorkerProcess
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing

_GPUS_DIRECTORY = "/proc/driver/nvidia/gpus"


class ProcfsReader:
    def __init__(self, host: HostFilesystem, timing: Timing) -> None:
        self._host = host
        self._timeout_seconds = timing.nvml_call_timeout
        self._worker = WorkerProcess("stoker.gpu.workers.procfs")

    async def discover_gpus(self) -> Inventory:
        gpus = []
        try:
            for address in self._host.list_directory(_GPUS_DIRECTORY):
                if (
                    text := await self._read_file(f"{_GPUS_DIRECTORY}/{address}/information")
                ) is not None:
                    gpus.append(self._detect_mig(parse_information(address, text)))
        finally:
            await self._worker.stop()
        return Inventory(tuple(gpus))

    def _detect_mig(self, gpu: GPUInfo) -> GPUInfo:
        """A GPU with MIG instances must not be advertised whole while NVML is unavailable."""
        is_partitioned = gpu.minor is not None and mig.has_instances(self._host, gpu.minor)
        return replace(gpu, mig_enabled=True) if is_partitioned else gpu

    async def _read_file(self, path: str) -> str | None:
        try:
            if not self._worker.is_running:
                await self._worker.start({})
            text: str | None = await self._worker.send_request(
                str(self._host.resolve_path(path)), self._timeout_seconds
            )
        except WorkerError:
            return None
        return text


def parse_information(address: str, information: str) -> GPUInfo:
    """For a GPU that the driver has not initialized, the UUID is missing or all question marks."""
    rows = dict(re.findall(r"^([^:\n]+):[ \t]*(.*)$", information, re.MULTILINE))
    uuid, name, minor = (rows.get(key, "").strip() for key in ("GPU UUID", "Model", "Device Minor"))
    return GPUInfo(
        address,
        uuid=uuid if nvml_results.is_uuid(uuid) else None,
        minor=int(minor)
        if re.fullmatch("[0-9]{1,3}", minor) and nvml_results.is_valid_minor(int(minor))
        else None,
        name=name if nvml_results.is_valid_name(name) and name != "Unknown" else None,
    )
