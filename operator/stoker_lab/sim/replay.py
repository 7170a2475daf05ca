"""Build a machine that reproduces a recording from `stoker doctor --record`."""

from typing import Any

from stoker.cli.doctor.recording import (
    RecordedDiscovery,
    RecordedDriver,
    RecordedGPU,
    RecordedNvml,
    Recording,
)
from stoker_lab.sim import chip_inference
from stoker_lab.sim.hardware_json import (
    CallResults,
    get_call_value,
    get_fabric_info,
    parse_recording,
)
from stoker_lab.sim.machine import MAX_GPUS, NO_NUMA_NODE, NVIDIA_VENDOR, Machine
from stoker_lab.sim.replay_faults import derive_faults, derive_quirks

_COMPUTE_MODES = {2: "Prohibited", 3: "Exclusive_Process"}
_NVSWITCH = {"vendor": NVIDIA_VENDOR, "device": 0x1AF1, "pci_class": 0x0680}
_NOT_DISCOVERED = RecordedDiscovery(has_uuid=False)


def build_machine_from_recording(content: str) -> Machine:
    recording = parse_recording(content)
    nvml, driver = recording.nvml or RecordedNvml(), recording.driver
    bound_gpus = _list_bound_gpus(recording, nvml) if driver else []
    version = driver.module if driver else ""
    gpus = [
        _convert_gpu(gpu, results, index, version)
        for index, (gpu, results) in enumerate(bound_gpus)
    ]
    _assign_missing_minors(gpus)
    faults = derive_faults(driver, nvml, bound_gpus) if driver and bound_gpus else []
    addresses = {gpu["pci_address"] for gpu in gpus}
    others = [_convert_other_device(gpu) for gpu in recording.gpus if gpu.address not in addresses]
    if any(fault == "fabric-down" for fault, _ in faults):  # Only NVSwitches can have caused it.
        others.append({"address": "ffff:00:00.0", **_NVSWITCH})
    # NVML fails to start without device nodes, and must start once that fault is cleared.
    system_quirks = [] if ("no-device-nodes", None) in faults else derive_quirks(nvml.system)
    missing = (
        quirk for calls in nvml.gpus for quirk in derive_quirks(calls) if "missing=" in quirk
    )
    return Machine.model_validate(
        {
            "product": ascii(recording.machine or "Recorded machine")[1:-1][:95],
            "system_memory_kib": (recording.system_memory_mib or 0) * 1024 or None,
            "driver": _convert_driver(driver, nvml) if driver else None,
            "gpus": gpus,
            "other_devices": others,
            "quirks": list(dict.fromkeys((*system_quirks, *missing))),
            "faults": faults,
        }
    )


def _list_bound_gpus(
    recording: Recording, nvml: RecordedNvml
) -> list[tuple[RecordedGPU, CallResults]]:
    """Return the GPUs bound to NVIDIA's driver, in NVML's order, with their NVML results."""
    nvidia_gpus = [
        gpu for gpu in recording.gpus if gpu.driver == "nvidia" or gpu.nvml_index is not None
    ]
    if get_call_value(nvml.system, "nvmlDeviceGetCount", int) is None:
        return [(gpu, {}) for gpu in nvidia_gpus]
    gpus_by_index = {gpu.nvml_index: gpu for gpu in nvidia_gpus}
    # NVML does not identify the GPU of a failed handle, but it enumerates in bus order.
    unindexed = (gpu for gpu in nvidia_gpus if gpu.nvml_index is None)
    pairs = [
        (gpu, results)
        for index, results in enumerate(nvml.gpus)
        if (gpu := gpus_by_index.get(index) or next(unindexed, None))
    ]
    return pairs + [(gpu, {}) for gpu in unindexed if gpu.fallen_off or gpu.cuda]


