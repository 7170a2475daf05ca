"""Configures GPUs for a saved claim: VFIO bindings, MIG instances, compute settings and MPS."""

import os
from collections.abc import Callable
from functools import partial

from stoker.api import names
from stoker.api.base import Object
from stoker.api.claims import IOMMUConfig
from stoker.components.dra.agent.cdi_specs import ClaimSpecStore, ContainerEdits
from stoker.components.mig.agent.dynamic_allocator import DynamicMIGAllocator
from stoker.components.mps.agent.compute_mode import ComputeModeManager
from stoker.components.mps.agent.daemon_files import MPSDaemonFiles
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.core import mps, passthrough
from stoker.core.claims import PreparedClaim, PreparedDevice, PrepareError
from stoker.core.mig_geometry import ComputeInstance
from stoker.core.mps import ComputeSettings, MPSDaemonSpec
from stoker.core.reasons import Reason
from stoker.gpu.mig import MIGError
from stoker.host import container_edits
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker.process.waiting import poll_until


def get_cdi_device_ids(uid: str, device: PreparedDevice) -> list[str]:
    """Return the IDs of `device` in the node's CDI spec and in the spec of claim `uid`."""
    claim_ids = [f"{names.CLAIM_CDI_KIND}={uid}-{device.device}"] if _needs_edits(device) else []
    if device.vfio:
        return claim_ids
    return [f"{names.CDI_KIND}={device.unit or device.gpu}", *claim_ids]


class GPUConfigurator:
    """Derives every action from the saved claim alone, so that another agent can undo it.

    Its methods raise PrepareError, MIGError, BindError, HostCommandError or OSError.
    """

    def __init__(
        self,
        host: HostFilesystem,
        cdi_specs: ClaimSpecStore,
        allocator: DynamicMIGAllocator,
        compute_mode: ComputeModeManager,
        vfio_binder: VfioBinder,
        timing: Timing,
    ) -> None:
        self._host = host
        self._cdi_specs = cdi_specs
        self._allocator = allocator
        self._compute_mode = compute_mode
        self._vfio_binder = vfio_binder
        self._mps_files = MPSDaemonFiles(host)
        self._timing = timing

    async def set_up(
        self, uid: str, claim: PreparedClaim, request_mps_pod: Callable[[], None]
    ) -> None:
        for address in claim.vfio_addresses:
            await self._vfio_binder.bind_vfio(address)
        for gpu, placements in claim.placements.items():
            await self._allocator.create_instances(uid, gpu, placements)
        for device in claim.devices:
            if any(device.compute_settings):
                await self._compute_mode.set_compute_settings(device.gpu, device.compute_settings)
        for name in claim.daemons:
            self._write_mps_spec(name, claim)
            request_mps_pod()
        for name in claim.daemons:
            await self._wait_for_mps_daemon(name)
        self.write_spec(uid, claim)

    async def tear_down(self, claim: PreparedClaim) -> None:
        timeout = self._timing.claim_timeout
        for name in claim.daemons:
            if not await poll_until(partial(self._mps_files.stop_daemon, name), timeout):
                raise PrepareError(f"MPS daemon {name} did not stop within {timeout:g} seconds.")
        for device in claim.devices:
            if any(device.compute_settings):
                await self._compute_mode.set_compute_settings(device.gpu, ComputeSettings())
        for gpu, placements in claim.created_placements.items():
            await self._allocator.destroy_instances(gpu, placements)
        for address in claim.vfio_addresses:
            if address not in self._vfio_binder.reserved_addresses:
                await self._vfio_binder.restore_driver(address)

    def repair_files(self, uid: str, claim: PreparedClaim) -> None:
        """Rewrite the CDI spec and the MPS specs of a prepared `claim`, if they are damaged."""
        self.write_spec(uid, claim)
        for name in claim.daemons:
            if self._compute_mode.driver_files and not self._mps_files.has_valid_spec(name):
                self._write_mps_spec(name, claim)

    def write_spec(self, uid: str, claim: PreparedClaim) -> None:
        """Write the claim's CDI spec, with the edits that the node's own spec lacks."""
        devices = {
            f"{uid}-{device.device}": self._build_edits(device)
            for device in claim.devices
            if _needs_edits(device)
        }
        self._cdi_specs.require_cdi()
        self._cdi_specs.write(uid, ContainerEdits(devices))

    def _build_edits(self, device: PreparedDevice) -> Object:
        nodes = self._get_device_nodes(device).items()
        edits: Object = {
            "deviceNodes": [container_edits.build_device_node(*node) for node in nodes]
        }
        if device.vfio:
            edits["env"] = [f"{key}={value}" for key, value in container_edits.ENVIRONMENT.items()]
        if device.daemon:
            edits["env"] = [f"{key}={value}" for key, value in mps.CLIENT_ENVIRONMENT.items()]
            edits["mounts"] = [
                container_edits.build_mount(*paths, container_edits.SOCKET_OPTIONS)
                for paths in mps.get_client_mounts(device.daemon).items()
            ]
        return edits

    def _get_device_nodes(self, device: PreparedDevice) -> dict[str, str]:
        """Return the major:minor of each node of a passthrough GPU or MIG instance, by path."""
        if not device.vfio:
            return dict(self._get_compute_instance(device).nodes) if device.placement else {}
        pci_device = self._vfio_binder.get_pci_device(device.vfio)
        paths = passthrough.list_device_nodes(pci_device, device.iommu or IOMMUConfig())
        numbers = {path: self._host.resolve_path(path).stat().st_rdev for path in paths}
        return {path: f"{os.major(number)}:{os.minor(number)}" for path, number in numbers.items()}

    def _get_compute_instance(self, device: PreparedDevice) -> ComputeInstance:
        geometry = self._allocator.get_geometry(device.gpu)
        instance = (
            geometry.find_instance(device.placement) if geometry and device.placement else None
        )
        if not (instance and instance.parts):
            raise MIGError(f"MIG instance {device.device} no longer exists. Recreate the pod.")
        return instance.parts[0]

    def _write_mps_spec(self, name: str, claim: PreparedClaim) -> None:
        limits = {
            device.unit or self._get_compute_instance(device).uuid: device.limits
            for device in claim.devices
            if device.daemon == name
        }
        self._mps_files.write_spec(
            name, MPSDaemonSpec.from_driver_files(limits, self._compute_mode.driver_files)
        )

    async def _wait_for_mps_daemon(self, name: str) -> None:
        def has_started_or_failed() -> bool:
            blocker = self._mps_files.get_blocker(name)
            return blocker is None or blocker.reason is not Reason.StartingMPS

        await poll_until(has_started_or_failed, self._timing.claim_timeout)
        if blocker := self._mps_files.get_blocker(name):
            raise PrepareError(blocker.message)


def _needs_edits(device: PreparedDevice) -> bool:
    return bool(device.placement or device.daemon or device.vfio)
