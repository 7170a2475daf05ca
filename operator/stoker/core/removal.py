"""Determines which pods block the removal of Stoker from a node."""

from collections.abc import Iterable

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeStatus
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list


def is_blocking_pod(pod: Object, status: GPUNodeStatus) -> bool:
    """Return whether the unfinished `pod` may have a device from the node with this `status`.

    This is for callers that cannot ask the node's agent. A pod's spec does not name the driver of
    its claims, so every claim counts on a node that runs any of Stoker's DRA drivers.
    """
    passthrough_resources = {gpu.resource for gpu in status.bound_passthrough_gpus}
    gpu_pod = GPUPod.from_object(
        pod, lambda resource: names.is_gpu_resource(resource) or resource in passthrough_resources
    )
    if gpu_pod is None or status.observation is not None:
        return False
    return not gpu_pod.has_only_claims or bool(status.dra or status.clique or status.accelerators)


def describe_blockers(blockers: Iterable[str]) -> Diagnostic:
    """Return the diagnostic that names `blockers`, which are pods as namespace/name, or claims."""
    return Diagnostic(Reason.GPUsInUse, f"GPUs are in use by {format_list(sorted(set(blockers)))}.")
