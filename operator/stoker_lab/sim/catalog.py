"""Load a machine by its catalog name, or from a recording."""

import re
import tomllib
from pathlib import Path

from stoker_lab.errors import InputError
from stoker_lab.sim.intel.model import IntelDevice, IntelModel
from stoker_lab.sim.machine import (
    MAX_GPUS,
    Driver,
    FrozenModel,
    Gpu,
    GpuModel,
    Machine,
    PciDevice,
    get_numa_node,
    get_shuffled_minor,
)
from stoker_lab.sim.recording import read_recording

_CATALOG_DIRECTORY = Path(__file__).with_name("machines")


class _CatalogEntry(FrozenModel):
    """One file in machines/."""

    product: str
    count: int = 1
    system_memory_kib: int | None = None
    numa_nodes: int = 0
    slots: tuple[str, ...] = ()
    devices: tuple[PciDevice, ...] = ()
    devices_when_full: tuple[PciDevice, ...] = ()
    driver: Driver | None = None
    gpu: GpuModel | None = None
    card: IntelModel | None = None


def list_machine_names() -> list[str]:
    return sorted(path.stem for path in _CATALOG_DIRECTORY.glob("*.toml"))


def load_machine(spec: str) -> Machine:
    """Return the machine for `spec`: a name (`gb10`), a name and count (`h100:8`), or a path."""
    name, colon, count = spec.partition(":")
    if name not in list_machine_names():
        return _load_file(spec)
    text = (_CATALOG_DIRECTORY / f"{name}.toml").read_text()
    entry = _CatalogEntry.model_validate(tomllib.loads(text))
    if colon and not (entry.gpu or entry.card):
        raise InputError(f"machine {spec!r}: {name} has no GPUs to count; write just {name!r}")
    if colon and not (re.fullmatch(r"[0-9]{1,3}", count) and 1 <= int(count) <= MAX_GPUS):
        raise InputError(
            f"machine {spec!r}: the count must be a number from 1 to {MAX_GPUS}, as in {name}:2"
        )
    return _build_machine(entry, int(count or entry.count))


def _load_file(spec: str) -> Machine:
    """Load a recording. A bundle's path may be followed by a colon and a node name."""
    name, colon, node = spec.rpartition(":")
    try:
        if colon and Path(name).is_file() and not Path(spec).exists():
            return read_recording(Path(name), node)
        return read_recording(Path(spec))
    except FileNotFoundError:
        raise InputError(
            f"unknown machine {spec!r}: use one of "
            f"{', '.join(list_machine_names())}, with an optional count (h100:8), "
            "or the path of a file made by `nvidia-smi -q -x > FILE`, `stoker "
            "doctor --record FILE` or `stoker bundle`"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read machine file {spec!r}: {error.strerror}") from None


def _build_machine(entry: _CatalogEntry, count: int) -> Machine:
    model, slots = entry.gpu, entry.slots
    gpus = [
        Gpu(
            **model.model_dump(exclude={"serial"}),
            serial=model.serial and f"{int(model.serial) + index:013}",
            index=index,
            minor=get_shuffled_minor(index, count),
            pci_address=_get_slot_address(slots, index),
            numa_node=get_numa_node(index % len(slots), len(slots), entry.numa_nodes),
        )
        for index in range(count)
        if model
    ]
    cards = [
        IntelDevice(
            **entry.card.model_dump(),
            index=index,
            address=_get_slot_address(slots, index),
            numa_node=get_numa_node(index % len(slots), len(slots), entry.numa_nodes),
        )
        for index in range(count)
        if entry.card
    ]
    extra = entry.devices_when_full if count >= len(slots) else ()
    return Machine(
        product=entry.product,
        system_memory_kib=entry.system_memory_kib,
        driver=entry.driver,
        gpus=tuple(gpus),
        cards=tuple(cards),
        other_devices=entry.devices + extra,
    )


def _get_slot_address(slots: tuple[str, ...], index: int) -> str:
    """GPUs beyond the board's slots are on additional boards, each in the next PCI domain."""
    board, slot = divmod(index, len(slots))
    domain, rest = slots[slot].split(":", 1)
    return f"{int(domain, 16) + board:04x}:{rest}"
