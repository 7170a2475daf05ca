"""Detects another GPU stack on the node, and previews the adoption of such a node.

It changes nothing and opens no GPU, so the other stack can still unload its driver or repartition
its GPUs.
"""

import asyncio
from collections.abc import Sequence

from stoker.api.adoption import ComponentRole, ConflictingComponent
from stoker.api.gpunode import GPUNodeSpec
from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.components.adoption import conflicts
from stoker.components.adoption.preview import PreviewInput, build_observation
from stoker.components.adoption.snapshot import AdoptionSnapshot, UnmanagedNode
from stoker.components.base import AgentContext, Component
from stoker.components.driver.agent.component import DriverComponent
from stoker.components.driver.agent.installer_files import get_installer_pod_pid
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.agent.component import ToolkitComponent
from stoker.core.devices import GPUDevice
from stoker.core.hardware import GPUInfo, HardwareSnapshot, PciGPU
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import NodeView
from stoker.gpu import pci, sysfs
from stoker.kubelet.cri import SANDBOX_READY, get_pod_key
from stoker.kubelet.other_plugins import OtherPlugin, find_other_plugins
from stoker.kubelet.pod_resources import SandboxLister
from stoker.vendors import load_families
lazy from stoker.components.accelerators.agent.discovery import AcceleratorScanner


