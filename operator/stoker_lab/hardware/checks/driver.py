"""Checks of the doctor's report, driver discovery, the CDI spec and the GPUs' settings."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.host.filesystem import HostFilesystem
from stoker_lab.errors import LabError
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import CheckSkipped, Outcome

_REQUIRED_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1")
_DRIVER_LIBRARY = re.compile(r"/\S*/lib(?:cuda\.so|nv)[^/\s]*$", re.MULTILINE)
_SETTINGS = (
    "persistence_mode",
    "compute_mode",
    "mig_mode/current_mig",
    "mig_mode/pending_mig",
    "ecc_mode/pending_ecc",
    "*/requested_power_limit",
    "applications_clocks/graphics_clock",
)


def check_doctor(machine: HardwareContext) -> Outcome:
    recording = machine.temp_directory / "hardware.json"
    report = machine.run_doctor("doctor", "--record", recording)
    machine.measurements["doctor"] = json.loads(recording.read_bytes())
    summary = f"{report['verdict']}. {report['summary']}"
    diagnostics = [f"{finding['reason']}: {finding['message']}" for finding in report["findings"]]
    if report["verdict"] == "NotUsable":
        return Outcome(summary, diagnostics + report["nextSteps"] or [summary])
    try:
        expected_gpus = machine.initial_report.gpus
    except LabError as error:
        return Outcome(summary, [str(error)], diagnostics)
    errors, gpus = [], {gpu.get("uuid"): gpu for gpu in report["gpus"]}
    for uuid, expected in expected_gpus.items():
        if not (gpu := gpus.get(uuid)):
            errors.append(f"nvidia-smi lists {uuid}, and the doctor does not")
            continue
        if not gpu["usable"]:
            errors.append(f"{uuid} is not usable: {gpu['reason']}")
        if gpu.get("name") != (name := expected.get_text("product_name")):
            errors.append(f"{uuid} is named {gpu.get('name')!r}, and {name!r} by nvidia-smi")
        for total_mib in expected.get_numbers("fb_memory_usage/total"):
            if abs(gpu.get("memoryMiB", 0) - total_mib) > 1:
                errors.append(f"{uuid} has {gpu.get('memoryMiB')} MiB, not {total_mib:.0f}")
    return Outcome(summary, errors, diagnostics)


def check_discovery(machine: HardwareContext) -> Outcome:
    files = machine.driver
    errors = [
        f"{name} was not found" for name in _REQUIRED_LIBRARIES if name not in files.libraries
    ]
    for version in {gpu.driver_version for gpu in machine.initial_report.gpus.values()}:
        if version != files.version:
            errors.append(f"nvidia-smi gives the version {version}")
    discovered, host = set(files.libraries.values()), HostFilesystem(Path("/"))
    directory = Path(files.libraries["libcuda.so.1"]).parent
    errors += [
        f"{path} is part of the driver, and was not found"
        for path in sorted(directory.glob(f"lib*.so.{files.version}"))
        if host.resolve_symlinks(str(path)) not in discovered
    ]
    machine.measurements["driver_files"] = [
        *discovered,
        *files.programs.values(),
        *files.data.values(),
    ]
    summary = (
        f"Driver {files.version} in {directory}: {len(files.libraries)} libraries, "
        f"{len(files.programs)} programs, {len(files.data)} firmware and loader files."
    )
    return Outcome(summary, errors)


def check_cdi_spec(machine: HardwareContext) -> Outcome:
    """The spec must name only what exists, and everything that a CUDA process really opens."""
    with machine.start_agent("cdi") as agent:
        spec = agent.read_cdi_spec()
    machine.measurements["cdi_spec"] = spec
    common = spec["containerEdits"]
    nodes = {device["name"]: device["containerEdits"]["deviceNodes"] for device in spec["devices"]}
    sources = {mount["hostPath"] for mount in common["mounts"]}
    errors = [f"{uuid} is not in it" for uuid in machine.initial_report.gpus if uuid not in nodes]
    errors += [f"{path} does not exist" for path in sorted(sources) if not Path(path).exists()]
    errors += [
        f"{hook['args']} has no env" for hook in common.get("hooks", ()) if not hook.get("env")
    ]
    for group in (common["deviceNodes"], *nodes.values()):
        errors += _verify_device_numbers(group)
    summary = f"{len(nodes)} device(s) and {len(sources)} files"
    try:
        gpu = machine.select_idle_gpu()
    except CheckSkipped as reason:
        return Outcome(f"{summary}.", errors, [f"Not compared with a CUDA process: {reason}"])
    with machine.start_workload(gpu, "context") as workload:
        workload.read_reply()
        used = _list_driver_files_in_use(workload.process.pid)
    # CUDA opens every GPU that it can, and a pod can open only its own.
    groups = (common["deviceNodes"], *nodes.values())
    provided = sources | {node["path"] for group in groups for node in group}
    errors += [f"CUDA uses {path}, which is not in it" for path in sorted(used - provided)]
    return Outcome(f"{summary}. A CUDA process uses {len(used)} libraries and nodes.", errors)


def check_settings(machine: HardwareContext) -> Outcome:
    final_gpus = machine.query_smi().gpus
    errors = [
        f"{path} of {uuid} changed from {before} to {after}"
        for uuid, gpu in machine.initial_report.gpus.items()
        for path in _SETTINGS
        if (before := gpu.get_text(path)) != (after := final_gpus[uuid].get_text(path))
    ]
    return Outcome("Modes, clocks and power limits, compared with those at the start.", errors)


def _verify_device_numbers(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        if not (path := Path(node["path"])).is_char_device():
            yield f"{path} is not a character device"
        elif "major" in node and path.stat().st_rdev != os.makedev(node["major"], node["minor"]):
            yield f"{path} is not device {node['major']}:{node['minor']}"


def _list_driver_files_in_use(pid: int) -> set[str]:
    paths = set(_DRIVER_LIBRARY.findall(Path(f"/proc/{pid}/maps").read_text()))
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if re.fullmatch(r"/dev/nvidia[\w-]+", target := str(descriptor.readlink())):
                paths.add(target)
    return paths
