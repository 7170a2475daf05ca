"""Discovery of non-NVIDIA accelerators on the PCI bus, and probing of their kernel drivers."""

import errno
import os
from collections.abc import Iterator, Sequence
from stat import S_ISCHR

from stoker.components.accelerators.devices import AcceleratorDevice, ProbeResult
from stoker.gpu import pci, sysfs
from stoker.gpu.worker_process import WorkerError, WorkerProcess, WorkerStartError
from stoker.host.filesystem import HostFilesystem
from stoker.vendors.base import PCI_DEVICES, DeviceFamily, VendorPciFunction

# These errors mean that the kernel lacks the ioctl, not that the device is faulty.
_UNSUPPORTED_IOCTL_ERRNOS = (errno.EINVAL, errno.ENOTTY, errno.EOPNOTSUPP)


class AcceleratorScanner:
    """Scans the PCI bus. IDs are cached, because a server has hundreds of Intel functions."""

    def __init__(self, host: HostFilesystem) -> None:
        self._host = host
        self._ids: dict[str, tuple[int, int, int]] = {}

    def scan(self, families: Sequence[DeviceFamily]) -> list[AcceleratorDevice]:
        addresses = self._host.list_directory(PCI_DEVICES)
        entries = (
            (pci_address, self._ids.get(pci_address) or self._read_ids(pci_address))
            for pci_address in addresses
        )
        self._ids = {address: ids for address, ids in entries if ids}
        return [device for family in families for device in self._iter_devices(family)]

    def has_address(self, address: str) -> bool:
        """Whether the last scan found a PCI function at `address`."""
        return address in self._ids

    def _read_ids(self, address: str) -> tuple[int, int, int] | None:
        try:
            vendor, pci_class, device = (
                int(self._host.read_text(f"{PCI_DEVICES}/{address}/{name}") or "", 0)
                for name in ("vendor", "class", "device")
            )
        except ValueError:
            return None
        return vendor, pci_class >> 8, device

    def _iter_devices(self, family: DeviceFamily) -> Iterator[AcceleratorDevice]:
        host = self._host
        for address, (vendor, pci_class, device_id) in self._ids.items():
            if vendor != family.vendor or not family.matches(pci_class, device_id):
                continue
            parent = host.resolve_symlinks(f"{PCI_DEVICES}/{address}/physfn").rpartition("/")[2]
            function = VendorPciFunction(
                address,
                device_id,
                pci.read_bound_driver(host, address),
                None if parent == "physfn" else parent,
                sysfs.read_root_complex(host, address),
            )
            if description := family.describe_device(host, function):
                nodes = (*description.nodes, *description.admin_nodes)
                device_numbers = {
                    node: entry.st_rdev for node in nodes if (entry := host.stat(node, S_ISCHR))
                }
                yield AcceleratorDevice(
                    family.driver,
                    function,
                    description,
                    {
                        node: f"{os.major(entry)}:{os.minor(entry)}"
                        for node, entry in device_numbers.items()
                    },
                    [link for link in description.links if host.stat(link, S_ISCHR)],
                    is_lost=self._has_fallen_off_bus(function),
                )

    def _has_fallen_off_bus(self, function: VendorPciFunction) -> bool:
        """A suspended device is not checked, because reading its config space would resume it."""
        is_suspended = self._host.read_text(f"{function.path}/power/runtime_status") == "suspended"
        return not is_suspended and sysfs.has_fallen_off_bus(
            self._host, function.parent or function.address
        )


class AcceleratorProber:
    def __init__(self, host: HostFilesystem, timeout_seconds: float) -> None:
        self._host = host
        self._timeout_seconds = timeout_seconds
        self._workers: dict[str, WorkerProcess] = {}

    async def probe(self, device: AcceleratorDevice) -> ProbeResult | None:
        """Return the probe result, or None if the worker could not be started.

        Each device has its own worker, so that a stuck one does not block the others.
        """
        function = device.function
        worker = self._workers.setdefault(
            function.address, WorkerProcess("stoker.gpu.workers.accelerator")
        )
        nodes = [str(self._host.resolve_path(node)) for node in device.description.probe_nodes]
        try:
            memory_mib, error_code = await worker.run_once(
                [device.driver, function.driver, nodes], {}, self._timeout_seconds
            )
        except WorkerStartError:
            return None
        except WorkerError as error:
            return ProbeResult(
                failure=f"The {function.driver} device query {error}. Reboot the node."
            )
        if error_code is None or error_code in _UNSUPPORTED_IOCTL_ERRNOS:
            return ProbeResult(memory_mib)
        failure = f"The {function.driver} device query failed: {os.strerror(error_code)}."
        return ProbeResult(
            failure=f"{failure} Rebind the device to its driver, or reboot the node."
        )
