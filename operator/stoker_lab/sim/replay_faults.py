"""The faults and quirks that make a simulated machine fail as the recorded one did."""

from collections.abc import Iterator, Sequence

from stoker.cli.doctor.recording import RecordedDriver, RecordedGPU, RecordedNvml
from stoker_lab.sim.hardware_json import CallResults, get_fabric_info

_QUIRKS = {
    "NotSupported": "unsupported",
    "MissingSymbol": "missing",
    "NoPermission": "denied",
    "Nonsense": "nonsense",
    "Error": "error",
    "Hang": "hang",
    "Crash": "crash",
}
# From nvml.h. These two errors are faults of their own.
_GPU_IS_LOST, _VERSION_MISMATCH = 15, 18
_FABRIC_COMPLETED = 3


def derive_faults(
    driver: RecordedDriver,
    nvml: RecordedNvml,
    bound_gpus: Sequence[tuple[RecordedGPU, CallResults]],
) -> list[tuple[str, int | None]]:
    """Return each fault with its GPU's index.

    If CUDA did not start, common faults are node-wide.
    """
    per_gpu = [list(_derive_gpu_faults(*pair)) for pair in bound_gpus]
    common = [fault for fault in per_gpu[0] if all(fault in faults for faults in per_gpu)]
    node_faults = [*_derive_node_faults(driver, nvml), *(() if driver.cuda_version else common)]
    indexed = [(fault, index) for index, faults in enumerate(per_gpu) for fault in faults]
    return [
        *((fault, None) for fault in node_faults),
        *(f for f in indexed if f[0] not in node_faults),
    ]


def _derive_gpu_faults(gpu: RecordedGPU, results: CallResults) -> Iterator[str]:
    if gpu.fallen_off or any(result.code == _GPU_IS_LOST for result in results.values()):
        yield "gpu-lost"
        return
    info = get_fabric_info(results)
    is_fabric_down = info and (info["state"] != _FABRIC_COMPLETED or info.get("status"))
    if is_fabric_down or gpu.check == "fabric-down":
        yield "fabric-down"
    if gpu.check == "busy":
        yield "cuda-busy"
    if failure := gpu.check_failure:
        kinds = {"hangs": "cuda-hang", "wrong answer": "cuda-wrong-answer"}
        yield next((kinds[phrase] for phrase in kinds if phrase in failure), "cuda-broken")
    if gpu.procfs is None:
        yield "procfs-hang"
    elif not gpu.procfs.has_uuid:
        yield "procfs-no-uuid"


def _derive_node_faults(driver: RecordedDriver, nvml: RecordedNvml) -> Iterator[str]:
    codes = {result.code for result in nvml.system.values()}
    if driver.libraries is None:
        yield from ("nvml-missing", "cuda-broken")
    elif driver.libraries != driver.module or _VERSION_MISMATCH in codes:
        yield "version-mismatch"
    if not nvml.installed:
        yield "nvml-missing"
    if not driver.uvm_loaded:
        yield "no-uvm"
    if "/dev/nvidiactl" not in driver.device_nodes:
        yield "no-device-nodes"


def derive_quirks(results: CallResults) -> list[str]:
    return [
        f"{_QUIRKS[result.outcome]}={function}"
        for function, result in results.items()
        if result.outcome in _QUIRKS and result.code not in (_GPU_IS_LOST, _VERSION_MISMATCH)
    ]
