"""Constructs the agent's components. No other module does."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from stoker.agent.node_client import NodeClient
from stoker.api import names
from stoker.api.gpunode import AgentInfo, GPUNodeSpec
from stoker.components.accelerators.plan import AcceleratorPlan
from stoker.components.adoption.agent.component import AdoptionComponent
from stoker.components.base import AgentContext, Component, LazyComponent
from stoker.components.checkpoint import CheckpointStore
from stoker.components.compute_domains.plan import ComputeDomainPlan
from stoker.components.device_plugin.agent.component import DevicePluginComponent
from stoker.components.device_state import DeviceStateStore
from stoker.components.dra.agent.component import DRAComponent
from stoker.components.dra.agent.gpu_claim_handler import GPUClaimHandler
from stoker.components.driver.agent.component import DriverComponent
from stoker.components.health.agent.component import HealthComponent
from stoker.components.health.agent.cuda_checker import CudaChecker
from stoker.components.health.agent.fallback_discovery import FallbackDiscovery
from stoker.components.health.agent.gpu_resetter import GPUResetter
from stoker.components.health.agent.hardware_poller import HardwarePoller
from stoker.components.health.agent.xid_collector import XidCollector
from stoker.components.managed_files import ManagedFiles
from stoker.components.mig.agent.layout_applier import LayoutApplier
from stoker.components.mig.agent.manager import GPUAccessLock, MIGManager
from stoker.components.monitoring.agent.allocation_poller import AllocationPoller
from stoker.components.monitoring.agent.component import MonitoringComponent
from stoker.components.monitoring.agent.counters_watcher import CountersWatcher
from stoker.components.monitoring.agent.memory_monitor import MemoryPressureMonitor
from stoker.components.monitoring.agent.sensor_poller import SensorPoller
from stoker.components.monitoring.agent.usage_collector import UsageCollector
from stoker.components.mps.agent.component import MPSComponent
from stoker.components.mps.agent.compute_mode import ComputeModeManager
from stoker.components.passthrough.agent.component import PassthroughComponent
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.components.reconfiguration.agent.component import ReconfigurationComponent
from stoker.components.status import ComponentStatus, merge_statuses
from stoker.components.toolkit.agent.component import ToolkitComponent
from stoker.core.mig_geometry import MIGGeometry
from stoker.gpu.cuda import CudaClient
from stoker.gpu.kernel_log import KernelLog
from stoker.gpu.mig import MIGClient
from stoker.gpu.nvml import NvmlClient
from stoker.gpu.procfs import ProcfsReader
from stoker.gpu.sensors import SensorClient
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.filesystem import HostFilesystem
from stoker.kube.client import Client
from stoker.kubelet.container_resolver import ContainerResolver
from stoker.kubelet.cri import CRIClient
from stoker.kubelet.device_plugin_service import ContainerAllocation
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.node.plan import NodePlan
from stoker.process.timeouts import Timing
from stoker.vendors import load_families
lazy from stoker.components.accelerators.agent.component import AcceleratorComponent
lazy from stoker.components.compute_domains.agent.component import ComputeDomainComponent

# A dataclass evaluates its annotations, which would trigger the lazy imports. An alias does not.
type _LazyComputeDomains = LazyComponent[ComputeDomainComponent, ComputeDomainPlan]
type _LazyAccelerators = LazyComponent[AcceleratorComponent, AcceleratorPlan]


@dataclass(frozen=True)
class Components:
    """Every field is run, suspended and awaited at removal through the Component protocol."""

    adoption: AdoptionComponent
    driver: DriverComponent
    health: HealthComponent
    toolkit: ToolkitComponent
    passthrough: PassthroughComponent
    reconfiguration: ReconfigurationComponent
    compute_domains: _LazyComputeDomains
    accelerators: _LazyAccelerators
    device_plugin: DevicePluginComponent
    dra: DRAComponent
    mps: MPSComponent
    monitoring: MonitoringComponent

    def __iter__(self) -> Iterator[Component[Any]]:
        return iter(vars(self).values())

    def apply(self, plan: NodePlan) -> ComponentStatus:
        """Give each component its part of `plan`, without yielding to the event loop."""
        return merge_statuses(
            self.compute_domains.apply(plan.compute_domains),
            self.accelerators.apply(plan.accelerators),
            self.device_plugin.apply(plan.device_plugin),
            self.dra.apply(plan.dra),
            self.mps.apply(plan.mps),
            self.reconfiguration.apply(plan.reconfiguration),
        )


def create_context(
    client: Client,
    host: HostFilesystem,
    node_name: str,
    agent_info: AgentInfo,
    timing: Timing,
    request_reconcile: Callable[[], None],
) -> AgentContext:
    """Load the node's state files, and create the clients that the components share."""
    checkpoint = CheckpointStore(host)

    def record_device_state_file(exists: bool) -> None:
        # A node that Stoker does not manage, or has released, must get no checkpoint file.
        if checkpoint.state.spec is not None:
            checkpoint.update(has_device_state=exists)

    # Not the toolkit's CRI client, which must be the first to notice that the runtime restarted.
    container_resolver = ContainerResolver(host, CRIClient(host, agent_info.pod_uid))
    return AgentContext(
        node_name=node_name,
        host=host,
        client=client,
        timing=timing,
        checkpoint=checkpoint,
        device_state=DeviceStateStore(host, agent_info.boot_id, record_device_state_file),
        pod_resources=PodResourcesClient(host, container_resolver.list_sandboxes),
        container_resolver=container_resolver,
        request_reconcile=request_reconcile,
    )


