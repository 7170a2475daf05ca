"""Build a machine from the output of `nvidia-smi -q -x`, of any driver version."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from stoker_lab.sim import chip_inference
from stoker_lab.sim.machine import MAX_GPUS, Machine, get_numa_node, get_shuffled_minor
from stoker_lab.sim.smi_xml import (
    get_boolean,
    get_hexadecimal,
    get_number,
    get_raw_text,
    get_reading,
    get_text,
    is_value,
    parse_report,
)

_DEFAULT_DRIVER = "580.95.05"  # For trimmed output without a driver version.
_SPARK_MEMORY_KIB = 125_489_508
_DISPLAY_BRANDS = ("GeForce", "Quadro", "RTX", "TITAN", "GB10")
_MEMORY_PATHS = ("fb_memory_usage/total", "memory_usage/total")
_LINK_PATH = "pci/pci_gpu_link_info"
_RECOVERY_ACTIONS = {"Reset": 1, "Reboot": 2, "Drain P2P": 3, "Drain and Reset": 4}
# An error text in one of these elements came from that NVML function.
_FUNCTIONS = {
    "product_name": "nvmlDeviceGetName",
    "uuid": "nvmlDeviceGetUUID",
    "fb_memory_usage/total": "nvmlDeviceGetMemoryInfo",
    "compute_mode": "nvmlDeviceGetComputeMode",
    "mig_mode/current_mig": "nvmlDeviceGetMigMode",
    "ecc_mode/current_ecc": "nvmlDeviceGetEccMode",
    "remapped_rows": "nvmlDeviceGetRemappedRows",
}
_ERRORS = {"Insufficient Permissions": "denied", "Unknown Error": "error"}
_SENSORS = {
    "sm_clock_mhz": "clocks/sm_clock",
    "memory_clock_mhz": "clocks/mem_clock",
    "video_clock_mhz": "clocks/video_clock",
    "max_sm_clock_mhz": "max_clocks/sm_clock",
    "max_memory_clock_mhz": "max_clocks/mem_clock",
    "max_video_clock_mhz": "max_clocks/video_clock",
    "memory_temperature_c": "temperature/memory_temp",
    "max_memory_temperature_c": "temperature/gpu_temp_max_mem_threshold",
    "max_pcie_generation": f"{_LINK_PATH}/pcie_gen/max_link_gen",
    "max_pcie_width": f"{_LINK_PATH}/link_widths/max_link_width",
    "pcie_replays": "pci/replay_counter",
}
_THRESHOLDS = {
    "shutdown_c": "gpu_temp_max",
    "slowdown_c": "gpu_temp_slow",
    "max_temperature_c": "gpu_temp_max_gpu",
}
_LABELS = {
    "inforom_image": "inforom_version/img_version",
    "inforom_oem": "inforom_version/oem_object",
    "inforom_ecc": "inforom_version/ecc_object",
}


def build_machine_from_smi(content: str) -> Machine:
    root = parse_report(content)
    elements = root.findall("gpu")
    if not 1 <= len(elements) <= MAX_GPUS:
        raise ValueError(f"it describes {len(elements)} GPUs, and a machine has 1 to {MAX_GPUS}")
    version = get_text(root, "kmd_version", "driver_version") or _DEFAULT_DRIVER
    gpus = [
        _parse_gpu(element, index, len(elements), version) | _parse_health(element)
        for index, element in enumerate(elements)
    ]
    if len({gpu["pci_address"] for gpu in gpus}) < len(gpus):
        raise ValueError("two <gpu> elements have the same PCI address")
    for gpu, minor in zip(gpus, _parse_minors(elements), strict=True):
        gpu["minor"] = minor
    return Machine.model_validate(
        {
            "product": "Recorded machine",
            "system_memory_kib": _SPARK_MEMORY_KIB if gpus[0]["integrated"] else None,
            "driver": chip_inference.infer_driver(
                [gpu["compute_capability"] for gpu in gpus],
                version,
                get_text(root, "cuda_umd_version", "cuda_version"),
                has_gsp=any(get_text(element, "gsp_firmware_version") for element in elements),
            ),
            "gpus": gpus,
            "faults": [
                (fault, index)
                for index, element in enumerate(elements)
                for fault in _parse_faults(element)
            ],
        }
    )


def _parse_minors(elements: list[Element]) -> list[int]:
    """Return the recorded minors, or shuffled ones if they are missing or equal the indexes."""
    indexes = list(range(len(elements)))
    recorded = [
        int(m) for element in elements if (m := get_number(element, "minor_number")) is not None
    ]
    if len(set(recorded)) == len(elements) and recorded != indexes:
        return recorded
    return [get_shuffled_minor(index, len(elements)) for index in indexes]


def _parse_gpu(element: Element, index: int, count: int, driver_version: str) -> dict[str, Any]:
    if not get_raw_text(element, "product_name"):
        raise ValueError(f"GPU {index} has no <product_name>")
    name = get_text(element, "product_name") or "NVIDIA Graphics Device"
    architecture, capability = chip_inference.identify_chip(
        name, get_text(element, "product_architecture"), driver_version
    )
    memory = get_number(element, *_MEMORY_PATHS)
    subclass = get_text(element, "pci/pci_sub_class")
    is_display = subclass == "0" if subclass else any(brand in name for brand in _DISPLAY_BRANDS)
    addressing, mode = (
        get_text(element, "addressing_mode"),
        get_text(element, "compute_mode") or "Default",
    )
    power = ("gpu_power_readings", "power_readings")
    return {
        "index": index,
        "pci_address": _parse_pci_address(element, index),
        "numa_node": get_numa_node(index, count, 2 if count >= 4 else 0),
        "name": name,
        "brand": get_text(element, "product_brand"),
        "architecture": architecture,
        "compute_capability": capability,
        "pci_device": get_hexadecimal(element, "pci/pci_device_id") >> 16,
        "pci_subsystem": get_hexadecimal(element, "pci/pci_sub_system_id"),
        "pci_class": 0x0300 if is_display else 0x0302,
        "pcie_generation": get_reading(element, f"{_LINK_PATH}/pcie_gen/current_link_gen"),
        "pcie_width": get_reading(element, f"{_LINK_PATH}/link_widths/current_link_width"),
        "vbios": get_text(element, "vbios_version"),
        "integrated": memory is None and "GB10" in name.split(),
        "memory_mib": memory,
        "reserved_mib": min(get_reading(element, "fb_memory_usage/reserved") or 0, memory or 0),
        "bar1_mib": get_reading(element, "bar1_memory_usage/total"),
        "addressing_mode": addressing if addressing in ("None", "HMM", "ATS") else None,
        # NVML has since dropped the mode that was exclusive to one thread.
        "compute_mode": mode.replace("Exclusive_Thread", "Exclusive_Process"),
        "persistence": get_boolean(element, "persistence_mode") or False,
        "mig": get_boolean(element, "mig_mode/current_mig"),
        "fabric": _parse_fabric(element),
        "fan_percent": get_reading(element, "fan_speed"),
        "temperature_c": get_reading(element, "temperature/gpu_temp"),
        "power_draw_w": get_reading(
            element,
            *(f"{p}/{draw}" for p in power for draw in ("power_draw", "instant_power_draw")),
        ),
        "power_limit_w": get_reading(element, f"{power[0]}/current_power_limit", "*/power_limit"),
        **_parse_sensors(element),
        **_parse_thresholds(element),
    }


def _parse_sensors(element: Element) -> dict[str, Any]:
    state = re.fullmatch(r"P([0-9]|1[0-5])", get_raw_text(element, "performance_state"))
    labels = {key: get_text(element, path) or "" for key, path in _LABELS.items()}
    return {
        "performance_state": state and int(state[1]),
        **{key: get_reading(element, path) for key, path in _SENSORS.items()},
        **{key: label for key, label in labels.items() if re.fullmatch(r"[!-~]{1,15}", label)},
    }


def _parse_thresholds(element: Element) -> dict[str, float | None]:
    """From Ada on, nvidia-smi prints thresholds as margins to a limit, with the GPU's margin."""
    current, margin = (
        get_reading(element, f"temperature/gpu_temp{suffix}") for suffix in ("", "_tlimit")
    )
    thresholds = {}
    for key, tag in _THRESHOLDS.items():
        thresholds[key] = get_reading(element, f"temperature/{tag}_threshold")
        offset = re.fullmatch(
            r"-?([0-9]{1,2}) C", get_raw_text(element, f"*/{tag}_tlimit_threshold")
        )
        if offset and current is not None and margin is not None:
            thresholds[key] = current + margin + int(offset[1])
    return thresholds


