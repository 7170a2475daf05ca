"""Bind and unbind PCI drivers through `unbind`, `driver_override` and `drivers_probe`.

`unbind` and `drivers_probe` are FIFOs that a background process reads. A write therefore returns
before it takes effect and never fails, whereas a real one blocks and can fail.
"""

import os
import re
import select
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from stoker_lab.sim import kernel_log, pci
from stoker_lab.sim.background_process import start_background_process
from stoker_lab.sim.device_locks import is_gpu_open
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.machine import Gpu, PciDevice
from stoker_lab.sim.mig import has_persistent_mode
from stoker_lab.sim.modules import list_open_files
from stoker_lab.sim.node import Node
from stoker_lab.sim.sysfs import get_device_directory

_RETRY_SECONDS = 0.1


class NodeChange(Protocol):
    node: Node


ChangeFactory = Callable[[], AbstractContextManager[NodeChange]]


def start_server(begin_change: ChangeFactory) -> None:
    start_background_process(partial(_serve_requests, begin_change))


def _serve_requests(begin_change: ChangeFactory, parent_pidfd: int) -> None:
    """Handle bind and unbind requests. An unbind stays pending while the device is open."""
    unbind, probe = (
        os.open(entry, os.O_RDWR | os.O_NONBLOCK) for entry in (pci.UNBIND_PATH, pci.PROBE_PATH)
    )
    pending: list[str] = []
    while True:
        timeout = _RETRY_SECONDS if pending else None
        if parent_pidfd in select.select([parent_pidfd, unbind, probe], [], [], timeout)[0]:
            return
        probes, new_unbinds = _read_addresses(probe), _read_addresses(unbind)
        with begin_change() as change:
            devices = {
                entry.address: (entry, gpu) for entry, gpu in pci.list_functions(change.node)
            }
            unbinds, pending = [*pending, *new_unbinds], []
            for address in filter(devices.__contains__, unbinds):
                if not is_device_open(change.node, *devices[address]):
                    change.node = unbind_driver(change.node, *devices[address])
                elif address not in pending:
                    pending.append(address)
            for address in filter(devices.__contains__, probes):
                change.node = probe_driver(change.node, *devices[address])
            change.node = intel_devices.reconcile_state(change.node)


def _read_addresses(pipe: int) -> list[str]:
    with suppress(BlockingIOError):
        return re.findall(r"[0-9a-f]{4,5}:..:..\..", os.read(pipe, 4096).decode(errors="replace"))
    return []


def is_device_open(node: Node, device: PciDevice, gpu: Gpu | None) -> bool:
    driver = pci.get_bound_driver(node, device)
    if driver == pci.VFIO_PCI:
        return f"/dev/vfio/{pci.get_iommu_group(node, device, gpu)}" in list_open_files()
    return driver == "nvidia" and gpu is not None and is_gpu_open(node, gpu)


def unbind_driver(node: Node, device: PciDevice, gpu: Gpu | None) -> Node:
    """Return `node` with `device` unbound. A GPU loses the same settings as on a driver unload."""
    if gpu and pci.get_bound_driver(node, device) == "nvidia":
        settings_by_field: dict[str, Mapping[int, object]] = {
            "mig": node.mig,
            "compute_modes": node.compute_modes,
            "timeslices": node.timeslices,
        }
        mig = node.get_mig_state(gpu).with_pending_mode()
        node = node.but(
            **{name: _omit_key(gpu.index, settings) for name, settings in settings_by_field.items()}
        )
        node = node.with_mig(gpu, mig) if mig.enabled and has_persistent_mode(gpu) else node
    return _with_driver(node, device, None)


def probe_driver(node: Node, device: PciDevice, gpu: Gpu | None) -> Node:
    """Return `node` with `device` bound to its override or its default driver, if possible."""
    if pci.get_bound_driver(node, device):
        return node
    override, native = read_driver_override(device), pci.get_default_driver(node, device)
    if override in (None, native):
        return _with_driver(node, device, native)
    if override != pci.VFIO_PCI or "vfio_pci" not in node.modules:
        return node
    index = gpu.index if gpu and gpu.pci_address == device.address else device.card
    is_rejected = index is not None and node.faults.is_active("vfio-refuses", index)
    if is_rejected or pci.get_iommu_group(node, device, gpu) is None:
        kernel_log.append_messages(
            Path("/"), [f"vfio-pci: probe of {device.address} failed with error -22"]
        )
        return node
    return _with_driver(node, device, pci.VFIO_PCI)


def read_driver_override(device: PciDevice) -> str | None:
    text = Path(get_device_directory(device), "driver_override").read_text().strip()
    return None if text in ("", pci.NO_OVERRIDE) else text


def _with_driver(node: Node, device: PciDevice, driver: str | None) -> Node:
    binding = {} if driver == pci.get_default_driver(node, device) else {device.address: driver}
    return node.but(rebound=_omit_key(device.address, node.rebound) | binding)


def _omit_key[K, V](key: K, entries: Mapping[K, V]) -> dict[K, V]:
    return {other: value for other, value in entries.items() if other != key}
