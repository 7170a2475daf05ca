"""The xe and i915 ioctls that report a GPU's memory, as in the kernel's uapi headers."""

import errno
import os
import select
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stoker_lab.sim import drm, seccomp
from stoker_lab.sim.background_process import start_background_process
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.intel.faults import WEDGED_FAULTS
from stoker_lab.sim.machine import PciDevice
from stoker_lab.sim.node import Node
from stoker_lab.sim.seccomp import IoctlCall, ProcessMemory

_XE_DEVICE_QUERY, _I915_QUERY = 0xC0286440, 0xC0106479
_XE_MEMORY_REGIONS, _I915_MEMORY_REGIONS = 1, 4
_I915_ITEM, _I915_HEADER = "=QiIQ", "=I12s"
_SYSTEM, _DEVICE = 0, 1
_MIB, _PF_RESERVED_MIB = 2**20, 1024
_RETRY_SECONDS = 0.1


def start_server(load_node: Callable[[], Node]) -> None:
    """Handle the ioctls of this process and its descendants, until this process exits."""
    listener = seccomp.intercept_ioctls((_XE_DEVICE_QUERY, _I915_QUERY))
    start_background_process(partial(_serve_requests, load_node, listener), listener)
    os.close(listener)


def _serve_requests(load_node: Callable[[], Node], listener: int, parent_pidfd: int) -> None:
    pending: list[IoctlCall] = []
    while True:
        ready = select.select(
            [parent_pidfd, listener], [], [], _RETRY_SECONDS if pending else None
        )[0]
        if parent_pidfd in ready:
            return
        pending += seccomp.receive_calls(listener) if ready else []
        node = load_node()
        pending = [call for call in pending if not _try_handle_call(node, call)]


def _try_handle_call(node: Node, call: IoctlCall) -> bool:
    if not (name := _get_drm_name(call)):
        call.pass_to_kernel()
        return True
    device = drm.list_minors(node).get(name)
    if device and device.card is not None and node.faults.is_active("drm-hang", device.card):
        return False
    try:
        with call.open_memory() as memory:
            _execute_ioctl(node, device, call, memory)
    except OSError as error:
        call.respond(error.errno or errno.EIO)
    else:
        call.respond()
    return True


def _get_drm_name(call: IoctlCall) -> str | None:
    with suppress(OSError):
        name = call.file.readlink().name.removesuffix(" (deleted)")
        is_simulated = call.file.stat().st_rdev == os.makedev(
            drm.NULL_DEVICE.major, drm.NULL_DEVICE.minor
        )
        if is_simulated and name.startswith(("card", "renderD")):
            return name
    return None


def _execute_ioctl(
    node: Node, device: PciDevice | None, call: IoctlCall, memory: ProcessMemory
) -> None:
    if not device or (device.card is not None and node.faults.is_active("gpu-lost", device.card)):
        raise OSError(errno.ENODEV, "the device is gone")
    if device.driver == "xe" and any(
        node.faults.is_active(fault, device.card) for fault in WEDGED_FAULTS
    ):
        raise OSError(errno.ECANCELED, "the device is wedged")
    queries = {
        ("xe", _XE_DEVICE_QUERY): _handle_xe_query,
        ("i915", _I915_QUERY): _handle_i915_query,
    }
    if not (query := queries.get((device.driver or "", call.request))):
        raise OSError(errno.EINVAL, "the request is another driver's")
    system_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    query(
        memory,
        call.argument,
        {_SYSTEM: system_bytes, _DEVICE: _get_memory_mib(node, device) * _MIB},
    )


def _get_memory_mib(node: Node, device: PciDevice) -> int:
    card = node.machine.cards[device.card or 0]
    if device.vf is None:
        return card.memory_mib
    return (card.memory_mib - _PF_RESERVED_MIB) // intel_devices.get_state(node, card).vfs


def _handle_xe_query(memory: ProcessMemory, address: int, sizes: dict[int, int]) -> None:
    extensions, query, size, data, *reserved = memory.read(address, "=QIIQQQ")
    response = struct.pack("=I4x", len(sizes))
    for kind, total in sizes.items():
        page, visible = (65536, total) if kind == _DEVICE else (4096, 0)
        response += struct.pack("=HHIQ8xQ56x", kind, kind, page, total, visible)
    if extensions or any(reserved) or query != _XE_MEMORY_REGIONS or size not in (0, len(response)):
        raise OSError(errno.EINVAL, "not a query of the memory regions")
    if size:
        memory.write(data, response)
    else:
        memory.write(address, struct.pack("=QII", 0, query, len(response)))


def _handle_i915_query(memory: ProcessMemory, address: int, sizes: dict[int, int]) -> None:
    """An item's error is reported in its length field, and the ioctl itself succeeds."""
    count, flags, first = memory.read(address, "=IIQ")
    if flags:
        raise OSError(errno.EINVAL, "there are no flags")
    item_size = struct.calcsize(_I915_ITEM)
    for item in range(first, first + count * item_size, item_size):
        query, length, flags, data = memory.read(item, _I915_ITEM)
        if not query:
            raise OSError(errno.EINVAL, "there is no query 0")
        try:
            is_supported = query == _I915_MEMORY_REGIONS and not flags
            length = (
                _write_i915_regions(memory, data, length, sizes) if is_supported else -errno.EINVAL
            )
        except OSError:
            length = -errno.EFAULT
        memory.write(item, struct.pack(_I915_ITEM, query, length, flags, data))


def _write_i915_regions(
    memory: ProcessMemory, data: int, length: int, sizes: dict[int, int]
) -> int:
    response = struct.pack(_I915_HEADER, len(sizes), b"")
    for kind, total in sizes.items():
        response += struct.pack("=HH4x4Q48x", kind, 0, total, total, total, total)
    if length:
        if length < len(response) or any(memory.read(data, _I915_HEADER)[1]):
            return -errno.EINVAL
        memory.write(data, response)
    return len(response)
