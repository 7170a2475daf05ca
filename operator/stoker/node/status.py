"""Builds the GPUNode's status from the state of one reconcile."""

from datetime import datetime

from pydantic.alias_generators import to_camel

from stoker.api.base import ConditionType
from stoker.api.gpunode import (
    GPU,
    AgentInfo,
    DriverStatus,
    GPUNodeStatus,
    GPUState,
    MIGInstance,
    Phase,
    ResetStage,
    RuntimeStatus,
)
from stoker.api.installer import InstallerStep
from stoker.api.passthrough import PassthroughGPU
from stoker.components.accelerators import devices as accelerator_devices
from stoker.components.driver import builds, preflight
from stoker.components.health import degradation
from stoker.components.monitoring.plan import NodeReport
from stoker.components.node_features.labels import select_main_model
from stoker.core import conditions
from stoker.core.conditions import ConditionStates, make_abnormal_condition, truncate_message
from stoker.core.devices import AllocatableUnit, GPUDevice, check_driver_version
from stoker.core.passthrough import BindingState
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.resets import ResetProgress
from stoker.core.severity import sort_faults_first
from stoker.core.sharing import ReplicaConfig
from stoker.core.state_machine import FAILED_PHASES, PHASE_TRANSITIONS, SCHEDULABLE_PHASES
from stoker.core.text import format_count
from stoker.core.views import GPUNodeView
from stoker.node.labels import build_node_labels
from stoker.node.state import NodeState


def build_node_status(
    phase: Phase, state: NodeState, gpu_node: GPUNodeView, agent_info: AgentInfo, now: datetime
) -> GPUNodeStatus:
    """Return the status to write to `gpu_node`, whose spec is the one in `state`."""
    condition_states = evaluate_conditions(phase, state)
    primary = conditions.get_primary_condition(condition_states)
    gpus = build_gpu_statuses(phase, state)
    passthrough_gpus = _build_passthrough_statuses(phase, state)
    bound_gpus = [gpu for gpu in passthrough_gpus if gpu.bound]
    advertised = {device.function.address for device in state.advertised_accelerators}
    accelerators = [
        accelerator_devices.build_accelerator_status(
            device, state.accelerator_blocker, is_advertised=device.function.address in advertised
        )
        for device in state.accelerators.devices
    ]
    models = (device.name for device in select_main_model(state.health.devices))
    reconfiguration, unmanaged_node = state.reconfiguration, state.adoption.unmanaged_node
    blocking_pods = reconfiguration.blocking_pods
    if blocking_pods is None:
        blocking_pods = state.driver.blocking_pods
    layout_failure = reconfiguration.layout_failure
    return GPUNodeStatus(
        observed_generation=gpu_node.generation,
        phase=phase.value,
        reason=primary.reason,
        message=truncate_message(primary.message),
        conditions=conditions.build_conditions(
            condition_states, gpu_node.status.conditions, gpu_node.generation, now
        ),
        product=next(models, accelerator_devices.get_most_common_model(state.accelerators.devices)),
        capacity=len(gpus) + len(bound_gpus) + len(accelerators),
        allocatable=sum(
            device.schedulable for group in (gpus, bound_gpus, accelerators) for device in group
        ),
        gpus=gpus,
        passthrough=passthrough_gpus or None,
        accelerators=accelerators or None,
        driver=_build_driver_status(state),
        runtime=_build_runtime_status(state),
        labels=build_node_labels(state, phase),
        agent=agent_info,
        platform=state.driver.platform,
        installer=state.driver.progress and state.driver.progress.value,
        dra=state.uses_dra or None,
        clique=state.clique,
        rearrangement=reconfiguration.stage and reconfiguration.stage.value,
        occupants=None if blocking_pods is None else list(blocking_pods),
        affected_pods=list(reconfiguration.affected_pods or ()) or None,
        mig_layout=reconfiguration.layout,
        layout_failure=layout_failure and truncate_message(layout_failure),
        memory_offenders=list(state.monitoring.over_limit_pods) or None,
        memory_evictions=list(state.monitoring.memory_evictions) or None,
        observation=unmanaged_node.preview if unmanaged_node else None,
        state_backup=state.state_backup,
    )


def build_node_report(phase: Phase, state: NodeState) -> NodeReport:
    """Return the part of the status that the agent also exports as metrics."""
    return NodeReport(
        phase,
        evaluate_conditions(phase, state),
        state.status.degradations,
        build_gpu_statuses(phase, state),
    )


