"""Reading and changing MIG configuration through a short-lived worker process."""

import re
from collections.abc import Mapping
from typing import Any

from stoker.core import nvml_results
from stoker.core.mig_geometry import (
    ComputeInstance,
    GPUInstance,
    MIGGeometry,
    MIGProfile,
    compute_profile_name,
)
from stoker.core.mig_operations import MIGAction, MIGOperation
from stoker.gpu import device_nodes
from stoker.gpu.nvml_session import NvmlSession, NvmlUnavailableError
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing

_CAPABILITIES_DIRECTORY = "/proc/driver/nvidia/capabilities"
_OPERATION_DESCRIPTIONS = {
    "describe": "read the MIG configuration of",
    "traits": "describe",
    MIGAction.SET_MODE: "switch the MIG mode of",
    MIGAction.CREATE_INSTANCE: "create a GPU instance on",
    MIGAction.CREATE_PART: "create a compute instance on",
    MIGAction.DESTROY_PART: "destroy a compute instance of",
    MIGAction.DESTROY_INSTANCE: "destroy a GPU instance of",
}


class MIGError(Exception):
    """A MIG query or operation failed. The message is a full sentence."""


class MigNeedsReboot(MIGError):
    """The mode is pending until a reboot, as on a GPU passed through to a virtual machine."""


def get_fingerprint(host: HostFilesystem) -> object:
    """Return a value that changes when any instance is created or destroyed. Takes no GPU lock."""
    gpus = (
        f"{_CAPABILITIES_DIRECTORY}/{name}/mig"
        for name in host.list_directory(_CAPABILITIES_DIRECTORY, "gpu*")
    )
    instances = (f"{gpu}/{name}" for gpu in gpus for name in host.list_directory(gpu))
    return {instance: host.list_directory(instance) for instance in instances}


def has_instances(host: HostFilesystem, minor: int) -> bool:
    """Return whether procfs lists a GPU instance on /dev/nvidia`minor`. This needs no NVML."""
    return bool(host.list_directory(f"{_CAPABILITIES_DIRECTORY}/gpu{minor}/mig"))


class MIGClient:
    """The MIG client. NVML keeps every GPU open, so call `close` after each batch of operations."""

    def __init__(
        self, host: HostFilesystem, environment: Mapping[str, str], timing: Timing
    ) -> None:
        self._host = host
        self._timing = timing
        self._session = NvmlSession("stoker.gpu.workers.mig", environment, timing)

    async def read_geometry(self, uuid: str) -> MIGGeometry:
        response = await self._call_worker("describe", uuid)
        try:
            return self._parse_geometry(response)
        except KeyError, ValueError, ZeroDivisionError:
            raise MIGError(f"NVML returned invalid MIG data for {uuid}.") from None

    async def read_attributes(self, uuid: str) -> dict[str, int]:
        """Return the GPU's Brand, Architecture and AddressingMode, as far as NVML reports them."""
        return dict(await self._call_worker("traits", uuid))

    async def apply_operation(self, uuid: str, operation: MIGOperation) -> None:
        result = await self._call_worker(operation.action, uuid, *operation.arguments)
        if operation.action is MIGAction.SET_MODE and not result:
            raise MigNeedsReboot(f"{uuid} cannot be reset, so only a reboot changes its MIG mode.")

    async def close(self) -> None:
        await self._session.close()

    async def _call_worker(self, function: str, uuid: str, *arguments: int) -> Any:
        timeout_seconds = (
            self._timing.nvml_call_timeout
            if function in ("describe", "traits")
            else self._timing.mig_timeout
        )
        try:
            await self._session.begin_poll()
        except NvmlUnavailableError as error:
            raise MIGError(str(error)) from None
        call = await self._session.call_function((function, uuid), timeout_seconds, *arguments)
        if not call.is_success:
            raise MIGError(
                f"NVML cannot {_OPERATION_DESCRIPTIONS[function]} {uuid}: {call.detail}."
            )
        return call.value

    def _parse_geometry(self, response: Mapping[str, Any]) -> MIGGeometry:
        profiles = {
            entry["id"]: _parse_profile(entry, response["memory_mib"])
            for entry in response["profiles"]
        }
        instances = (
            GPUInstance(
                profiles[profile],
                start,
                instance_id,
                tuple(
                    self._parse_compute_instance(response["minor"], compute_instance)
                    for compute_instance in response["parts"]
                    if compute_instance["instance"] == instance_id
                ),
            )
            for profile, start, instance_id in sorted(
                response["instances"], key=lambda entry: entry[1]
            )
        )
        return MIGGeometry(
            response["enabled"], response["pending"], (*profiles.values(),), (*instances,)
        )

    def _parse_compute_instance(self, minor: int, entry: Mapping[str, Any]) -> ComputeInstance:
        if not nvml_results.is_uuid(entry["uuid"].replace("MIG-", "GPU-", 1)):
            raise ValueError(entry["uuid"])
        instance_directory = f"{_CAPABILITIES_DIRECTORY}/gpu{minor}/mig/gi{entry['instance']}"
        nodes = dict(
            map(
                self._read_capability_node,
                (f"{instance_directory}/access", f"{instance_directory}/ci{entry['id']}/access"),
            )
        )
        return ComputeInstance(
            entry["uuid"], entry["id"], entry["slices"], entry["multiprocessors"], nodes
        )

    def _read_capability_node(self, capability: str) -> tuple[str, str]:
        minor = re.search(r"DeviceFileMinor: *([0-9]+)", self._host.read_text(capability) or "")
        major = device_nodes.read_major_numbers(self._host).get("nvidia-caps")
        if not (minor and major):
            raise MIGError(f"Cannot find the device number of {capability}.")
        return f"/dev/nvidia-caps/nvidia-cap{minor[1]}", f"{major}:{minor[1]}"


def _parse_profile(entry: dict[str, Any], gpu_memory_mib: int) -> MIGProfile:
    if not all(0 <= value <= 64 for value in (entry["size"], entry["most"], *entry["starts"])):
        raise ValueError(entry)
    name = compute_profile_name(
        entry.pop("number"), entry["slices"], entry["memory_mib"], gpu_memory_mib
    )
    entry["starts"] = tuple(entry["starts"])
    return MIGProfile(name, **entry)
