"""Publish the machine's current state to the C libraries.

A container gets only device nodes and driver files from the node, so the state is stored in the
library files: keys and values in a read-only region that is rewritten in place. Every bind mount
and mapping of the file sees the change. native/state.c is the reader.
"""

import hashlib
import os
from pathlib import Path

from stoker_lab.errors import InputError
from stoker_lab.sim.health import get_health_values, get_recovery_action
from stoker_lab.sim.machine import NVIDIA_VENDOR, Driver, Gpu
from stoker_lab.sim.mig_state import get_mig_values, render_profile_rows
from stoker_lab.sim.node import Node
from stoker_lab.sim.readings import UTILIZATION_READINGS, SensorOverrides

_MAGIC = b"<simulated machine state>\0"
_HEADER_BYTES = 32
_SLOT_BYTES = 131072
_DIGEST_BYTES = 16
_MIB = 2**20
_DEFAULT_MEMORY_KIB = 8 * 2**20

# The values of nvml.h.
_BRANDS = {
    "Quadro": 1,
    "Tesla": 2,
    "NVS": 3,
    "GRID": 4,
    "GeForce": 5,
    "Titan": 6,
    "Quadro RTX": 12,
    "NVIDIA RTX": 13,
    "NVIDIA": 14,
}
_ARCHITECTURES = {
    "Kepler": 2,
    "Maxwell": 3,
    "Pascal": 4,
    "Volta": 5,
    "Turing": 6,
    "Ampere": 7,
    "Ada Lovelace": 8,
    "Hopper": 9,
    "Blackwell": 10,
    "Rubin": 13,
}
_UNKNOWN_ARCHITECTURE = 0xFFFFFFFF
_ADDRESSING_MODES = {"None": 0, "HMM": 1, "ATS": 2}
_COMPUTE_MODES = {"Default": 0, "Prohibited": 2, "Exclusive_Process": 3}
_FIELD_230_SINCE = 560
_STATIC_FIELDS = {
    *("max_sm_clock_mhz", "max_memory_clock_mhz", "max_video_clock_mhz"),
    *("shutdown_c", "slowdown_c", "max_temperature_c", "max_memory_temperature_c"),
    *("max_pcie_generation", "max_pcie_width"),
    *("vbios", "serial", "inforom_image", "inforom_oem", "inforom_ecc"),
}

Values = dict[str, str | int | None]


def encode_state(node: Node, driver: Driver) -> bytes:
    """Encode the state for the libraries of `driver`, which need not be the loaded driver."""
    cuda_major, cuda_minor = map(int, driver.cuda_version.split("."))
    values: Values = {
        "token": node.token,
        "driver_version": driver.version,
        "nvml_version": f"{cuda_major}.{driver.version}",
        "cuda_version": cuda_major * 1000 + cuda_minor * 10,
        "ptx_version": _get_newest_ptx(cuda_major, cuda_minor),
        "loaded": node.driver is not None,
        "gpu_major": node.gpu_major,
        "uvm_major": node.uvm_major,
        "caps_major": node.caps_major,
        "uvm_loaded": node.has_uvm,
        "stand_in_devices": node.stand_in_devices,
        "count": len(node.machine.gpus) if node.has_initialized_gpus else 0,
        "replay_xids": node.replay_xids,
        "last_xid": node.faults.last_xid,
        "meters_since": node.gauges.since_ms,
        **render_profile_rows(node),
    }
    for gpu in node.machine.gpus:
        values |= {
            f"{gpu.index}.{key}": value for key, value in _get_gpu_values(node, driver, gpu).items()
        }
    for xid in node.faults.xids:
        values[f"{xid.gpu}.xid.{xid.sequence}"] = xid.code
        values[f"{xid.gpu}.xid.{xid.sequence}.gi"] = xid.gpu_instance
        values[f"{xid.gpu}.xid.{xid.sequence}.ci"] = xid.compute_instance
    if node.driver and node.driver.version != driver.version:
        values["fault.version-mismatch"] = True
    for fault, index in node.faults_and_quirks:
        values[("" if index is None else f"{index}.") + f"fault.{fault}"] = True
    entries = "".join(
        f"{key}\0{int(value) if isinstance(value, bool) else value}\0"
        for key, value in values.items()
        if value is not None
    ).encode()
    state = hashlib.sha256(entries).digest()[:_DIGEST_BYTES] + entries + b"\0"
    if len(state) > _SLOT_BYTES:
        raise InputError("the node has more faults than the simulator can hold: clear some first")
    return state


