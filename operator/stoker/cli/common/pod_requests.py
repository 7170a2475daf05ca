"""A pod's requests for extended resources, computed as the scheduler does."""

from collections import Counter
from collections.abc import Mapping

from stoker.api import names
from stoker.api.base import Object
from stoker.api.quantity import parse_quantity
from stoker.core.pod_requests import compute_requests


def parse_extended_resources(resources: Mapping[str, str]) -> Counter[str]:
    """Return the extended resources as integers. The API server stores 1000 as 1k."""
    return Counter(
        {
            name: int(parse_quantity(amount))
            for name, amount in resources.items()
            if name.startswith(names.DEVICE_CLASS_RESOURCE_PREFIX)
            or ("/" in name and "kubernetes.io/" not in name)
        }
    )


def get_extended_requests(spec: Object) -> Counter[str]:
    """Return the pod's peak requests for extended resources."""
    return compute_requests(spec, parse_extended_resources)


def get_gpu_requests(spec: Object) -> dict[str, int]:
    """Return the requested GPUs, replicas and MIG instances, by resource."""
    return {
        name: count
        for name, count in sorted(get_extended_requests(spec).items())
        if names.is_gpu_resource(name)
    }