def _convert_driver(driver: RecordedDriver, nvml: RecordedNvml) -> dict[str, object]:
    number = get_call_value(nvml.system, "nvmlSystemGetCudaDriverVersion", int)
    cuda = (number // 1000, number % 1000 // 10) if number else driver.cuda_version
    version = driver.libraries or driver.module
    return {
        "version": version,
        "cuda_version": f"{cuda[0]}.{cuda[1]}"
        if cuda
        else chip_inference.get_cuda_version(version),
        "open_modules": bool(driver.open_modules),
        "stale_module": driver.module if driver.module != version else None,
    }


def _convert_gpu(
    gpu: RecordedGPU, results: CallResults, index: int, driver_version: str
) -> dict[str, Any]:
    """Where an NVML call failed, the GPU gets the value from CUDA or procfs, and a quirk."""
    cuda, procfs = gpu.cuda or _NOT_DISCOVERED, gpu.procfs or _NOT_DISCOVERED
    name = (
        get_call_value(results, "nvmlDeviceGetName", str) or cuda.name or procfs.name or "Unknown"
    )
    architecture, inferred = chip_inference.identify_chip(name, None, driver_version)
    capability = get_call_value(results, "nvmlDeviceGetCudaComputeCapability", tuple[int, int])
    memory = get_call_value(results, "nvmlDeviceGetMemoryInfo", int)
    minor = get_call_value(results, "nvmlDeviceGetMinorNumber", int)
    errors = get_call_value(results, "nvmlDeviceGetTotalEccErrors", int)
    links = get_call_value(results, "nvmlDeviceGetNvLinkState", list[int]) or []
    return {
        "index": index,
        "minor": procfs.minor if minor is None else minor,
        "pci_address": gpu.address,
        "pci_device": gpu.device_id,
        "pci_class": gpu.pci_class,
        "numa_node": NO_NUMA_NODE if gpu.numa_node is None else gpu.numa_node,
        "name": name[:95],
        "architecture": architecture,
        "compute_capability": capability or cuda.compute_capability or inferred,
        "integrated": bool(cuda.integrated),
        "memory_mib": memory or (None if cuda.integrated else cuda.memory_mib),
        "reserved_mib": max(memory - cuda.memory_mib, 0) if memory and cuda.memory_mib else 0,
        "mig": get_call_value(results, "nvmlDeviceGetMigMode", bool),
        "compute_mode": _COMPUTE_MODES.get(
            get_call_value(results, "nvmlDeviceGetComputeMode", int) or 0, "Default"
        ),
        "fabric": _convert_fabric(results),
        "ecc": None if errors is None else True,
        "uncorrected_ecc_errors": errors or 0,
        "remapped_rows": get_call_value(results, "nvmlDeviceGetRemappedRows", dict[str, int]),
        "nvlinks_up": len(links) - links.count(0),
        "nvlinks_down": links.count(0),
        "recovery_action": get_call_value(results, "nvmlDeviceGetFieldValues", int) or 0,
        "quirks": [quirk for quirk in derive_quirks(results) if "missing=" not in quirk],
    }


def _assign_missing_minors(gpus: list[dict[str, Any]]) -> None:
    used = [gpu["minor"] for gpu in gpus if gpu["minor"] is not None]
    if len(set(used)) < len(used):
        raise ValueError("two GPUs have the same device minor")
    free = (minor for minor in range(MAX_GPUS) if minor not in used)
    for gpu in gpus:
        if gpu["minor"] is None:
            gpu["minor"] = next(free)


def _convert_fabric(results: CallResults) -> dict[str, object] | None:
    if not (info := get_fabric_info(results)):
        return None
    return {"clique": info.get("clique"), "cluster_uuid": str(info.get("cluster")).replace("-", "")}


def _convert_other_device(gpu: RecordedGPU) -> dict[str, object]:
    return {
        "address": gpu.address,
        "vendor": NVIDIA_VENDOR,
        "device": gpu.device_id,
        "pci_class": gpu.pci_class,
        "numa_node": NO_NUMA_NODE if gpu.numa_node is None else gpu.numa_node,
        "driver": gpu.driver,
    }
