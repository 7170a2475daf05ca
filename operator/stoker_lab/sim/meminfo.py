"""/proc/meminfo of a machine whose GPU allocates from system memory.

A killed process cannot report that its memory is free, so a background process updates the file.
"""

import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from stoker_lab.locks import is_locked
from stoker_lab.sim.background_process import start_background_process
from stoker_lab.sim.driver_files import get_cuda_path
from stoker_lab.sim.node import Node
from stoker_lab.sim.readings import HOST_MEMORY

_POLL_SECONDS = 0.05
_IDLE_FRACTION, _CACHE_FRACTION = 0.05, 0.45
_CREATION_LOCK_OFFSET = 1 << 10  # As in native/context_records.c.


def render_proc_meminfo(node: Node, current: str, cuda_kib: int = 0) -> str:
    """Page cache keeps MemFree well below MemAvailable. The text's length never changes."""
    total = node.machine.system_memory_kib or 0
    overrides_mib = [
        overrides[HOST_MEMORY]
        for overrides in node.gauges.settings.values()
        if HOST_MEMORY in overrides
    ]
    host_kib = max(overrides_mib) * 1024 if overrides_mib else round(total * _IDLE_FRACTION)
    available = total - host_kib - cuda_kib
    free = available - round(total * _CACHE_FRACTION)
    width = max(len(str(total)), 8)
    for name, kib in {"MemTotal": total, "MemFree": free, "MemAvailable": available}.items():
        current = re.sub(rf"(?m)^{name}:.*", f"{name + ':':15} {max(kib, 0):{width}} kB", current)
    return current


def start_updater(state_file: Path, load_node: Callable[[], Node]) -> None:
    """Start the background process, if the machine needs it. `load_node` reads `state_file`."""
    machine = load_node().machine
    if not (machine.system_memory_kib and any(gpu.integrated for gpu in machine.gpus)):
        return
    start_background_process(partial(_update_meminfo, state_file, load_node))


def _update_meminfo(state_file: Path, load_node: Callable[[], Node], parent_pidfd: int) -> None:
    node, contexts, loaded_version, written_kib = load_node(), _ContextRecords(), None, None
    with Path(node.private_directory, "meminfo").open("r+") as file:
        text = file.read()
        while not select.select([parent_pidfd], [], [], _POLL_SECONDS)[0]:
            status = state_file.stat()
            if (version := (status.st_ino, status.st_mtime_ns)) != loaded_version:
                node, loaded_version, written_kib = load_node(), version, None
            if (kib := contexts.get_total_bytes(node) // 1024) != written_kib:
                os.pwrite(file.fileno(), render_proc_meminfo(node, text, kib).encode(), 0)
                written_kib = kib


class _ContextRecords:
    """The CUDA contexts of all processes, found as native/context_records.c does."""

    def __init__(self) -> None:
        self._last_scan_ns = 0
        self._links: list[Path] = []

    def get_total_bytes(self, node: Node) -> int:
        if any(self._has_new_contexts(get_cuda_path(libraries)) for libraries in node.libraries):
            self._last_scan_ns = time.monotonic_ns()
            self._links = list(_list_descriptors())
        sizes = {
            link: size
            for link in self._links
            if (size := _get_context_bytes(link, node)) is not None
        }
        self._links = list(sizes)
        return sum(sizes.values())

    def _has_new_contexts(self, library: str) -> bool:
        with suppress(FileNotFoundError):
            return is_locked(Path(library), _CREATION_LOCK_OFFSET + self._last_scan_ns)
        return False


def _list_descriptors() -> Iterator[Path]:
    for process in Path("/proc").iterdir():
        with suppress(OSError):
            yield from (process / "fd").iterdir() if process.name.isdigit() else ()


def _get_context_bytes(link: Path, node: Node) -> int | None:
    with suppress(OSError):
        if str(link.readlink()).startswith(f"/memfd:claim-{node.token}-"):
            return link.stat().st_size
    return None
