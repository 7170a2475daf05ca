"""Detection and validation of DCGM counters files, with the parser that the agent uses."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stoker.components.monitoring import counters_file
from stoker.components.monitoring.counters_file import InvalidCountersError

_FIELD_PATTERN = re.compile(r'"?DCGM_\w+"?[ \t]*,')


def is_counters_file(path: Path | None, data: bytes) -> bool:
    """Return whether `path` ends in .csv, or the first line of `data` is a DCGM field."""
    has_csv_suffix = path is not None and path.suffix.lower() == ".csv"
    return has_csv_suffix or _starts_with_field(data.decode("utf-8-sig", "replace"))


def extract_counters_files(document: Any) -> dict[str, Any]:
    """Return the counters files in a ConfigMap, by display name. Other CSV is ignored."""
    if not (isinstance(document, dict) and document.get("kind") == "ConfigMap"):
        return {}
    metadata, data = document.get("metadata"), document.get("data")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return {
        f"{key} in the ConfigMap {name}": text
        for key, text in (data.items() if isinstance(data, dict) else ())
        if _has_counters(str(key), text if isinstance(text, str) else "")
    }


def _has_counters(key: str, text: str) -> bool:
    """Return whether a ConfigMap entry is a counters file.

    A DCGM field name is not sufficient, because alert rules and dashboards contain them too.
    """
    if key.endswith(".csv") or key in counters_file.DEFAULT_KEYS:
        return "dcgm" in key or "DCGM_" in text
    return _starts_with_field(text)


def _starts_with_field(text: str) -> bool:
    lines = map(str.strip, text.splitlines())
    first_line = next((line for line in lines if line and not line.startswith("#")), "")
    return _FIELD_PATTERN.match(first_line) is not None


def check_counters(content: Any) -> Iterator[str]:
    """Yield a warning for each unsupported field. Raises if the agent would reject the file."""
    if isinstance(content, bytes):
        try:
            content = content.decode()
        except UnicodeDecodeError:
            raise InvalidCountersError("it is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(content, str):
        raise InvalidCountersError("it must be text; put the file's lines in a block after |")
    for name, reason in counters_file.parse_counters(content).unsupported.items():
        suggested_name = counters_file.suggest_field_name(name)
        yield (
            f"{name} is not exported: it is "
            f"{reason}{f'; did you mean {suggested_name}?' if suggested_name else ''}"
        )
