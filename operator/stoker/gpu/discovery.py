"""The part of hardware discovery that needs no driver library."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from stoker.core.hardware import DriverFiles, HardwareSnapshot, PciGPU
from stoker.core.nvml_results import NvmlFunction, NvmlReport, get_value
from stoker.core.pci import PASSTHROUGH_DRIVERS
from stoker.gpu import sysfs
from stoker.host import driver_files
from stoker.host.filesystem import HostFilesystem

_CACHE_TTL_SECONDS = 300


class _CachedResult[T]:
    """The result of an expensive search, cached while a cheap fingerprint is unchanged."""

    def __init__(self) -> None:
        self._entry: tuple[object, T] | None = None

    def get_or_search(self, get_fingerprint: Callable[[T], object], search: Callable[[], T]) -> T:
        """The fingerprint is read first, so a change during `search` is detected next time."""
        cache_key = self._entry and (
            get_fingerprint(self._entry[1]),
            time.monotonic() // _CACHE_TTL_SECONDS,
        )
        if not self._entry or self._entry[0] != cache_key:
            self._entry = cache_key, search()
        return self._entry[1]


class CachingHardwareReader:
    """Reads the hardware for frequent polls, and caches the bus and driver file searches."""

    def __init__(self, host: HostFilesystem) -> None:
        self._host = host
        self._gpus = _CachedResult[list[PciGPU]]()
        self._files = _CachedResult[DriverFiles | None]()

    def read_snapshot(self, search_paths: Sequence[str]) -> HardwareSnapshot:
        host = self._host
        version, nodes = sysfs.read_module_version(host), sysfs.read_device_nodes(host)
        gpus = self._gpus.get_or_search(
            lambda gpus: (version, nodes, sysfs.get_fingerprint(host, gpus)),
            lambda: list(sysfs.iter_gpus(host)),
        )
        reserved = tuple(gpu.address for gpu in gpus if gpu.driver in PASSTHROUGH_DRIVERS)
        return HardwareSnapshot(
            pci=tuple(gpu for gpu in gpus if gpu.address not in reserved),
            reserved_addresses=reserved,
            module_version=version,
            uvm_loaded=sysfs.is_uvm_loaded(host),
            device_nodes=nodes,
            files=self._find_driver_files(version, search_paths) if version else None,
            system_memory_mib=sysfs.read_system_memory_mib(host),
            machine=sysfs.read_machine_name(host),
            open_modules=sysfs.read_is_open_module(host),
        )

    def _find_driver_files(self, version: str, search_paths: Sequence[str]) -> DriverFiles | None:
        def get_files_fingerprint(files: DriverFiles | None) -> object:
            if files is None or files.version != version:
                return object()  # Never cache: matching files may appear in any directory.
            return search_paths, driver_files.get_fingerprint(self._host, files)

        return self._files.get_or_search(
            get_files_fingerprint,
            lambda: (
                driver_files.find_containerized_driver(self._host, version)
                or driver_files.find_driver(self._host, version, search_paths)
            ),
        )


def read_hardware(host: HostFilesystem, search_paths: Sequence[str]) -> HardwareSnapshot:
    return CachingHardwareReader(host).read_snapshot(search_paths)


def get_loadable_files(hardware: HardwareSnapshot) -> DriverFiles | None:
    """Return the driver's files if their version matches the loaded kernel module."""
    files = hardware.files
    return files if files and files.version == hardware.module_version else None


def list_unreachable_gpus(hardware: HardwareSnapshot, report: NvmlReport | None) -> list[PciGPU]:
    """Return the GPUs on the PCI bus that are missing from `report`."""
    reachable = {
        get_value(calls, NvmlFunction.ADDRESS) for calls in (report.gpus if report else ())
    }
    return [gpu for gpu in hardware.pci if report and gpu.address not in reachable]


def merge_nvml_report(
    host: HostFilesystem, hardware: HardwareSnapshot, report: NvmlReport | None
) -> HardwareSnapshot:
    """Check the bus only for GPUs that NVML cannot reach: the read resumes a suspended GPU."""
    unreachable = list_unreachable_gpus(hardware, report)
    pci = tuple(
        replace(gpu, is_off_bus=sysfs.has_fallen_off_bus(host, gpu.address))
        if gpu in unreachable
        else gpu
        for gpu in hardware.pci
    )
    return replace(hardware, pci=pci, nvml=report)
