"""Collects traces of NVML and CUDA calls, and compares two of them."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_TRACING_DIRECTORY = Path(__file__).with_name("tracing")


class Call(NamedTuple):
    function: str
    arguments: list[int]
    """The small integers among them, such as a clock type. For a batch, one item's id."""
    code: int | None
    """None if the library has no such symbol."""
    microseconds: int


@dataclass(frozen=True)
class Trace:
    path: Path

    @property
    def environment(self) -> dict[str, str]:
        """Python processes that have these variables, and their children, are traced."""
        import_path = filter(None, (str(_TRACING_DIRECTORY), os.environ.get("PYTHONPATH")))
        return {"STOKER_LAB_TRACE": str(self.path), "PYTHONPATH": os.pathsep.join(import_path)}

    def read_calls(self) -> list[Call]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [Call(*json.loads(line)) for line in lines]


def list_differences(actual: Iterable[Call], simulated: Iterable[Call]) -> list[str]:
    """Describe each call whose set of return codes differs between the two traces."""
    actual_codes, simulated_codes = _group_codes(actual), _group_codes(simulated)
    return [
        f"{signature}: {_format_codes(actual_codes[signature])} here, "
        f"{_format_codes(simulated_codes[signature])} in the simulator"
        for signature in sorted(actual_codes | simulated_codes)
        if actual_codes[signature] != simulated_codes[signature]
    ]


def _group_codes(calls: Iterable[Call]) -> defaultdict[str, set[int | None]]:
    codes = defaultdict(set)
    for call in calls:
        codes[f"{call.function}({', '.join(map(str, call.arguments))})"].add(call.code)
    return codes


def _format_codes(codes: set[int | None]) -> str:
    names = sorted("no such symbol" if code is None else f"code {code}" for code in codes)
    return " and ".join(names) or "not called"
