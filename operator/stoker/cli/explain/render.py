"""Renders explanations as text, limited to about one screen for any cluster size."""

from collections import Counter
from collections.abc import Iterator, Sequence

from stoker.api import names
from stoker.api.gpunode import GPU
from stoker.api.passthrough import PassthroughGPU
from stoker.cli.common import partial_results, resource_counts, rollout_text
from stoker.cli.common.formatting import (
    escape_control_characters,
    format_optional_section,
    format_section,
    group_by_message,
    join_blocks,
    wrap_paragraph,
)
from stoker.cli.explain import gpu_consumers
from stoker.cli.explain.inputs import Event, ExternalProcess
from stoker.cli.explain.node import NodeExplanation
from stoker.cli.explain.pod import PodExplanation
from stoker.cli.explain.reasons import Explanation
from stoker.cli.explain.unscheduled import FailureGroup
from stoker.cli.status.render import format_gpu_memory
from stoker.core.text import format_count, format_list

_MAX_CASES = 3


def render_node(explanation: NodeExplanation) -> str:
    summary = "observe-only" if explanation.observation else "no GPU pod can be scheduled"
    if explanation.usable:
        total = format_count(
            sum(map(resource_counts.count_devices, explanation.gpus)),
            resource_counts.get_device_noun(explanation.gpus),
        )
        summary = (
            f"{explanation.allocatable} of {total} in service{' through DRA' * explanation.dra}"
        )
        if bound := sum(gpu.bound for gpu in explanation.passthrough):
            summary = (
                f"{summary}, and " * bool(explanation.gpus)
                + f"{format_count(bound, 'GPU')} for VMs"
            )
        if accelerators := explanation.accelerators:
            healthy = (
                f"{sum(accelerator.schedulable for accelerator in accelerators)} of "
                f"{format_count(len(accelerators), 'accelerator')}"
            )
            summary = f"{summary}, and " * bool(explanation.gpus or bound) + f"{healthy} in service"
    title = f"Node {explanation.node}: {explanation.phase or 'not managed'}, {summary}"
    return join_blocks(
        format_section(title, _format_software(explanation)),
        format_optional_section("Driver from Stoker", _format_installer(explanation)),
        *map(_render_explanation, explanation.findings),
        format_optional_section(
            "On adopting it, Stoker would", _format_adoption_preview(explanation)
        ),
        *_render_gpus(explanation),
        format_optional_section(
            "For virtual machines", map(_format_passthrough_gpu, explanation.passthrough)
        ),
        format_optional_section("Accelerators", _format_accelerators(explanation)),
        format_optional_section(
            "Pods",
            [f"Requested by {gpu_consumers.format_pod_requests(explanation.claims)}."]
            * bool(explanation.claims),
        ),
        format_optional_section("Taints", explanation.taints),
        _render_events(explanation.events),
        partial_results.render_missing_data("Not checked:", explanation.gaps),
    )


def render_pod(explanation: PodExplanation) -> str:
    where = f" on {explanation.node}" if explanation.node else ""
    requests = " and ".join(_format_requests(explanation)) or "no GPU"
    details = [f"Allocated {', '.join(explanation.given)}."] if explanation.given else []
    opened = Counter(f"{process.command} (pid {process.pid})" for process in explanation.processes)
    if opened:
        details.append(
            format_list(
                [
                    f"{command} has {format_count(count, 'GPU')} open"
                    for command, count in opened.items()
                ]
            )
            + "."
        )
    return join_blocks(
        format_section(
            f"Pod {explanation.pod}: {explanation.phase}{where}, requests {requests}", details
        ),
        *map(_render_explanation, explanation.findings),
        *map(_render_failure_group, explanation.nodes),
        format_optional_section("The scheduler says", filter(None, [explanation.scheduler])),
        _render_events(explanation.events),
        partial_results.render_missing_data("Not checked:", explanation.gaps),
    )