def build_gpu_statuses(phase: Phase, state: NodeState) -> list[GPU]:
    advertised = state.get_advertised_gpus(phase) if phase in SCHEDULABLE_PHASES else []
    addresses = {device.address for device in advertised}
    return [
        _build_gpu_status(device, state, is_schedulable=device.address in addresses)
        for device in state.health.devices
    ]


def evaluate_conditions(phase: Phase, state: NodeState) -> ConditionStates:
    status, has_failed = state.status, phase in FAILED_PHASES
    if phase in SCHEDULABLE_PHASES:
        ready = conditions.make_true_condition(_describe_schedulable_devices(phase, state))
    else:
        causes = sort_faults_first(state.blockers) if has_failed else state.blockers
        ready = make_abnormal_condition(causes)._replace(status="False")
    stalled = [*state.blockers] if has_failed else []
    if not (state.is_non_nvidia or state.is_observe_only):
        stalled += _list_driver_problems(state)
    stalled += [*state.health.unknown_overrides, *status.unmet_settings]
    pressure = state.monitoring.memory_pressure
    degraded = [*([pressure] if pressure and status.degradations else []), *status.degradations]
    is_progressing = phase in PHASE_TRANSITIONS or phase in SCHEDULABLE_PHASES
    reconciling = [*(state.blockers if is_progressing else ()), *status.background_operations]
    not_reached = conditions.make_unknown_condition(Diagnostic(Reason.NotReached))
    return {
        ConditionType.READY: ready,
        ConditionType.DEGRADED: make_abnormal_condition(sort_faults_first(degraded)),
        ConditionType.RECONCILING: make_abnormal_condition(reconciling),
        ConditionType.STALLED: make_abnormal_condition(sort_faults_first(stalled)),
        **dict.fromkeys(conditions.COMPONENT_CONDITIONS, not_reached),
        **status.conditions,
    }


def _describe_schedulable_devices(phase: Phase, state: NodeState) -> Diagnostic:
    sentences = []
    if devices := state.health.devices:
        count = len(state.get_advertised_gpus(phase))
        sentences.append(f"{count} of {len(devices)} GPUs ran CUDA and can be scheduled.")
    if passthrough_count := len(state.advertised_passthrough_gpus):
        sentences.append(f"Virtual machines can have {format_count(passthrough_count, 'GPU')}.")
    if accelerators := state.advertised_accelerators:
        counts = accelerator_devices.format_device_counts(accelerators)
        sentences.append(f"Claims can have {counts}.")
    return Diagnostic(Reason.Schedulable, " ".join(sentences))


def _list_driver_problems(state: NodeState) -> list[Diagnostic]:
    settings, installer = state.spec.driver, state.spec.installer
    problems = []
    if installer and installer.step == InstallerStep.SERVE:
        problems = [*map(preflight.parse_notice, (installer.failure, installer.notice))]
    if state.driver.platform and state.driver.platform.driver_on_disk:
        problems.append(Diagnostic(Reason.DriverOnDisk))
    # Until a rollout reaches the node, its driver is expected to differ from the policy's.
    is_awaiting_rollout = (
        installer
        and settings.enabled
        and installer.current.recipe != builds.resolve_target(settings, None)
    )
    if not is_awaiting_rollout:
        mismatch = check_driver_version(state.health.hardware, settings)
        if mismatch and installer and installer.current.recipe.precompiled:
            branch = builds.get_branch(settings.version or "")
            mismatch = mismatch.with_detail(
                f'A precompiled image is selected by its branch alone, so ask for "{branch}".'
            )
        problems.append(mismatch)
    return [problem for problem in problems if problem]


def _build_driver_status(state: NodeState) -> DriverStatus | None:
    if not (version := state.health.hardware.module_version):
        return None
    cuda_version = _format_version(state.health.inventory.cuda_version)
    return DriverStatus(version=version, cuda_version=cuda_version)


def _build_runtime_status(state: NodeState) -> RuntimeStatus | None:
    if not (runtime := state.toolkit.runtime):
        return None
    stage = state.toolkit.restart_stage
    return RuntimeStatus(
        name=runtime.name,
        version=runtime.version,
        cdi=bool(runtime.cdi_directories),
        restart=stage and stage.value,
    )