def create_components(
    context: AgentContext,
    node_client: NodeClient,
    agent_info: AgentInfo,
    *,
    namespace: str,
    temp_directory: Path,
    stop_scheduling: Callable[[], Awaitable[None]],
) -> Components:
    host, timing, trigger = context.host, context.timing, context.request_reconcile
    workers = _GPUWorkers(context, agent_info.boot_id, temp_directory)
    compute_mode = ComputeModeManager(host, context.device_state, timing)
    health = HealthComponent(
        context,
        agent_info.boot_id,
        workers.gpu_lock,
        hardware_poller=workers.hardware_poller,
        xid_collector=workers.xid_collector,
        cuda_checker=workers.cuda_checker,
        fallback_discovery=workers.fallback_discovery,
        resetter=workers.resetter,
        mig_manager=workers.mig_manager,
    )
    driver = DriverComponent(host)
    toolkit = ToolkitComponent(
        host, ManagedFiles(host, context.checkpoint), CRIClient(host, agent_info.pod_uid), trigger
    )
    passthrough = PassthroughComponent(context, workers.vfio_binder)

    def allocate_gpus(uuids: Sequence[str]) -> ContainerAllocation:
        health.record_allocation(uuids)
        return toolkit.build_allocation(uuids)

    device_plugin = DevicePluginComponent(context, allocate_gpus, stop_scheduling)
    claim_handler = GPUClaimHandler(
        context, workers.mig_manager, compute_mode, workers.vfio_binder, health.record_allocation
    )
    return Components(
        adoption=AdoptionComponent(
            context, context.container_resolver.list_sandboxes, driver, toolkit
        ),
        driver=driver,
        health=health,
        toolkit=toolkit,
        passthrough=passthrough,
        reconfiguration=ReconfigurationComponent(
            context,
            node_client,
            LayoutApplier(workers.mig_manager, context.device_state, timing, trigger),
            passthrough,
            lambda: workers.cuda_checker.checks,
        ),
        compute_domains=LazyComponent(
            lambda: ComputeDomainComponent(context), partial(_needs_compute_domains, context)
        ),
        accelerators=LazyComponent(
            lambda: AcceleratorComponent(context), partial(_needs_accelerators, context)
        ),
        device_plugin=device_plugin,
        dra=DRAComponent(context, claim_handler),
        mps=MPSComponent(context, compute_mode, device_plugin.list_pods_by_replica),
        monitoring=_create_monitoring(context, workers, agent_info.pod_uid, namespace),
    )


class _GPUWorkers:
    """The workers that open the GPUs. They share one lock, and one directory of libraries."""

    def __init__(self, context: AgentContext, boot_id: str, temp_directory: Path) -> None:
        host, timing, trigger = context.host, context.timing, context.request_reconcile
        saved, device_state = context.checkpoint.state, context.device_state
        libraries = DriverLibraryDirectory(host, temp_directory / "driver")
        environment = libraries.environment
        cuda_client = CudaClient(environment, timing)
        log_position = saved.kernel_log_position if saved.boot_id == boot_id else None

        self.gpu_lock = lock = asyncio.Lock()
        self.xid_collector = XidCollector(KernelLog(host, log_position), trigger)
        self.sensor_poller = SensorPoller(SensorClient(environment, timing), timing)
        nvml_client = NvmlClient(environment, timing, self.xid_collector.record_xid)
        self.hardware_poller = poller = HardwarePoller(
            host, libraries, nvml_client, timing, trigger, [self.sensor_poller]
        )
        self.cuda_checker = CudaChecker(
            host,
            cuda_client,
            lock,
            timing,
            saved.passed_checks,
            trigger,
            context.pod_resources,
            self._get_geometry,
        )
        access = GPUAccessLock(lock, self.cuda_checker.cancel_check, poller.release_gpus)
        self.vfio_binder = VfioBinder(host, device_state, access, timing, trigger)
        mig_client = MIGClient(host, environment, timing)
        self.mig_manager = MIGManager(
            host, mig_client, cuda_client, device_state, access, timing, trigger
        )
        self.fallback_discovery = FallbackDiscovery(
            ProcfsReader(host, timing), cuda_client, lock, timing, trigger
        )
        self.resetter = GPUResetter(
            host, poller, context.pod_resources, device_state, lock, timing, trigger
        )

    def _get_geometry(self, uuid: str) -> MIGGeometry | None:
        return self.mig_manager.geometries.get(uuid)


def _create_monitoring(
    context: AgentContext, workers: _GPUWorkers, pod_uid: str, namespace: str
) -> MonitoringComponent:
    host, resolver, trigger = context.host, context.container_resolver, context.request_reconcile
    sensor_poller = workers.sensor_poller
    return MonitoringComponent(
        context,
        sensor_poller=sensor_poller,
        usage_collector=UsageCollector(host, resolver, pod_uid),
        allocation_poller=AllocationPoller(context.pod_resources, resolver),
        memory_monitor=MemoryPressureMonitor(
            host,
            resolver,
            context.checkpoint,
            context.timing,
            sensor_poller.request_sample,
            trigger,
        ),
        counters_watcher=CountersWatcher(context.client, namespace, trigger),
        xid_counter=workers.xid_collector.counter,
    )


def _needs_compute_domains(context: AgentContext, spec: GPUNodeSpec) -> bool:
    """A previous agent's claim or IMEX daemon is taken over, even if `spec` disables domains."""
    return (
        spec.compute_domains.enabled
        or names.CHANNEL_DRIVER in context.device_state.state.simple_claims
        or context.host.resolve_path(names.IMEX_DIRECTORY).exists()
    )


def _needs_accelerators(context: AgentContext, spec: GPUNodeSpec) -> bool:
    claimed_drivers = context.device_state.state.simple_claims.keys() & load_families()
    return bool(spec.accelerators.drivers or claimed_drivers)
