"""The claims of DRA drivers whose devices need no partitioning or rebinding."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field

from stoker.api.base import Model, Object
from stoker.core.claims import PrepareError, RetryablePrepareError
from stoker.core.dra_devices import DeviceGroup


class AllocatedDevice(Model):
    """One device of a SimpleClaim."""

    request: str
    device: str
    admin: bool = False


class SimpleClaim(Model):
    """A prepared claim of a driver whose devices need no partitioning or rebinding."""

    namespace: str
    name: str
    devices: tuple[AllocatedDevice, ...] = Field(alias="picks")
    parameters: dict[str, str] = Field(default_factory=dict, alias="terms")
    """Driver-specific values that were fixed when the claim was prepared."""

    @classmethod
    def from_object(cls, claim: Object, driver: str, node: str) -> Self:
        """Return the part of `claim` that `driver` allocated on `node`. Raises PrepareError."""
        results = [
            result
            for result in _get_allocation(claim).get("results", ())
            if result["driver"] == driver
        ]
        if not results or any(result["pool"] != node for result in results):
            raise PrepareError(f"It has not been allocated {driver} devices of {node}.")
        devices = [
            AllocatedDevice(
                request=result["request"].partition("/")[0],
                device=result["device"],
                admin=bool(result.get("adminAccess")),
            )
            for result in results
        ]
        metadata = claim["metadata"]
        return cls(namespace=metadata["namespace"], name=metadata["name"], devices=devices)

    @property
    def exclusive_devices(self) -> set[str]:
        return {device.device for device in self.devices if not device.admin}

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def get_opaque_parameters(claim: Object, driver: str) -> list[object]:
    """Return the opaque parameters for `driver`. The last one takes precedence."""
    entries = sorted(
        _get_allocation(claim).get("config", ()), key=lambda entry: entry["source"] != "FromClass"
    )
    opaque = (entry.get("opaque", {}) for entry in entries)
    return [entry["parameters"] for entry in opaque if entry.get("driver") == driver]


def check_claim_available(
    claim: SimpleClaim, groups: Sequence[DeviceGroup], others: Mapping[str, SimpleClaim]
) -> None:
    """Raise RetryablePrepareError if a device of `claim` is missing, unhealthy or still in use.

    The scheduler allocates a device again as soon as its Pod object is deleted.
    """
    by_name = {item.name: group for group in groups for item in group.devices}
    for device in claim.devices:
        if (group := by_name.get(device.device)) is None:
            raise RetryablePrepareError(
                f"The node no longer has {device.device}. Recreate the pod and its claim."
            )
        if group.blocker and not (device.admin and group.is_faulty):
            raise RetryablePrepareError(
                f"{device.device} is not available. {group.blocker.message}"
            )
    for other in others.values():
        if conflicts := sorted(claim.exclusive_devices & other.exclusive_devices):
            raise RetryablePrepareError(
                f"{conflicts[0]} is not free yet: an earlier claim is still prepared."
            )


def _get_allocation(claim: Object) -> Object:
    devices: Object = claim.get("status", {}).get("allocation", {}).get("devices", {})
    return devices
