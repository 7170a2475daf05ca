"""Repairs a missing nvidia-uvm module and missing device nodes."""

from collections.abc import Collection

import structlog

from stoker.core.hardware import HardwareSnapshot
from stoker.gpu import device_nodes
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing

log = structlog.get_logger(__name__)


class DeviceNodeRepairer:
    """Loads nvidia-uvm and creates missing device nodes before a hardware poll is published.

    A repaired GPU is therefore never reported as unhealthy.
    """

    def __init__(self, host: HostFilesystem, timing: Timing) -> None:
        self.repairs: tuple[str, ...] = ()
        self.failure = ""
        self._host = host
        self._backoff = Backoff(timing.initial_backoff, timing.max_backoff)

    async def repair_if_needed(
        self, hardware: HardwareSnapshot, minors: Collection[int] | None
    ) -> bool:
        """Return whether a repair was attempted. If `minors` is None, repairs are disabled."""
        is_needed = hardware.module_version and (
            not hardware.uvm_loaded
            or device_nodes.find_missing_nodes(self._host, hardware, minors or ())
        )
        if minors is None or not is_needed:
            self.failure = ""
            self._backoff.reset()
            return False
        if not self._backoff.is_due:
            return False
        errors = [await self._load_uvm(hardware), self._create_device_nodes(hardware, minors)]
        self.failure = " ".join(filter(None, errors))
        if self.failure:
            log.warning("repair failed", detail=self.failure)
            self._backoff.record_failure()
        return True

    async def _load_uvm(self, hardware: HardwareSnapshot) -> str | None:
        if not hardware.uvm_loaded:
            try:
                await device_nodes.load_uvm(
                    self._host.with_root(hardware.files.root if hardware.files else "")
                )
            except HostCommandError as error:
                return f"Stoker could not load nvidia-uvm. {error}"
            self._record_repair("loaded nvidia-uvm")
        return None

    def _create_device_nodes(
        self, hardware: HardwareSnapshot, minors: Collection[int]
    ) -> str | None:
        for path, number in device_nodes.find_missing_nodes(self._host, hardware, minors).items():
            try:
                device_nodes.create_node(self._host, path, number)
            except OSError as error:
                return f"Stoker could not make {path}: {error.strerror}."
            self._record_repair(f"made {path}")
        return None

    def _record_repair(self, description: str) -> None:
        log.info("repaired", what=description)
        self.repairs = tuple(dict.fromkeys((*self.repairs, description)))