def write_state(library: Path, state: bytes) -> None:
    """Write `state` to the inactive slot, then switch readers to it with a one-byte write."""
    with library.open("r+b") as file:
        content = file.read()
        header = content.index(_MAGIC)
        generation_offset = header + _HEADER_BYTES - 1
        generation = (content[generation_offset] + 1) % 256
        os.pwrite(file.fileno(), state, header + _HEADER_BYTES + generation % 2 * _SLOT_BYTES)
        os.pwrite(file.fileno(), bytes([generation]), generation_offset)


def _get_gpu_values(node: Node, driver: Driver, gpu: Gpu) -> Values:
    domain, bus, device = (int(part, 16) for part in gpu.pci_address[:-2].split(":"))
    memory = _scale_value(gpu.memory_mib, _MIB)
    shared_memory = (node.machine.system_memory_kib or _DEFAULT_MEMORY_KIB) * 1024
    # NVML's NUMA id is that of the GPU's own memory, which only Grace superchips have.
    is_numa_node = gpu.addressing_mode == "ATS" and not gpu.integrated
    has_recovery_action = driver.branch >= _FIELD_230_SINCE
    return {
        "uuid": gpu.uuid,
        "minor": gpu.minor,
        "unbound": gpu.pci_address in node.rebound or None,
        "brand": _BRANDS.get(gpu.brand or "", 0),
        "architecture": _ARCHITECTURES.get(gpu.architecture or "", _UNKNOWN_ARCHITECTURE),
        "capability_major": gpu.compute_capability[0],
        "capability_minor": gpu.compute_capability[1],
        "multiprocessors": gpu.multiprocessors,
        "pci_domain": domain,
        "pci_bus": bus,
        "pci_slot": device,
        "pci_id": gpu.pci_device << 16 | NVIDIA_VENDOR,
        "pci_subsystem": gpu.pci_subsystem,
        "pci_class": gpu.pci_class,
        "memory_numa_node": 2 + 8 * gpu.index if is_numa_node else None,
        "integrated": gpu.integrated,
        "memory": memory,
        "reserved_memory": gpu.reserved_mib * _MIB,
        "cuda_memory": shared_memory if memory is None else memory - gpu.reserved_mib * _MIB,
        "bar1": _scale_value(gpu.bar1_mib, _MIB),
        "addressing_mode": _ADDRESSING_MODES.get(gpu.addressing_mode or ""),
        "compute_mode": _COMPUTE_MODES[node.get_compute_mode(gpu)],
        "persistence": node.persistence_modes.get(gpu.index, gpu.persistence),
        "persistence_disabled": node.persistence_modes.get(gpu.index) is False or None,
        "ecc": gpu.ecc,
        **_get_fabric_values(node, gpu),
        "recovery_action": get_recovery_action(node, gpu) if has_recovery_action else None,
        **get_health_values(node, gpu),
        **gpu.model_dump(include=_STATIC_FIELDS),
        **_get_sensor_values(node.gauges, gpu),
        **get_mig_values(node, gpu),
        **dict.fromkeys(UTILIZATION_READINGS if node.get_mig_state(gpu).enabled else ()),
    }


def _get_fabric_values(node: Node, gpu: Gpu) -> Values:
    if not gpu.fabric:
        return {}
    clique = node.faults.get_clique(gpu.index)
    return {
        "clique": gpu.fabric.clique if clique is None else clique,
        "cluster_uuid": gpu.fabric.cluster_uuid,
        "fabric_spans_nodes": gpu.fabric.spans_nodes,
    }


def _get_sensor_values(sensors: SensorOverrides, gpu: Gpu) -> Values:
    """An accumulated reading is its rate and its total.

    Energy and utilization are derived if unset.
    """
    readings = sensors.get_readings(gpu)
    limit = readings.pop("power_limit_w", None)
    return {
        **readings,
        **{
            name: f"{rate} {sensors.get_total(gpu, name)}"
            for name, rate in sensors.get_rates(gpu).items()
        },
        "power_limit_mw": _scale_value(limit, 1000),
        "energy_is_set": sensors.is_set(gpu, "energy_mj"),
        "gpu_percent_is_set": sensors.is_set(gpu, "gpu_percent"),
    }


def _get_newest_ptx(major: int, minor: int) -> int:
    """Return the PTX version times 10.

    It is CUDA's minus four major versions, with two exceptions.
    """
    if major == 10:
        return 63 + minor
    return (major - 4) * 10 + minor - (major == 12 and minor >= 6)


def _scale_value(value: float | None, factor: int) -> int | None:
    return None if value is None else round(value * factor)
