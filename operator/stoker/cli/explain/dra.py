"""Explains what blocks a pod with ResourceClaims. CEL selectors are not evaluated."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stoker.api import names
from stoker.api.accelerators import Accelerator
from stoker.cli.common import resource_counts
from stoker.cli.explain import predicates
from stoker.cli.explain.inputs import PodInput
from stoker.cli.explain.node_resources import CandidateNode
from stoker.cli.explain.predicates import PredicateFailure
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.cli.explain.resource_claims import DeviceRequest
from stoker.core.text import format_count, format_list
from stoker.vendors import load_families

_PREPARE_FAILED_REASON = "FailedPrepareDynamicResources"
_CONFIG_ERROR_PATTERN = re.compile(r"\bconfig\[\d+\]")
_MIG_NAME_SEPARATOR = "-mig-"  # Follows the GPU's name in an instance's name.


def explain_claim_problems(
    inputs: PodInput, scheduler_message: str | None
) -> Iterator[Explanation]:
    """Yield the problems with the claims of an unscheduled pod."""
    if inputs.claims and "CEL runtime error" in (scheduler_message or ""):
        yield Explanation.from_reason(
            ExplainReason.InvalidSelector, "The scheduler cannot evaluate a selector."
        )
    for claim in inputs.claims:
        if claim.missing_message:
            yield Explanation.from_reason(ExplainReason.ClaimMissing, claim.missing_message)
        elif not claim.is_allocated:
            requests = "; ".join(
                " or ".join(map(str, alternatives)) for alternatives in claim.requests
            )
            detail = (
                f"The claim {claim.name} is not allocated yet. It requests {requests or 'none'}."
            )
            yield Explanation.from_reason(ExplainReason.ClaimUnallocated, detail)
    if (
        lacks_dra_nodes := _get_pending_requests(inputs)
        and inputs.candidates
        and not any(node.dra for node in inputs.candidates)
    ):
        yield Explanation.from_reason(
            ExplainReason.NoDRA, "No node publishes its GPUs through DRA."
        )
    for name in sorted(
        name for name, is_stoker in inputs.device_classes.items() if is_stoker is None
    ):
        if not (lacks_dra_nodes and name in names.DEVICE_CLASSES):
            yield Explanation.from_reason(
                ExplainReason.UnknownDeviceClass, f"There is no DeviceClass {name}."
            )


def explain_prepare_failure(inputs: PodInput) -> Iterator[Explanation]:
    """Yield the kubelet's last prepare error, unless the pod's sandbox exists.

    Claims are prepared before the sandbox is created, so an Event is outdated after that.
    """
    status = inputs.pod.get("status", {})
    sandbox_ready = ("PodReadyToStartContainers", "True")
    if status.get("phase") != "Pending" or any(
        (condition["type"], condition["status"]) == sandbox_ready
        for condition in status.get("conditions", ())
    ):
        return
    if last_event := next(
        (event for event in reversed(inputs.events) if event.reason == _PREPARE_FAILED_REASON), None
    ):
        reason = (
            ExplainReason.InvalidClaimConfig
            if _CONFIG_ERROR_PATTERN.search(last_event.message)
            else ExplainReason.ClaimNotPrepared
        )
        yield Explanation.from_reason(reason, f'The kubelet reports: "{last_event.message}"')


def check_capacity(inputs: PodInput, candidate: CandidateNode) -> PredicateFailure | None:
    for claim in inputs.claims:
        if claim.node and claim.node != candidate.node.name:
            detail = f"The claim {claim.name} has its devices on {claim.node}."
            return PredicateFailure(ExplainReason.ClaimElsewhere, detail)
    for driver, amount in _count_non_nvidia_requests(inputs).items():
        if (available := len(_get_accelerators(candidate, driver))) < amount:
            detail = f"Only {format_count(available, f'{driver} device')} in all."
            return PredicateFailure(
                ExplainReason.NoMatchingDevice,
                detail if available else (f"It publishes no {driver}."),
            )
    if not (requests := _get_pending_requests(inputs)):
        return None
    if candidate.capacity is None or candidate.capacity.is_non_nvidia:
        return predicates.NO_GPUS
    if not candidate.dra:
        return PredicateFailure(ExplainReason.NoDRA, "Its GPUs are not published through DRA.")
    whole_gpu_count, available = (
        _count_whole_gpus(requests),
        candidate.capacity.filter_by_resource(resource_counts.GPU_CLASS).capacity,
    )
    if whole_gpu_count > available and candidate.capacity.resources:
        return PredicateFailure(
            ExplainReason.TooFewGPUs, f"Only {format_count(available, 'whole GPU')} in all."
        )
    policy = inputs.installation.effective_policy
    has_dynamic_mig = policy is None or policy.get_node_spec(candidate.node.labels).dra.dynamic_mig
    needs_mig = any(
        {request.device_class for request in alternatives} == {resource_counts.MIG_CLASS}
        for alternatives in requests
    )
    if (
        needs_mig
        and not has_dynamic_mig
        and resource_counts.MIG_CLASS not in candidate.capacity.resources
    ):
        return PredicateFailure(
            ExplainReason.NoSuchInstances, "It has no MIG instance, and spec.dra.dynamicMIG is off."
        )
    return None


def check_availability(inputs: PodInput, candidate: CandidateNode) -> Iterator[PredicateFailure]:
    for driver, amount in _count_non_nvidia_requests(inputs).items():
        unhealthy = [
            accelerator
            for accelerator in _get_accelerators(candidate, driver)
            if not accelerator.schedulable
        ]
        if unhealthy and len(_get_accelerators(candidate, driver)) - len(unhealthy) < amount:
            address_by_message = {
                accelerator.message: accelerator.pci_address for accelerator in reversed(unhealthy)
            }
            messages = (
                f"{address} is not allocatable: {message}"
                for message, address in address_by_message.items()
            )
            yield PredicateFailure(ExplainReason.NoMatchingDevice, " ".join(messages))
    if not (requests := _get_pending_requests(inputs)) or candidate.capacity is None:
        return
    whole_gpu_count = _count_whole_gpus(requests)
    capacity = (
        candidate.capacity.filter_by_resource(resource_counts.GPU_CLASS)
        if whole_gpu_count
        else candidate.capacity
    )
    if failure := predicates.check_maintenance(candidate, capacity.allocatable):
        yield failure
        return
    # A dynamic MIG instance blocks a whole GPU. An instance of a static layout does not.
    has_static_mig = resource_counts.MIG_CLASS in candidate.capacity.resources
    gpus_by_claim = {
        claim: gpus
        for claim, devices in candidate.devices.items()
        if (
            gpus := {
                device.partition(_MIG_NAME_SEPARATOR)[0]
                for device in devices
                if not (has_static_mig and _MIG_NAME_SEPARATOR in device)
            }
        )
    }
    used_count = len(set().union(*gpus_by_claim.values())) if whole_gpu_count else 0
    if used_count and used_count + whole_gpu_count > (capacity.allocatable or capacity.capacity):
        total = format_count(capacity.capacity, "GPU")
        yield PredicateFailure(
            ExplainReason.GPUsInUse,
            f"{used_count} of {total} taken by {_format_claims(list(gpus_by_claim))}.",
        )
    if used_count + (whole_gpu_count or 1) > capacity.allocatable and candidate.node.is_ready:
        yield from predicates.check_gpu_health(capacity)


def check_device_match(
    inputs: PodInput, candidate: CandidateNode, scheduler_message: str | None
) -> PredicateFailure | None:
    """Interpret the scheduler's message for a node that passes every other check."""
    if "cannot allocate all claims" not in (scheduler_message or ""):
        return None
    if not _get_pending_requests(inputs):
        pending = (claim for claim in inputs.claims if not claim.is_allocated)
        if any(names.CHANNEL_CLASS in claim.classes for claim in pending):
            detail = "Its one IMEX channel is taken by another claim, or it publishes none."
            return PredicateFailure(ExplainReason.NoMatchingDevice, detail)
        non_nvidia_detail = (
            f"Its {format_list(list(_count_non_nvidia_requests(inputs)))} devices are "
            "taken, or do not match."
        )
        return (
            PredicateFailure(ExplainReason.NoMatchingDevice, non_nvidia_detail)
            if _count_non_nvidia_requests(inputs)
            else None
        )
    if not candidate.devices:
        return PredicateFailure(
            ExplainReason.NoMatchingDevice, "All its devices are free, and they do not match."
        )
    allocated_detail = (
        f"No free device matches. Others are taken by {_format_claims(list(candidate.devices))}."
    )
    return PredicateFailure(ExplainReason.NoMatchingDevice, allocated_detail)


