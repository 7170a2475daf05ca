"""Polls the accelerators of other vendors, sets them up, and probes their health."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

from stoker.components.accelerators import devices as accelerators_devices
from stoker.components.accelerators.agent.discovery import AcceleratorProber, AcceleratorScanner
from stoker.components.accelerators.devices import AcceleratorDevice, ProbeResult
from stoker.gpu.pci_binding import BindError, PciDriverBinder
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker
from stoker.vendors import load_families
from stoker.vendors.base import DriverBind


class AcceleratorPoller:
    def __init__(self, host: HostFilesystem, timing: Timing, on_change: Callable[[], None]) -> None:
        self._timing = timing
        self._on_change = on_change
        self._scanner = AcceleratorScanner(host)
        self._prober = AcceleratorProber(host, timing.nvml_call_timeout)
        self._binder = PciDriverBinder(host, timing.rebind_timeout)
        self._scan_worker = BackgroundWorker(self._poll_devices)
        # A separate worker, so that a hung device does not delay the scans.
        self._device_worker = BackgroundWorker(self._set_up_and_probe, run_at_start=False)
        self._drivers: Sequence[str] = ()
        self._probe_interval = 0.0
        self._devices: dict[str, AcceleratorDevice] | None = None
        self._probes: dict[str, ProbeResult] = {}
        self._setup_errors: dict[str, str] = {}
        self._attempted_at: dict[str, float] = {}

    def get_devices(
        self, drivers: Sequence[str], probe_interval: float
    ) -> list[AcceleratorDevice] | None:
        """Return the devices of `drivers`, or None before the first scan.

        `probe_interval` is in seconds. With 0, each device is probed only once.
        """
        self._probe_interval = probe_interval
        if drivers != self._drivers:
            if not (self._devices or set(drivers) <= set(self._drivers)):
                self._devices = None  # The empty scan did not cover the new drivers.
            self._drivers = drivers
            self._scan_worker.trigger()
        if self._devices is None:
            return None if drivers else []
        return accelerators_devices.propagate_parent_faults(
            [
                replace(
                    device,
                    probe=self._probes.get(address),
                    setup_failure=self._setup_errors.get(address),
                )
                for address, device in self._devices.items()
                if device.driver in drivers
            ]
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._device_worker.run())
            await self._scan_worker.run()

    async def _poll_devices(self) -> float | None:
        await self._scan_devices()
        return self._timing.poll_interval if self._drivers else None

    async def _scan_devices(self) -> None:
        drivers, previous = self._drivers, self._devices or {}
        selected_families = [family for name, family in load_families().items() if name in drivers]
        scanned = await asyncio.to_thread(self._scanner.scan, selected_families)
        if drivers != self._drivers:
            return
        devices = {device.function.address: device for device in scanned}
        for address, old in previous.items():
            new = devices.get(address)
            # The admin may add and remove virtual functions.
            has_vanished = not (old.function.parent or self._scanner.has_address(address))
            if has_vanished and old.driver in drivers:
                devices[address] = replace(old, is_lost=True)
            elif not new or (new.function, new.device_numbers) != (
                old.function,
                old.device_numbers,
            ):
                self._clear_results(address)
        if devices != self._devices:
            self._devices = dict(sorted(devices.items()))
            self._on_change()
        self._device_worker.trigger()

    def _clear_results(self, address: str) -> None:
        for results in (self._probes, self._setup_errors, self._attempted_at):
            results.pop(address, None)

    async def _set_up_and_probe(self) -> None:
        previous = dict(self._probes), dict(self._setup_errors)
        for address, device in (self._devices or {}).items():
            if device.driver in self._drivers and self._is_due(address, device):
                if device.description.setup_action:
                    await self._set_up_device(device)
                else:
                    await self._probe_device(device)
                self._attempted_at[address] = time.monotonic()
        if previous != (self._probes, self._setup_errors):
            self._on_change()

    def _is_due(self, address: str, device: AcceleratorDevice) -> bool:
        if device.fault or not (device.description.setup_action or device.description.probe_nodes):
            return False
        probe = self._probes.get(address)
        delay = (
            (self._probe_interval or inf)
            if probe and not probe.failure
            else self._timing.poll_timeout
        )
        return time.monotonic() - self._attempted_at.get(address, -inf) > delay

    async def _probe_device(self, device: AcceleratorDevice) -> None:
        address = device.function.address
        if probe := await self._prober.probe(device):
            memory_mib = self._probes.get(address, probe).memory_mib
            self._probes[address] = (
                replace(probe, memory_mib=memory_mib) if probe.failure else probe
            )

    async def _set_up_device(self, device: AcceleratorDevice) -> None:
        address, action = device.function.address, device.description.setup_action
        try:
            if isinstance(action, DriverBind):
                await self._binder.load_driver(action.driver)
                await self._binder.bind(address, action.driver, pinned=True)
            elif action:
                await self._binder.write_sysfs(address, *action)
            self._setup_errors.pop(address, None)
        except (BindError, OSError) as error:
            self._setup_errors[address] = str(error)
        self._scan_worker.trigger()