def _format_requests(explanation: PodExplanation) -> Iterator[str]:
    other_resources = {
        name: amount
        for name, amount in explanation.resources.items()
        if name not in names.GPU_RESOURCES
    }
    if gpus := explanation.gpus - sum(other_resources.values()):
        yield format_count(gpus, "GPU")
    yield from (f"{count} {name}" for name, count in other_resources.items())
    if explanation.resource_claims:
        yield f"the devices of {format_list(explanation.resource_claims)}"


def _format_software(explanation: NodeExplanation) -> Iterator[str]:
    if driver := explanation.driver:
        cuda = f", for CUDA up to {driver.cuda_version}" if driver.cuda_version else ""
        yield f"Driver {driver.version}{cuda}."
    if runtime := explanation.runtime:
        yield f"Runtime {runtime.name} {runtime.version}, CDI {'on' if runtime.cdi else 'off'}."
    if explanation.clique:
        yield f"In the NVLinkClique {explanation.clique}."
    if explanation.layout:
        yield f"MIG layout {explanation.layout}."
    if explanation.pool:
        overrides = (
            f", which overrides {', '.join(explanation.pool_sets)}" if explanation.pool_sets else ""
        )
        yield f"In the pool {explanation.pool}{overrides}."


def _format_adoption_preview(explanation: NodeExplanation) -> Iterator[str]:
    if preview := explanation.observation:
        if preview.obstacle:
            yield f"Have no driver. {preview.obstacle}"
        if preview.drain:
            yield f"Drain it first. {preview.drain}"
        yield from preview.steps


def _format_installer(explanation: NodeExplanation) -> Iterator[str]:
    if installer := explanation.installer:
        yield f"{rollout_text.format_driver(installer.image, installer.module_type)}."
        yield from filter(None, (installer.change, installer.rollout))
        if installer.pods:
            yield f"Installer pods: {format_list(installer.pods)}."


def _render_gpus(explanation: NodeExplanation) -> Iterator[list[str]]:
    """Yield the GPU sections. Details that all GPUs have in common are printed once."""
    if explanation.observation:
        descriptions = (
            (gpu.pci_address, f"{gpu.name or 'an NVIDIA GPU'}.") for gpu in explanation.gpus
        )
        yield format_optional_section(
            "On its PCI bus, and not opened", group_by_message(descriptions)
        )
        return
    details = [list(_format_gpu_details(gpu, explanation)) for gpu in explanation.gpus]
    common = (
        [detail for detail in details[0] if all(detail in gpu_details for gpu_details in details)]
        if details[1:]
        else []
    )
    yield format_optional_section("Every GPU", common)
    listing: list[str] = []
    for gpu, lines in zip(explanation.gpus, details, strict=True):
        title = "   ".join(filter(None, (gpu.uuid or "No UUID known", gpu.state, gpu.pci_address)))
        listing += format_section(title, [line for line in lines if line not in common])
    yield listing


def _format_gpu_details(gpu: GPU, explanation: NodeExplanation) -> Iterator[str]:
    capability = gpu.compute_capability and f"compute capability {gpu.compute_capability}"
    if properties := [
        item
        for item in (gpu.name, format_gpu_memory(gpu), capability, *_format_subdivision(gpu))
        if item
    ]:
        yield f"{', '.join(properties)}."
    if gpu.message:
        is_reported = any(gpu.message in item.message for item in explanation.findings)
        yield (
            f"Not allocatable: {gpu.reason}{', as above.' if is_reported else f'. {gpu.message}'}"
        )
    if gpu.reset:
        yield f"Reset: {gpu.reset}."
    if gpu.sources:
        yield f"Properties not from NVML. {_group_keys_by_value(gpu.sources)}"
    elif gpu.uuid:
        yield "Its properties are from NVML."
    if gpu.nvml:
        yield f"NVML calls that returned no value. {_group_keys_by_value(gpu.nvml)}"
    fields = {"CUDA validation": gpu.proof, "Xid source": gpu.xid_source}
    if any(fields.values()):
        yield " ".join(f"{label}: {value}." for label, value in fields.items() if value)
    yield from _format_gpu_users(gpu, explanation)


