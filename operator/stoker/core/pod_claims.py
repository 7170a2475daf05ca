"""Detects the ResourceClaims of a pod, including the one that the scheduler generates."""

from stoker.api import names
from stoker.api.base import Object


def get_extended_claim_name(pod: Object) -> str | None:
    """Return the claim that the scheduler generated for the pod's extended resource requests."""
    claim_status = pod.get("status", {}).get("extendedResourceClaimStatus", {})
    claim_name: str | None = claim_status.get("resourceClaimName")
    return claim_name


def get_requested_resources(pod: Object) -> set[str]:
    """Return the resources with a non-zero limit, which every extended resource request has."""
    spec = pod["spec"]
    return {
        resource
        for container in (*spec.get("initContainers", ()), *spec["containers"])
        for resource, limit in container.get("resources", {}).get("limits", {}).items()
        if limit != "0"
    }


def uses_dra(pod: Object) -> bool:
    """Return whether the pod has a claim, or requests a resource that only DRA can provide."""
    return bool(pod["spec"].get("resourceClaims") or get_extended_claim_name(pod)) or any(
        resource.startswith(names.DEVICE_CLASS_RESOURCE_PREFIX)
        for resource in get_requested_resources(pod)
    )
