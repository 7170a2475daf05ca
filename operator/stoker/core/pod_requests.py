"""Computes a pod's resource requests as the scheduler does."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from stoker.api.base import Object
from stoker.api.quantity import parse_quantity


def parse_milli_units(quantities: Mapping[str, str]) -> Counter[str]:
    """Return `quantities`, which the API server has validated, in thousandths of their units."""
    return Counter(
        {
            resource: math.ceil(parse_quantity(quantity) * 1000)
            for resource, quantity in quantities.items()
        }
    )


def compute_requests(
    spec: Object, parse: Callable[[Mapping[str, str]], Counter[str]] = parse_milli_units
) -> Counter[str]:
    """Return the peak requests of a pod's `spec`. A sidecar runs beside all that follows it."""

    def parse_requests(container: Object) -> Counter[str]:
        resources = container.get("resources", {})
        return parse(resources.get("limits", {}) | resources.get("requests", {}))

    running, init_peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running += parse_requests(container)
        else:
            init_peak |= running + parse_requests(container)
    running = sum(map(parse_requests, spec["containers"]), running)
    pod_level = parse(spec.get("resources", {}).get("requests", {}))
    return (init_peak | running | pod_level) + parse(spec.get("overhead", {}))
