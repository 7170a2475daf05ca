"""Runs a DRA driver for each family of other vendors' devices that the node has."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeSpec
from stoker.components.accelerators.agent.poller import AcceleratorPoller
from stoker.components.accelerators.devices import AcceleratorDevice, list_faults
from stoker.components.accelerators.plan import (
    AcceleratorPlan,
    AcceleratorSnapshot,
    get_accelerator_health,
)
from stoker.components.base import AgentContext, Component
from stoker.components.dra.agent.cdi_specs import ContainerEdits
from stoker.components.dra.agent.simple_driver import SimpleDRADriver
from stoker.components.status import ComponentStatus
from stoker.core.claims import PrepareError
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.simple_claims import SimpleClaim, get_opaque_parameters
from stoker.host.container_edits import build_device_node, build_mount
from stoker.host.filesystem import HostFilesystem
from stoker.vendors import load_families
from stoker.vendors.base import DeviceFamily


class AcceleratorComponent(Component[AcceleratorPlan]):
    """These devices need no NVIDIA driver, so they stay advertised whatever its state is."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._poller = AcceleratorPoller(context.host, context.timing, context.request_reconcile)
        self._drivers: dict[str, SimpleDRADriver] = {}
        self._unstarted_drivers: asyncio.Queue[SimpleDRADriver] = asyncio.Queue()
        self._devices: list[AcceleratorDevice] = []
        self._dra_blocker: Diagnostic | None = Diagnostic(Reason.NotReached)

    @property
    def is_stopped(self) -> bool:
        return all(driver.is_stopped for driver in self._drivers.values())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poller.run())
            while True:
                group.create_task((await self._unstarted_drivers.get()).run())

    def observe(self, spec: GPUNodeSpec, *, is_removing: bool) -> AcceleratorSnapshot:
        """A driver that `spec` no longer enables keeps running until its last claim has ended."""
        enabled_names = () if is_removing else spec.accelerators.drivers
        claimed_names = self._context.device_state.state.simple_claims.keys() & load_families()
        all_devices = self._poller.get_devices(
            sorted({*enabled_names, *claimed_names}), spec.health.check_interval_seconds
        )
        if all_devices is None:
            return AcceleratorSnapshot(is_scanned=False)
        self._devices = all_devices
        devices = tuple(device for device in all_devices if device.driver in enabled_names)
        for name in {*claimed_names, *(device.driver for device in devices)} - self._drivers.keys():
            backend = _ClaimBackend(
                self._context.host, load_families()[name], lambda: self._devices
            )
            self._drivers[name] = SimpleDRADriver(self._context, name, backend)
            self._unstarted_drivers.put_nowait(self._drivers[name])
        status = ComponentStatus(degradations=tuple(list_faults(devices)))
        return AcceleratorSnapshot(devices, dra_blocker=self._dra_blocker, status=status)

    def is_published(self, plan: AcceleratorPlan) -> bool:
        """Return whether the scheduler already sees the devices of `plan`."""
        return all(
            driver.is_published(plan.build_device_groups(name))
            for name, driver in self._drivers.items()
        )

    def apply(self, plan: AcceleratorPlan) -> ComponentStatus:
        if not plan.snapshot.is_scanned:
            return ComponentStatus()
        blocker = self._dra_blocker = plan.snapshot.dra_blocker
        unmet_settings: tuple[Diagnostic, ...] = ()
        if plan.snapshot.devices and blocker and blocker.reason is Reason.AcceleratorsUnavailable:
            unmet_settings = (blocker,)
        operations = []
        for name, driver in self._drivers.items():
            driver.advertise(
                plan.build_device_groups(name),
                node_uid=plan.node_uid,
                runtime=plan.toolkit.runtime,
                cdi_directory=plan.toolkit.cdi_directory,
                is_leaving=plan.is_removing,
            )
            claimed = (pick.device for claim in driver.claims.values() for pick in claim.devices)
            driver.set_health(get_accelerator_health(self._devices, name, claimed))
            if plan.reports_pending_slices and (pending := driver.get_pending_diagnostic()):
                operations.append(pending)
        return ComponentStatus(
            unmet_settings=unmet_settings, background_operations=tuple(operations)
        )


@dataclass(frozen=True)
class _ClaimBackend:
    host: HostFilesystem
    family: DeviceFamily
    list_devices: Callable[[], Sequence[AcceleratorDevice]]

    async def build_parameters(self, resource: Object, claim: SimpleClaim) -> dict[str, str]:
        if get_opaque_parameters(resource, driver := self.family.driver):
            raise PrepareError(
                f"{driver} takes no opaque config. Remove it from the claim or class."
            )
        return {}

    async def build_container_edits(self, claim: SimpleClaim) -> ContainerEdits:
        devices = {
            device.description.name: device
            for device in self.list_devices()
            if device.driver == self.family.driver
        }
        if missing := [pick.device for pick in claim.devices if pick.device not in devices]:
            raise PrepareError(
                f"The node no longer has {missing[0]}. Recreate the pod and its claim."
            )
        edits_by_name = {
            pick.device: _build_device_edits(devices[pick.device], has_admin_access=pick.admin)
            for pick in claim.devices
        }
        functions = [devices[name].function for name in edits_by_name]
        common = await asyncio.to_thread(self.family.build_claim_edits, self.host, functions)
        return ContainerEdits(
            {name: edits for name, edits in edits_by_name.items() if edits["deviceNodes"]}, common
        )


def _build_device_edits(device: AcceleratorDevice, *, has_admin_access: bool) -> Object:
    description = device.description
    paths = [*description.nodes, *(description.admin_nodes if has_admin_access else ())]
    return {
        "deviceNodes": [
            build_device_node(path, numbers)
            for path in paths
            if (numbers := device.device_numbers.get(path))
        ],
        "mounts": [build_mount(link, link, ["bind", "rw"]) for link in device.links],
    }