class AdoptionComponent(Component[None]):
    def __init__(
        self,
        context: AgentContext,
        list_sandboxes: SandboxLister,
        driver: DriverComponent,
        toolkit: ToolkitComponent,
    ) -> None:
        self._host = context.host
        self._checkpoint = context.checkpoint
        self._pod_resources = context.pod_resources
        self._list_sandboxes = list_sandboxes
        self._driver = driver
        self._toolkit = toolkit
        self._other_plugins: Sequence[OtherPlugin] = ()
        self._conflicts: list[ConflictingComponent] = []

    @property
    def other_plugins(self) -> Sequence[OtherPlugin]:
        """The other stacks' kubelet plugins that the last call of `observe` found."""
        return self._other_plugins

    def is_managed(self, spec: GPUNodeSpec) -> bool:
        """Return whether Stoker has already taken over the node."""
        return self._checkpoint.state.spec is not None or spec.installer is not None

    async def observe(
        self, spec: GPUNodeSpec, node: NodeView, *, has_layout: bool = False
    ) -> AdoptionSnapshot:
        is_managed = self.is_managed(spec)
        self._other_plugins = await find_other_plugins(self._host)
        if is_managed:
            self._conflicts = await self._find_managed_conflicts(spec, has_layout=has_layout)
            if not self._conflicts:
                has_gpus = bool(self._checkpoint.state.inventory.gpus or spec.installer)
                return AdoptionSnapshot(status=_build_managed_status(spec, has_gpus=has_gpus))
        gpus = list(sysfs.iter_gpus(self._host))
        driver_pid = get_installer_pod_pid(self._host) if gpus else None
        if not is_managed:
            self._conflicts = await self._find_all_conflicts(spec, driver_pid) if gpus else []
        observe_only = spec.adoption.observe_only
        accelerators = await self._scan_accelerators(spec) if observe_only else []
        if not (self._conflicts or (observe_only and (gpus or accelerators))):
            return AdoptionSnapshot()
        has_driver_container = driver_pid is not None and not spec.installer
        return AdoptionSnapshot(
            await self._describe_node(
                spec, node, gpus, accelerators, has_driver_container=has_driver_container
            )
        )

    async def _find_managed_conflicts(
        self, spec: GPUNodeSpec, *, has_layout: bool
    ) -> list[ConflictingComponent]:
        """On a managed node, the runtime is queried only if there is a sign of another stack."""
        has_sign = spec.rivals or self._other_plugins or self._conflicts
        pods = await self._find_conflicting_pods() if has_sign else []
        if not self._conflicts:  # Once another stack has the node, all of its pods must leave.
            pods = conflicts.find_disruptive_conflicts(
                pods, manages_driver=spec.installer is not None, has_layout=has_layout
            )
        plugins = (plugin.component for plugin in self._other_plugins)
        return conflicts.filter_conflicts(spec, [*pods, *plugins])

    async def _find_all_conflicts(
        self, spec: GPUNodeSpec, driver_pid: int | None
    ) -> list[ConflictingComponent]:
        components = [*(spec.rivals or ()), *await self._find_conflicting_pods()]
        components += [plugin.component for plugin in self._other_plugins]
        if driver_pid:
            components.append(_make_conflict(ComponentRole.DRIVER, f"process {driver_pid}"))
        if await self._pod_resources.list_allocations() is None:
            components += self._conflicts
        components += [
            _make_conflict(ComponentRole.DEVICE_PLUGIN, f"the kubelet has {resource} from it")
            for resource in await self._pod_resources.list_allocatable_resources()
        ]
        components += [
            _make_conflict(ComponentRole.WORKLOAD, f"pod {pod}")
            for pod in self._pod_resources.unmatched_pods
        ]
        return conflicts.filter_conflicts(spec, components)

    async def _find_conflicting_pods(self) -> list[ConflictingComponent]:
        """Keep the last result while the runtime is down: NVIDIA's toolkit restarts it on exit."""
        if (sandboxes := await self._list_sandboxes()) is None:
            return self._conflicts
        roles = {plugin.component.role for plugin in self._other_plugins}
        has_only_channels = (
            ComponentRole.CHANNEL_DRIVER in roles and ComponentRole.DRA_DRIVER not in roles
        )
        return [
            _make_conflict(role, f"pod {'/'.join(get_pod_key(sandbox))}")
            for sandbox in sorted(sandboxes, key=get_pod_key)
            if sandbox.state == SANDBOX_READY
            and (role := conflicts.get_pod_role(sandbox.labels))
            and not (has_only_channels and role is ComponentRole.DRA_DRIVER)
        ]

    async def _scan_accelerators(self, spec: GPUNodeSpec) -> list[AcceleratorDevice]:
        if not (families := [load_families()[name] for name in spec.accelerators.drivers]):
            return []
        return await asyncio.to_thread(AcceleratorScanner(self._host).scan, families)

    async def _describe_node(
        self,
        spec: GPUNodeSpec,
        node: NodeView,
        gpus: Sequence[PciGPU],
        accelerators: Sequence[AcceleratorDevice],
        *,
        has_driver_container: bool,
    ) -> UnmanagedNode:
        others, version = self._conflicts, sysfs.read_module_version(self._host)
        is_driver_removed = any(other.role == ComponentRole.DRIVER for other in others)
        platform = await self._driver.preview_platform(
            spec, node.labels, is_driver_removed=is_driver_removed
        )
        runtime, runtime_change = await self._toolkit.preview_changes(spec.toolkit)
        preview_input = PreviewInput(
            len(gpus),
            len(accelerators),
            platform,
            version,
            runtime_change,
            node.labels,
            has_driver_container,
        )
        detail = f"The node has {conflicts.format_conflicts(others)}."
        diagnostic = Diagnostic(Reason.OtherStack, detail)
        if spec.adoption.observe_only:
            diagnostic = Diagnostic(Reason.ObserveOnly).with_detail(detail if others else "")
        devices = tuple(
            GPUDevice(
                GPUInfo(gpu.address, name=pci.find_product_name(self._host, gpu.device_id)),
                gpu,
                fault=Diagnostic(Reason.DriverNotReady),
            )
            for gpu in gpus
        )
        return UnmanagedNode(
            diagnostic,
            build_observation(spec, preview_input, others),
            HealthSnapshot(HardwareSnapshot(module_version=version), devices=devices),
            tuple(accelerators),
            runtime,
        )


def _make_conflict(role: ComponentRole, source: str) -> ConflictingComponent:
    return ConflictingComponent(role=role.value, source=source)


def _build_managed_status(spec: GPUNodeSpec, *, has_gpus: bool) -> ComponentStatus:
    """Report the adoption settings that have no effect on a node that Stoker already manages."""
    unmet_settings = [Diagnostic(Reason.AlreadyManaged)] if spec.adoption.observe_only else []
    if has_gpus and (others := conflicts.filter_conflicts(spec, spec.rivals or ())):
        detail = f"The node is also meant to get {conflicts.format_conflicts(others)}."
        unmet_settings.append(Diagnostic(Reason.OtherStackIdle, detail))
    return ComponentStatus(unmet_settings=tuple(unmet_settings))
