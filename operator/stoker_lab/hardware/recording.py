"""The output file of a hardware test, with the machine's identifiers replaced."""

import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from xml.etree.ElementTree import Element, tostring

from stoker import __version__
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import CheckResult
from stoker_lab.hardware.smi import SmiReport
from stoker_lab.sim import smi_xml

_IDENTIFIER_TAG = re.compile(r".*(serial|guid).*|pdi")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOME_DIRECTORY = re.compile(r"/home/(?!kubernetes/)[^/\s\"]+")
_SHORTEST_IDENTIFIER = 6  # Shorter values are placeholders, and occur in unrelated text.


def build_recording(
    machine: HardwareContext, report: SmiReport | None, results: Sequence[CheckResult]
) -> str:
    """Return the recording as JSON. `report` is None if nvidia-smi could not be read."""
    recording = {
        "kind": "HardwareTest",
        "version": 1,
        "stoker": __version__,
        "kernel": platform.release(),
        "architecture": platform.machine(),
        "simulated": report and report.is_simulated,
        "checks": [asdict(result) for result in results],
        "measurements": machine.measurements,
        "nvidiaSmi": report and tostring(report.root, encoding="unicode"),
        "calls": {name: trace.read_calls() for name, trace in machine.traces.items()},
    }
    return replace_identifiers(json.dumps(recording), report.root if report else None) + "\n"


def replace_identifiers(text: str, smi_root: Element | None) -> str:
    """Replace every UUID, home directory and nvidia-smi's serial numbers, each consistently."""
    elements = smi_root.iter() if smi_root is not None else ()
    values = (
        smi_xml.get_text(element, ".")
        for element in elements
        if _IDENTIFIER_TAG.fullmatch(element.tag)
    )
    serials = dict.fromkeys(
        value for value in values if value and len(value) >= _SHORTEST_IDENTIFIER
    )
    for number, serial in enumerate(serials, start=1):
        text = re.sub(rf"(?<![\w.]){re.escape(serial)}(?![\w.])", f"serial-{number}", text)
    numbers, replacements = count(1), {"00000000-0000-0000-0000-000000000000": 0}

    def replace_uuid(match: re.Match[str]) -> str:
        if (uuid := match[0].lower()) not in replacements:
            replacements[uuid] = next(numbers)
        return f"00000000-0000-0000-0000-{replacements[uuid]:012}"

    return _HOME_DIRECTORY.sub("/home/user", _UUID.sub(replace_uuid, text))
