"""The requests and allocations of a pod's ResourceClaims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from stoker.api import names
from stoker.api.base import Object


class DeviceRequest(NamedTuple):
    device_class: str
    amount: int | None
    """None if the request does not reserve a fixed number of devices."""
    selectors: tuple[str, ...] = ()

    @classmethod
    def from_object(cls, request: Object) -> Self:
        selectors = (selector["cel"]["expression"] for selector in request.get("selectors", ()))
        amount = None if request.get("adminAccess") else request.get("count")
        return cls(request["deviceClassName"], amount, tuple(selectors))

    def __str__(self) -> str:
        where = f" where {' and '.join(self.selectors)}" if self.selectors else ""
        return f"{self.amount or 'devices'} of {self.device_class}{where}"


@dataclass(frozen=True)
class PodClaim:
    """One ResourceClaim of a pod."""

    name: str
    requests: Sequence[Sequence[DeviceRequest]] = ()
    """The alternatives of each request. Most requests have one."""
    is_allocated: bool = False
    node: str | None = None
    """The node on which Stoker's devices are allocated to the claim."""
    missing_message: str | None = None
    """Why the claim is unavailable, if it is."""

    @classmethod
    def from_object(cls, name: str, claim: Object | None) -> Self:
        if claim is None or "deletionTimestamp" in claim["metadata"]:
            state = "is being deleted" if claim else "does not exist"
            return cls(name, missing_message=f"The ResourceClaim {name} {state}.")
        requests = [
            [
                DeviceRequest.from_object(alternative)
                for alternative in request.get("firstAvailable") or [request["exactly"]]
            ]
            for request in claim["spec"].get("devices", {}).get("requests", ())
        ]
        node = next((result["pool"] for result in _iter_allocation_results(claim)), None)
        return cls(name, requests, "allocation" in claim.get("status", {}), node)

    @classmethod
    def from_pending_template(cls, template: str) -> Self:
        message = f"No claim has been created from the ResourceClaimTemplate {template}."
        return cls(template, missing_message=message)

    @property
    def classes(self) -> set[str]:
        return {alternative.device_class for request in self.requests for alternative in request}


def iter_claim_references(pod: Object) -> Iterator[tuple[str, bool]]:
    """Yield (claim name, True), or (template name, False) if no claim has been generated yet."""
    statuses = pod.get("status", {}).get("resourceClaimStatuses", ())
    generated_names = {status["name"]: status.get("resourceClaimName") for status in statuses}
    for entry in pod["spec"].get("resourceClaims", ()):
        if name := entry.get("resourceClaimName") or generated_names.get(entry["name"]):
            yield name, True
        elif entry["name"] not in generated_names:
            yield entry.get("resourceClaimTemplateName", entry["name"]), False


def is_stoker_class(device_class: Object) -> bool:
    """Return whether a selector of `device_class` names Stoker's DRA driver."""
    selectors = device_class["spec"].get("selectors", ())
    return any(names.DRA_DRIVER in selector["cel"]["expression"] for selector in selectors)


def iter_reserved_devices(claim: Object) -> Iterator[tuple[str, str]]:
    """Yield the node and name of each Stoker device that `claim` holds exclusively."""
    return (
        (result["pool"], result["device"])
        for result in _iter_allocation_results(claim)
        if not result.get("adminAccess")
    )


def _iter_allocation_results(claim: Object) -> Iterator[Object]:
    devices = claim.get("status", {}).get("allocation", {}).get("devices", {})
    return (result for result in devices.get("results", ()) if result["driver"] == names.DRA_DRIVER)
