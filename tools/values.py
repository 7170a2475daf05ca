"""Render the reference of the chart's values from the comments in values.yaml."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

_VALUES_PATH = Path(__file__).resolve().parents[1] / "deploy/helm/stoker/values.yaml"
_KUBERNETES_TYPED_KEYS = ("resources", "nodeSelector")
"""Keys whose values are Kubernetes types, documented as one row."""


def render_page() -> str:
    text = _VALUES_PATH.read_text()
    rows = "\n".join(_iter_rows(yaml.compose(text), yaml.safe_load(text), text.splitlines(), ""))
    return f"""# Chart values

The [chart](chart.md) accepts these values, and its schema rejects all others.

| Value | Default | Meaning |
|---|---|---|
{rows}
"""


def _iter_rows(node: Any, values: Any, lines: Sequence[str], prefix: str) -> Iterator[str]:
    for key, child in node.value:
        name, value = prefix + key.value, values[key.value]
        if (
            isinstance(value, dict)
            and not child.flow_style
            and key.value not in _KUBERNETES_TYPED_KEYS
        ):
            yield from _iter_rows(child, value, lines, f"{name}.")
            continue
        above = (line.strip() for line in reversed(lines[: key.start_mark.line]))
        if not (comment := [*takewhile(lambda line: line.startswith("#"), above)]):
            raise SystemExit(f"{_VALUES_PATH.name}: {name} needs a comment above it")
        meaning = " ".join(line.removeprefix("# ") for line in reversed(comment))
        yield f"| `{name}` | `{json.dumps(value)}` | {meaning} |"
