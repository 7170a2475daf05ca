"""Load a machine from nvidia-smi's XML, a `stoker doctor` recording, or a bundle with one.

The format is detected from the content, because users rename files.
"""

import json
from pathlib import Path

from pydantic import ValidationError

from stoker_lab.errors import InputError
from stoker_lab.sim.bundle import NodeRequiredError, read_bundle_recording
from stoker_lab.sim.machine import Machine
from stoker_lab.sim.replay import build_machine_from_recording
from stoker_lab.sim.smi import build_machine_from_smi

MAX_BYTES = 4 * 2**20

_GZIP_MAGIC = b"\x1f\x8b"


def read_recording(path: Path, node: str | None = None) -> Machine:
    command = "nvidia-smi -q -x > FILE"
    try:
        with path.open("rb") as file:
            if file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
                command = "stoker bundle"
                return build_machine_from_recording(
                    _decode_text(read_bundle_recording(file, node, MAX_BYTES + 1))
                )
            if node is not None:
                raise InputError(f"{path} is no bundle, so it has no nodes: leave out :{node}")
            text = _decode_text(file.read(MAX_BYTES + 1))
        if not (text.lstrip().startswith("{") or '"HardwareRecording"' in text):
            return build_machine_from_smi(text)
        command = "stoker doctor --record FILE"
        return build_machine_from_recording(text)
    except NodeRequiredError as error:
        raise InputError(f"{path}: {error}. Choose one, as in {path}:NODE.") from None
    except ValidationError as error:
        problem = _format_first_error(error)
    except ValueError as error:
        problem = str(error)
    raise InputError(f"{path}: {problem}. Make the file with `{command}`.")


def _decode_text(content: bytes) -> str:
    """Detect the encoding: PowerShell's `>` writes UTF-16, and Notepad a byte order mark."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    return content.decode(json.detect_encoding(content), errors="replace")


def _format_first_error(error: ValidationError) -> str:
    first = error.errors()[0]
    field = ascii(".".join(map(str, first["loc"]))[:80])[1:-1]
    if first["type"] == "missing":
        return f"{field} is missing"
    return f"{field} cannot be {str(first['input'])[:40]!r}"