def _build_passthrough_statuses(phase: Phase, state: NodeState) -> list[PassthroughGPU]:
    gpu_addresses = {device.address for device in state.get_advertised_gpus(phase)}
    schedulable = gpu_addresses & state.dra.dynamic_vfio_gpus
    schedulable |= {device.address for device in state.advertised_passthrough_gpus}
    container_addresses = {device.address for device in state.health.devices}
    return [
        PassthroughGPU(
            pci_address=device.address,
            ids=device.pci_device.ids,
            iommu_group=device.pci_device.group.number if device.pci_device.group else None,
            bound=device.is_detached and device.address not in container_addresses,
            resource=None if state.uses_dra else device.resource,
            schedulable=device.address in schedulable,
            reason=device.blocker.reason.name if device.blocker else None,
            message=truncate_message(device.blocker.message) if device.blocker else None,
        )
        for device in state.passthrough.devices
        if state.uses_dra or device.state is not BindingState.AVAILABLE
    ]


def _build_gpu_status(device: GPUDevice, state: NodeState, *, is_schedulable: bool) -> GPU:
    info, hardware, check = device.info, state.health.hardware, device.check
    memory_mib, memory_source = device.get_memory(hardware) or (None, None)
    sources = {
        "memoryMiB" if name == "memory_mib" else to_camel(name): str(source)
        for name, source in info.sources.items()
        if name != "integrated"
    } | ({"memoryMiB": "System"} if memory_source == "System" else {})
    failed_calls = degradation.get_failed_calls(device, hardware)
    is_uninspected = device.fault is not None and device.fault.reason is Reason.DriverNotReady
    own_blocker = None if is_uninspected else device.blocker
    blocker = None
    if not is_schedulable:
        node_blocker = next(iter(state.blockers), None)
        blocker = own_blocker or state.get_allocation_blocker(device) or node_blocker
    reset = _get_reset_progress(device, state)
    if blocker and reset:
        blocker = blocker.with_detail(reset.detail)
    is_faulty_on_trial = own_blocker and device.fault and device.history.state is GPUState.ON_TRIAL
    config = next(map(state.get_replica_config, device.units), ReplicaConfig())
    is_partitioned = device.geometry is not None and device.geometry.is_partitioned
    instances = [_build_instance_status(unit, state) for unit in device.units]
    return GPU(
        pci_address=device.address,
        uuid=info.uuid,
        name=info.name,
        device_node=info.device_node,
        numa_node=device.pci.numa_node if device.pci else None,
        compute_capability=_format_version(info.compute_capability),
        memory_mib=memory_mib,
        memory_source=memory_source,
        sources=sources or None,
        nvml={function.value: call.outcome.value for function, call in failed_calls.items()}
        or None,
        xid_source=degradation.get_xid_source(
            device, hardware, kernel_log=state.health.is_kernel_log_readable
        ),
        proof=("Kernel" if check.ran_kernel else "Workload")
        if check and check.passed and not check.deferred
        else None,
        state=(GPUState.WITHDRAWN if is_faulty_on_trial else device.history.state).value,
        healthy=device.healthy,
        reset=reset.stage.value if reset else None,
        replicas=config.replicas if config.is_shared else None,
        resource=config.resource if config.is_shared and not is_partitioned else None,
        mps=str(config.mps) if config.mps and not is_partitioned else None,
        instances=instances if is_partitioned else None,
        schedulable=is_schedulable,
        reason=blocker.reason.name if blocker else None,
        message=truncate_message(blocker.message) if blocker else None,
    )


def _build_instance_status(unit: AllocatableUnit, state: NodeState) -> MIGInstance:
    sharing = state.sharing.get(unit.uuid)
    resource = sharing.config.resource if sharing else None
    return MIGInstance(uuid=unit.uuid, profile=unit.profile or "", resource=resource)


def _get_reset_progress(device: GPUDevice, state: NodeState) -> ResetProgress | None:
    incident = device.history.incident
    if incident and incident.reset_failure:
        return ResetProgress(ResetStage.FAILED, "")
    if incident and incident.reset_tried:
        return ResetProgress(ResetStage.DONE, "It has been reset.")
    return state.health.resets.get(device.info.uuid or "")


def _format_version(version: tuple[int, int] | None) -> str | None:
    return f"{version[0]}.{version[1]}" if version else None
