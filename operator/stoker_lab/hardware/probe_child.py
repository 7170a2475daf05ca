"""Makes each of Stoker's read-only driver calls, so that two machines' traces can be compared.

Usage: python -m stoker_lab.hardware.probe_child GPU_INDEX|none [SEARCH_PATH...]

It replies with the result of the full CUDA check on the GPU at that index.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from stoker.components.monitoring.counters_file import CounterDefinition, CounterSelection
from stoker.components.monitoring.dcgm_fields import FIELDS
from stoker.core.nvml_results import NvmlFunction, get_value
from stoker.core.sensor_readings import AGENT_METRIC_SENSORS
from stoker.gpu import discovery
from stoker.gpu.cuda import CudaClient
from stoker.gpu.nvml import NvmlClient
from stoker.gpu.sensors import SensorClient
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.gpu.workers import protocol as protocol_worker
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing


async def probe_driver(
    libraries: DriverLibraryDirectory, gpu_index: int | None
) -> dict[str, str] | None:
    environment, timing = libraries.environment, Timing()
    nvml, sensors = (
        NvmlClient(environment, timing, lambda _: None),
        SensorClient(environment, timing),
    )
    selection = CounterSelection(
        tuple(CounterDefinition(field.name, field.metric_type, "", field) for field in FIELDS), {}
    )
    try:
        report = await nvml.query_all()
        await sensors.read_sample(
            list(dict.fromkeys((*AGENT_METRIC_SENSORS, *selection.sensors.values())))
        )
    finally:
        await nvml.close()
        await sensors.close()
    cuda = CudaClient(environment, timing)
    await cuda.discover_gpus()
    if gpu_index is None:
        return None
    check = await cuda.check_device(get_value(report.gpus[gpu_index], NvmlFunction.UUID))
    return {"result": check.result.value, "detail": check.detail}


def main(gpu_index: str, *search_paths: str) -> None:
    reply, host = protocol_worker.create_responder(), HostFilesystem(Path("/"))
    if not (files := discovery.get_loadable_files(discovery.read_hardware(host, search_paths))):
        sys.exit("No driver libraries match the loaded kernel module.")
    with tempfile.TemporaryDirectory() as directory:
        libraries = DriverLibraryDirectory(host, Path(directory))
        libraries.update_symlinks(files.libraries)
        result = asyncio.run(
            probe_driver(libraries, None if gpu_index == "none" else int(gpu_index))
        )
    reply(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
