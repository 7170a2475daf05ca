"""Describes the users of a node's GPUs, with or without an allocation."""

from collections import Counter
from collections.abc import Sequence

from stoker.cli.explain.inputs import ExternalProcess, NodeGPUUsage
from stoker.cli.explain.node_resources import PodRequest
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.core.text import format_list


def format_pod_requests(requests: Sequence[PodRequest]) -> str:
    largest_first = sorted(requests, key=lambda request: (-request.gpus, request.pod))
    return format_list(
        [
            f"{request.pod} ({request.gpus}{', terminating' * request.terminating})"
            for request in largest_first
        ]
    )


def format_process(process: ExternalProcess) -> str:
    owner = f"pod {process.pod}" if process.pod else "the host"
    return f"{process.command} (pid {process.pid}) of {owner}"


def find_unallocated_processes(
    usage: NodeGPUUsage, requests: Sequence[PodRequest]
) -> list[ExternalProcess]:
    """Return the CUDA processes of pods that have more GPUs open than are allocated to them.

    A privileged pod or a host process can do that. Monitoring daemons are ignored.
    """
    computing = [process for process in usage.processes if process.computing]
    allocated_counts = Counter({request.pod: request.gpus for request in requests})
    allocated_counts |= Counter(
        pod for pods in usage.pods_by_device.values() for pod in pods
    )  # Through DRA.
    opened_gpus: dict[str | None, set[str]] = {}
    for process in computing:
        opened_gpus.setdefault(process.pod, set()).add(process.gpu)
    return [
        process
        for process in computing
        if len(opened_gpus[process.pod]) > allocated_counts.get(process.pod or "", 0)
    ]


def explain_unallocated_usage(
    node: str, usage: NodeGPUUsage, requests: Sequence[PodRequest]
) -> Explanation | None:
    if not (processes := find_unallocated_processes(usage, requests)):
        return None
    users = format_list(list(dict.fromkeys(map(format_process, processes))))
    detail = f"On {node}, a GPU is in use without an allocation by {users}."
    return Explanation.from_reason(ExplainReason.GPUOpenUnasked, detail)