def _parse_health(element: Element) -> dict[str, Any]:
    volatile = element.findall("ecc_errors/volatile/*")
    uncorrected = [
        get_reading(counter, ".") for counter in volatile if "uncorrectable" in counter.tag
    ]
    uncorrected.append(get_reading(element, "ecc_errors/volatile/double_bit/total"))
    rows = {
        "correctable": get_reading(element, "remapped_rows/remapped_row_corr"),
        "uncorrectable": get_reading(element, "remapped_rows/remapped_row_unc"),
        "pending": get_boolean(element, "remapped_rows/remapped_row_pending"),
        "failed": get_boolean(element, "remapped_rows/remapped_row_failure"),
    }
    return {
        "ecc": get_boolean(element, "ecc_mode/current_ecc"),
        "uncorrected_ecc_errors": sum(filter(None, uncorrected)),
        "remapped_rows": {key: value for key, value in rows.items() if value is not None} or None,
        "recovery_action": _RECOVERY_ACTIONS.get(get_raw_text(element, "gpu_recovery_action"), 0),
        "quirks": [
            f"{kind}={function}"
            for path, function in _FUNCTIONS.items()
            if (kind := _ERRORS.get(get_raw_text(element, path)))
        ],
    }


def _parse_faults(element: Element) -> Iterator[str]:
    if any("GPU is lost" in value for value in element.itertext()):
        yield "gpu-lost"
    state, status = get_text(element, "fabric/state"), get_text(element, "fabric/status")
    if state and (state != "Completed" or status not in ("Success", None)):
        yield "fabric-down"


def _parse_pci_address(element: Element, index: int) -> str:
    """Return the GPU's address, or a generated one if it was trimmed or redacted."""
    candidates = (element.get("id", ""), get_raw_text(element, "pci/pci_bus_id"))
    address = next(filter(is_value, candidates), f"0:{index + 1:x}:0")
    match = re.fullmatch(r"([0-9a-f]{1,8}):([0-9a-f]{1,2}):([0-9a-f]{1,2})(\.\d)?", address.lower())
    if not match:
        raise ValueError(f'GPU {index} has no PCI address, as in <gpu id="00000000:01:00.0">')
    domain, bus, slot = (int(part, 16) for part in match.groups()[:3])
    return f"{domain:04x}:{bus:02x}:{slot:02x}{match[4] or '.0'}"


def _parse_fabric(element: Element) -> dict[str, Any] | None:
    if not get_text(element, "fabric/state"):
        return None
    cluster = get_text(element, "fabric/clusterUuid") or "0" * 32
    return {
        "clique": get_reading(element, "fabric/cliqueId") or 0,
        "cluster_uuid": cluster.replace("-", "").lower(),
    }
