"""The options of `stoker top`. Keep its imports minimal: every command loads this module."""

from dataclasses import dataclass

from stoker.cli.common.errors import InputError

MAX_NODES = 50
SORT_FIELDS = {
    "util": "utilization_percent",
    "memory": "memory_used_bytes",
    "idle": "idle_seconds",
    "temp": "temperature_celsius",
    "power": "power_watts",
}
"""The row field for each value of --sort."""
SORT_KEYS = ("name", *SORT_FIELDS)


@dataclass(frozen=True)
class NodeFilter:
    """A node is scraped if it matches every filter that is set."""

    nodes: tuple[str, ...] = ()
    selector: str | None = None
    namespace: str | None = None
    max_nodes: int = MAX_NODES


@dataclass(frozen=True)
class DisplayOptions:
    by_pod: bool = False
    sort: str = "name"
    output: str = "text"

    def __post_init__(self) -> None:
        if self.by_pod and self.sort in ("temp", "power"):
            raise InputError(f"a pod has no {self.sort}. Sort pods by name, util, memory or idle.")
