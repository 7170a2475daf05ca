"""Identifies GPUs from NVML, with procfs and CUDA as fallbacks."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

from stoker.core.hardware import DiscoverySource, GPUInfo, HardwareSnapshot, Inventory
from stoker.core.nvml_results import NvmlFunction, NvmlReport, NvmlResults, get_value

_MERGED_FIELDS = tuple(
    field.name for field in fields(GPUInfo) if field.name not in ("address", "sources")
)
_REQUIRED_FIELDS = ("uuid", "minor", "name", "memory_mib", "compute_capability")
_FABRIC_UNSUPPORTED, _FABRIC_COMPLETED = 0, 3  # From nvml.h.


def update_inventory(inventory: Inventory, hardware: HardwareSnapshot) -> Inventory:
    """Merge `hardware` into `inventory`, so that an unresponsive GPU keeps its UUID and labels."""
    gpus = {
        gpu.address: gpu for gpu in inventory.gpus if gpu.address not in hardware.reserved_addresses
    }
    bus_addresses = {gpu.address for gpu in hardware.pci}
    cuda_version = inventory.cuda_version
    for source, fallback in hardware.fallback_inventories.items():
        cuda_version = cuda_version or fallback.cuda_version
        for gpu in fallback.gpus:
            if gpu.address in bus_addresses:
                gpus[gpu.address] = _merge_info(gpus.get(gpu.address), gpu, source)
    for address, results in get_results_by_address(hardware, gpus.values()).items():
        gpus[address] = _merge_info(
            gpus.get(address), _parse_nvml_results(address, results), DiscoverySource.NVML
        )
    if number := get_value((hardware.nvml or NvmlReport()).system, NvmlFunction.CUDA_VERSION):
        cuda_version = split_cuda_version(number)
    present_uuids = {gpu.uuid for gpu in gpus.values() if gpu.address in bus_addresses}
    # A GPU that is missing from its old address may have appeared at another.
    kept = (
        gpu
        for address, gpu in sorted(gpus.items())
        if address in bus_addresses or gpu.uuid not in present_uuids
    )
    return Inventory(tuple(kept), cuda_version)


def get_results_by_address(
    hardware: HardwareSnapshot, gpus: Iterable[GPUInfo]
) -> dict[str, NvmlResults]:
    """Return NVML's results by PCI address. A GPU with no valid address is matched by its UUID."""
    addresses: Mapping[str | None, str] = {gpu.uuid: gpu.address for gpu in gpus if gpu.uuid}
    bus_addresses = {gpu.address for gpu in hardware.pci}
    by_address = {}
    for results in (hardware.nvml or NvmlReport()).gpus:
        address = get_value(results, NvmlFunction.ADDRESS)
        if address not in bus_addresses:
            address = addresses.get(get_value(results, NvmlFunction.UUID))
        if address:
            by_address[address] = results
    return by_address


def needs_fallback_discovery(inventory: Inventory, hardware: HardwareSnapshot) -> bool:
    """Return whether `inventory` lacks data that procfs or CUDA might supply."""
    complete = {
        gpu.address
        for gpu in inventory.gpus
        if all(getattr(gpu, name) is not None for name in _REQUIRED_FIELDS)
    }
    nvidia_addresses = {gpu.address for gpu in hardware.pci if not gpu.has_other_driver}
    is_incomplete = inventory.cuda_version is None or not nvidia_addresses <= complete
    return is_incomplete and hardware.module_version is not None and bool(nvidia_addresses)


def split_cuda_version(number: int) -> tuple[int, int]:
    return number // 1000, number % 1000 // 10


def _merge_info(old: GPUInfo | None, new: GPUInfo, source: DiscoverySource) -> GPUInfo:
    """NVML's values replace those in `old`. Other sources only fill missing fields."""
    old = old or GPUInfo(new.address)
    updates = {
        name: value
        for name in _MERGED_FIELDS
        if (value := getattr(new, name)) is not None
        and (source is DiscoverySource.NVML or getattr(old, name) is None)
    }
    sources = {**old.sources, **dict.fromkeys(updates, source)}
    fallback_sources = {
        name: origin for name, origin in sources.items() if origin is not DiscoverySource.NVML
    }
    return replace(old, **updates, sources=fallback_sources)


def _parse_nvml_results(address: str, results: NvmlResults) -> GPUInfo:
    capability, mig = (
        get_value(results, NvmlFunction.CAPABILITY),
        get_value(results, NvmlFunction.MIG),
    )
    fabric, ready, clique = get_value(results, NvmlFunction.FABRIC), None, None
    if fabric and fabric["state"] != _FABRIC_UNSUPPORTED:
        ready = fabric["state"] == _FABRIC_COMPLETED and fabric["status"] == 0
        if ready and fabric["cluster"].strip("0-"):
            clique = f"{fabric['cluster']}.{fabric['clique']}"
    return GPUInfo(
        address,
        uuid=get_value(results, NvmlFunction.UUID),
        minor=get_value(results, NvmlFunction.MINOR),
        name=get_value(results, NvmlFunction.NAME),
        memory_mib=get_value(results, NvmlFunction.MEMORY),
        compute_capability=(capability[0], capability[1]) if capability else None,
        mig_enabled=None if mig is None else bool(mig),
        fabric_ready=ready,
        clique=clique,
        compute_mode=get_value(results, NvmlFunction.COMPUTE_MODE),
    )