def _get_pending_requests(inputs: PodInput) -> list[Sequence[DeviceRequest]]:
    """Return the unallocated requests that only Stoker's devices can satisfy."""

    def is_stoker_request(request: DeviceRequest) -> bool:
        name = request.device_class
        return name in names.DEVICE_CLASSES or bool(inputs.device_classes.get(name))

    pending = (claim for claim in inputs.claims if not claim.is_allocated)
    return [
        alternatives
        for claim in pending
        for alternatives in claim.requests
        if all(map(is_stoker_request, alternatives))
    ]


def _count_non_nvidia_requests(inputs: PodInput) -> Counter[str]:
    """Return the minimum device count that unallocated requests need, by non-NVIDIA driver."""
    needed = Counter[str]()
    for claim in (claim for claim in inputs.claims if not claim.is_allocated):
        for first, *alternatives in claim.requests:
            if first.device_class in load_families() and not alternatives:
                needed[first.device_class] += first.amount or 1
    return needed


def _get_accelerators(candidate: CandidateNode, driver: str) -> list[Accelerator]:
    return [
        accelerator
        for accelerator in (candidate.capacity.accelerators if candidate.capacity else ())
        if accelerator.driver == driver
    ]


def _count_whole_gpus(requests: Sequence[Sequence[DeviceRequest]]) -> int:
    """Return the minimum number of whole GPUs that `requests` need."""
    return sum(
        min(
            (request.amount or 0) * (request.device_class == resource_counts.GPU_CLASS)
            for request in alternatives
        )
        for alternatives in requests
    )


def _format_claims(claims: list[str]) -> str:
    return f"the claim{'s' * (len(claims) > 1)} {format_list(sorted(claims))}"
