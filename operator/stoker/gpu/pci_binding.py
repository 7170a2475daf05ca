"""Rebinding a PCI function from one kernel driver to another."""

import asyncio
import sys
import time

from stoker.gpu import pci
from stoker.gpu.sysfs import PCI_DEVICES
from stoker.host import commands
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem

_POLL_SECONDS = 0.02
_WRITE_SCRIPT = """
import os, sys
try:
    os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_TRUNC), sys.argv[2].encode() + b"\\n")
except OSError as error:
    sys.exit(error.strerror)
"""


class BindError(Exception):
    """A PCI function could not be bound or unbound. The message is a full sentence."""


class PciDriverBinder:
    """Binds PCI functions to drivers through sysfs.

    While a driver is in use, a write to `unbind` blocks in the kernel, as does any later access to
    the device. So a subprocess writes, and at most one runs for each device.
    """

    def __init__(self, host: HostFilesystem, timeout_seconds: float) -> None:
        self._host = host
        self._timeout_seconds = timeout_seconds
        self._writers: dict[str, asyncio.subprocess.Process] = {}

    def has_driver(self, name: str) -> bool:
        return name in self._host.list_directory("/sys/bus/pci/drivers")

    async def load_driver(self, driver: str) -> None:
        if not self.has_driver(driver):
            try:
                await commands.run_system_command(
                    self._host, "modprobe", driver, timeout_seconds=self._timeout_seconds
                )
            except HostCommandError as error:
                raise BindError(f"{error} Install the kernel's {driver} module.") from None

    async def bind(self, address: str, driver: str | None, *, pinned: bool) -> None:
        """Bind `address` to `driver`, or unbind it if that is None. Idempotent after any
        interruption.

        If `pinned`, driver_override stays set, so that the next probe selects `driver` too.
        """
        override_path = f"{PCI_DEVICES}/{address}/driver_override"
        if (current_driver := pci.read_bound_driver(self._host, address)) != driver:
            await self.write_sysfs(address, override_path, driver or "")
            if current_driver:
                await self.write_sysfs(
                    address, f"/sys/bus/pci/drivers/{current_driver}/unbind", address
                )
                await self._wait_for_driver(
                    address, None, f"Timed out unbinding {address} from {current_driver}."
                )
            if driver:
                await self.write_sysfs(address, "/sys/bus/pci/drivers_probe", address)
                await self._wait_for_driver(
                    address, driver, f"Timed out binding {address} to {driver}."
                )
        await self.write_sysfs(address, override_path, driver if pinned and driver else "")

    async def _wait_for_driver(self, address: str, driver: str | None, error_message: str) -> None:
        """Poll, because a probe can be deferred, and its failure is not reported to the writer."""
        deadline = time.monotonic() + self._timeout_seconds
        while pci.read_bound_driver(self._host, address) != driver:
            if time.monotonic() > deadline:
                raise BindError(error_message)
            await asyncio.sleep(_POLL_SECONDS)

    async def write_sysfs(self, address: str, path: str, text: str) -> None:
        if (previous_writer := self._writers.get(address)) and previous_writer.returncode is None:
            raise BindError(f"An earlier write for {address} still hangs in the kernel.")
        writer = self._writers[address] = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-I",
                "-S",
                "-c",
                _WRITE_SCRIPT,
                str(self._host.resolve_path(path)),
                text,
            ),
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, stderr = await commands.communicate_or_kill(writer, self._timeout_seconds)
        except TimeoutError:
            raise BindError(f"Writing to {path} hangs.") from None
        if writer.returncode:
            raise BindError(f"Cannot write to {path}: {stderr.decode(errors='replace').strip()}.")