def _format_passthrough_gpu(gpu: PassthroughGPU) -> str:
    state = (
        f"advertised as {gpu.resource or names.VFIO_CLASS}"
        if gpu.schedulable
        else ("not allocatable")
    )
    description = f"{gpu.pci_address} ({gpu.ids}), {'bound and ' * gpu.bound}{state}."
    return f"{description} {gpu.reason}: {gpu.message}" if gpu.reason else description


def _format_accelerators(explanation: NodeExplanation) -> Iterator[str]:
    """Yield one line for each group of accelerators with the same model and state."""
    addresses_by_description: dict[str, list[str]] = {}
    for accelerator in explanation.accelerators:
        kind = f"{accelerator.model}{' virtual function' * bool(accelerator.parent)}"
        size = f", {accelerator.memory_mib} MiB" if accelerator.memory_mib else ""
        state = (
            f"advertised as {accelerator.driver}"
            if accelerator.schedulable
            else f"not allocatable: {accelerator.reason}"
        )
        addresses_by_description.setdefault(f"{kind}{size}, {state}", []).append(
            accelerator.pci_address
        )
    return (
        f"{format_list(addresses, 3)}: {description}."
        for description, addresses in addresses_by_description.items()
    )


def _format_gpu_users(gpu: GPU, explanation: NodeExplanation) -> Iterator[str]:
    if pods := explanation.given_to.get(gpu.identity):
        yield f"Allocated to {format_list(pods)}."
    for instance in gpu.instances or ():
        if pods := explanation.given_to.get(instance.uuid):
            yield f"{instance.uuid} ({instance.profile}) is allocated to {format_list(pods)}."
    if processes := [
        _format_process_usage(process)
        for process in explanation.processes
        if process.gpu == gpu.identity
    ]:
        yield f"Opened by {format_list(processes)}."


def _format_subdivision(gpu: GPU) -> Iterator[str]:
    if gpu.instances is not None:
        counts = Counter((instance.profile, instance.resource) for instance in gpu.instances)
        descriptions = [
            f"{count} x {profile}{f' as {name}' if name else ''}"
            for (profile, name), count in counts.items()
        ]
        yield (
            f"partitioned into {' and '.join(descriptions)}"
            if descriptions
            else "in MIG mode with no instance"
        )
        if gpu.replicas:
            yield f"each with {gpu.replicas} replicas"
    elif gpu.mps:
        yield f"shared through MPS as {gpu.replicas} {gpu.resource} ({gpu.mps} each)"
    elif gpu.replicas:
        yield f"time-sliced into {gpu.replicas} {gpu.resource}"


def _format_process_usage(process: ExternalProcess) -> str:
    return gpu_consumers.format_process(process) + ("" if process.computing else " (not for CUDA)")


def _group_keys_by_value(items: dict[str, str]) -> str:
    keys: dict[str, list[str]] = {}
    for key, value in items.items():
        keys.setdefault(value, []).append(key)
    return " ".join(
        f"{value}: {', '.join(matching_keys)}." for value, matching_keys in keys.items()
    )


def _render_failure_group(group: FailureGroup) -> list[str]:
    count = sum(len(failure.nodes) for failure in group.cases)
    lines = [
        f"{format_list(failure.nodes)}: {failure.detail}" for failure in group.cases[:_MAX_CASES]
    ]
    if omitted_count := sum(len(failure.nodes) for failure in group.cases[_MAX_CASES:]):
        lines.append(f"And {format_count(omitted_count, 'more node')}; -o json lists all.")
    return format_section(
        f"{group.reason} on {format_count(count, 'node')}", [*lines, group.remedy]
    )


def _render_explanation(explanation: Explanation) -> list[str]:
    return [escape_control_characters(explanation.reason), *wrap_paragraph(explanation.message)]


def _render_events(events: Sequence[Event]) -> list[str]:
    return format_optional_section(
        "Recent Events",
        (f"{event.time} {event.type} {event.reason}: {event.message}" for event in events),
    )
