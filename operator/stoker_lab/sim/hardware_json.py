"""Parse the output of `stoker doctor --record`. Every invalid input raises ValueError."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stoker.cli.doctor.recording import RecordedCall, Recording
from stoker_lab.sim.machine import MAX_GPUS

MAX_VALUES = 20_000

CallResults = Mapping[str, RecordedCall]


def parse_recording(content: str) -> Recording:
    """Ignore a shell prompt or code fence around the JSON. Pydantic's parser limits the nesting."""
    if content.count(",") > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_VALUES} values")
    json_text = content[max(content.find("{"), 0) : content.rfind("}") + 1 or None]
    try:
        document = TypeAdapter(dict[str, Any]).validate_json(json_text)
    except ValidationError as error:
        raise ValueError(f"it is not a whole JSON object ({error.errors()[0]['msg']})") from None
    expected = Recording(gpus=[])
    if document.get("kind") != expected.kind:
        raise ValueError(f'it does not have "kind": "{expected.kind}"')
    if document.get("version") != expected.version:
        version = json.dumps(document.get("version"))[:20]
        raise ValueError(f"its version is {version}, and this lab reads {expected.version}")
    nvml = document.get("nvml")
    for gpus in (document.get("gpus"), nvml.get("gpus") if isinstance(nvml, dict) else None):
        if isinstance(gpus, list) and len(gpus) > MAX_GPUS:
            raise ValueError(f"it describes {len(gpus)} GPUs, and a machine has at most {MAX_GPUS}")
    recording = Recording.model_validate(document)
    if len({gpu.address for gpu in recording.gpus}) < len(recording.gpus):
        raise ValueError("two GPUs have the same PCI address")
    return recording


def get_call_value[Value](
    results: CallResults, function: str, value_type: type[Value]
) -> Value | None:
    value = results[function].value if function in results else None
    try:
        return None if value is None else TypeAdapter(value_type).validate_python(value)
    except ValidationError:
        raise ValueError(f"{function} cannot have returned {json.dumps(value)[:40]}") from None


def get_fabric_info(results: CallResults) -> dict[str, int | str]:
    """Return the GPU's fabric info, or an empty dict if it is missing or not supported."""
    info = get_call_value(results, "nvmlDeviceGetGpuFabricInfo", dict[str, int | str])
    return info if info and info.get("state") else {}
