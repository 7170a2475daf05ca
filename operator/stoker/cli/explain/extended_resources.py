"""The scheduler's rules for extended resources that a DeviceClass provides."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.api import names
from stoker.api.base import Object
from stoker.cli.common import pod_requests
from stoker.cli.explain.inputs import PodInput
from stoker.cli.explain.node_resources import CandidateNode
from stoker.cli.explain.resource_claims import DeviceRequest, PodClaim


def resolve_classes(pod_spec: Object, device_classes: Sequence[Object]) -> dict[str, str]:
    """Return the class name for each resource that `pod_spec` requests and a class provides.

    If several classes have the same `extendedResourceName`, the newest is used, and among equally
    new ones the first by name.
    """
    by_name = sorted(
        device_classes, key=lambda device_class: device_class["metadata"]["name"], reverse=True
    )
    class_by_resource = {}
    for device_class in sorted(
        by_name, key=lambda device_class: device_class["metadata"]["creationTimestamp"]
    ):
        class_name = device_class["metadata"]["name"]
        class_by_resource[names.DEVICE_CLASS_RESOURCE_PREFIX + class_name] = class_name
        if resource := device_class["spec"].get("extendedResourceName"):
            class_by_resource[resource] = class_name
    requested = pod_requests.get_extended_requests(pod_spec)
    return {resource: name for resource, name in class_by_resource.items() if resource in requested}


def get_dra_requests(inputs: PodInput, node: CandidateNode) -> dict[str, int]:
    """Return the pod's requests that `node` would satisfy through DRA, not a device plugin."""
    return {
        resource: count
        for resource, count in pod_requests.get_extended_requests(inputs.pod["spec"]).items()
        if resource in inputs.class_by_resource
        and (node.dra if names.is_gpu_resource(resource) else resource not in node.resources)
    }


def add_generated_claim(inputs: PodInput, dra_requests: Mapping[str, int]) -> PodInput:
    """Return `inputs` with the claim that the scheduler would generate for `dra_requests`."""
    requests = [
        [DeviceRequest(inputs.class_by_resource[name], count)]
        for name, count in dra_requests.items()
    ]
    return replace(inputs, claims=[*inputs.claims, PodClaim("extended-resources", requests)])


def filter_capacity(inputs: PodInput, node: CandidateNode, resource: str) -> CandidateNode:
    """Return `node` with only the GPUs that can satisfy a request for `resource`.

    The selectors of an admin's class are not evaluated, so all GPUs count for such a class.
    """
    if resource not in get_dra_requests(inputs, node):
        return node.filter_by_resource(resource)
    class_name = inputs.class_by_resource[resource]
    return node.filter_by_resource(class_name) if class_name in names.DEVICE_CLASSES else node
