"""Maintains the CDI spec and the runtime's configuration, and builds container allocations."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.toolkit import Toolkit
from stoker.components.base import Component
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.managed_files import FileContent, ManagedFiles, ManagedSymlink
from stoker.components.toolkit.agent.config_rollback import roll_back_config
from stoker.components.toolkit.agent.configurator import RuntimeConfigurator
from stoker.components.toolkit.agent.restarter import RuntimeRestarter
from stoker.components.toolkit.snapshot import ToolkitSnapshot, build_toolkit_status
from stoker.components.toolkit.status import RuntimeConfigState, describe_toolkit
from stoker.core.hardware import DriverFiles, HardwareSnapshot, RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.host import cdi, container_edits
from stoker.host.cdi_hook import INSTALLED_PATH, CDIHook, describe_rejected_hook, find_hook
from stoker.host.container_edits import SPEC_NAME, ContainerEditsBuilder
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import nvidia
from stoker.kubelet.cri import CRIClient
from stoker.kubelet.device_plugin_service import ContainerAllocation
from stoker.kubelet.pod_resources import fetch_pods_by_gpu

_CHAR_LINK_DIRECTORY = "/dev/char"


class ToolkitComponent(Component[None]):
    def __init__(
        self,
        host: HostFilesystem,
        managed_files: ManagedFiles,
        cri_client: CRIClient,
        request_reconcile: Callable[[], None] = lambda: None,
    ) -> None:
        self._host = host
        self._managed_files = managed_files
        self._cri_client = cri_client
        self._restarter = RuntimeRestarter(host, cri_client, request_reconcile)
        self._configurator = RuntimeConfigurator(host, self._restarter)
        self._edits: ContainerEditsBuilder | None = None
        self._uses_cdi = False
        self._leftovers: list[str] | None = None
        self._render_inputs: object = None
        self._rendered_files: dict[str, FileContent] = {}

    async def run(self) -> None:
        await self._restarter.run()

    async def configure(
        self,
        spec: GPUNodeSpec,
        health: HealthSnapshot,
        *,
        is_non_nvidia: bool = False,
        has_permit: bool = False,
    ) -> ToolkitSnapshot:
        """Write the CDI spec and configure the runtime. A failure falls back to plain mounts."""
        with suppress(OSError):
            self._restarter.repair_journal()
        runtime = await self._cri_client.get_runtime_info()
        self._edits, self._uses_cdi, self._leftovers = _create_edits(health), False, None
        settings = spec.toolkit
        if is_non_nvidia:
            settings = settings.model_copy(update={"nvidia_runtime": "None"})
        # CDI that a change has just enabled is disabled again if the change is rolled back.
        is_unconfirmed = (attempt := self._restarter.active_attempt) is not None and attempt.cdi
        has_cdi = runtime is not None and bool(runtime.cdi_directories)
        uses_cdi = settings.enabled and has_cdi and not is_unconfirmed
        search_paths = spec.driver.search_paths
        hook = find_hook(self._host, search_paths) if uses_cdi and not is_non_nvidia else None
        directory = cdi.select_spec_directory(self._host, runtime)
        self._edits = self._keep_unlisted_instances(self._edits, health, directory)
        inputs = self._edits, directory, hook
        if has_changed := inputs != self._render_inputs:
            self._render_inputs, self._rendered_files = inputs, _render_spec_files(*inputs)
        files = self._rendered_files if settings.enabled else {}
        try:
            if has_changed:  # An old spec in a later directory would override the new one.
                self._managed_files.adopt_files(self._list_spec_paths(runtime))
            self._managed_files.sync_files(files | _build_char_links(health.hardware))
        except OSError as error:
            failure = Diagnostic(Reason.HostWriteFailed, self._host.format_error(error))
            return ToolkitSnapshot(runtime, status=build_toolkit_status(failure))
        self._uses_cdi = uses_cdi

        config = RuntimeConfigState()
        if runtime:
            config = await self._configurator.reconcile(settings, runtime, has_permit=has_permit)
        if error_detail := self._check_nvidia_runtime(settings, runtime, config):
            diagnostic = Diagnostic(Reason.NvidiaRuntimeUnavailable, error_detail)
        elif is_non_nvidia and uses_cdi and not config.diagnostic:
            diagnostic = Diagnostic(Reason.CDI, "Pods get their devices through CDI.")
        else:
            diagnostic = describe_toolkit(settings, runtime, config, has_hook=hook is not None)
        if (
            runtime
            and uses_cdi
            and (unread := cdi.describe_unread_directories(self._host, runtime))
        ):
            cause = (
                config.cdi_blocker if settings.configure_runtime and not diagnostic.detail else ""
            )
            diagnostic = diagnostic.with_detail(f"{unread} {cause}")
            diagnostic = diagnostic.with_detail(f"The CDI spec is in {directory}.")
        if diagnostic.reason is Reason.CDIWithoutHook and (
            rejection := describe_rejected_hook(self._host, search_paths)
        ):
            diagnostic = diagnostic.with_detail(rejection)
        status = build_toolkit_status(diagnostic, config.variant)
        return ToolkitSnapshot(runtime, directory if uses_cdi else None, config.stage, status)

    async def preview_changes(self, settings: Toolkit) -> tuple[RuntimeInfo | None, str | None]:
        """Return the runtime, and a description of what `configure` would change in it."""
        runtime = await self._cri_client.get_runtime_info()
        return runtime, self._configurator.preview_changes(settings, runtime) if runtime else None

    async def restore_runtime(self) -> list[str] | None:
        """Roll back the runtime's configuration. Raises OSError.

        Return a sentence about each thing that stays on the node, or None until it has finished.
        """
        self._uses_cdi = False
        if self._leftovers is not None:
            return self._leftovers
        pods_by_gpu = await fetch_pods_by_gpu(self._host, self._cri_client.list_sandboxes)
        leftovers = await roll_back_config(
            self._host, self._restarter, self._cri_client, gpu_pods=pods_by_gpu
        )
        if leftovers is None:
            return None
        self._restarter.erase_journal()
        runtime = await self._cri_client.get_runtime_info()
        self._managed_files.adopt_files([*self._list_spec_paths(runtime), INSTALLED_PATH])
        if pods_by_gpu:
            # /dev is recreated at each boot, so the links do not outlive the pods for long.
            self._managed_files.orphan_directory(_CHAR_LINK_DIRECTORY)
            users = format_list(sorted({pod for pods in pods_by_gpu.values() for pod in pods}))
            leftovers.append(
                f"The links in {_CHAR_LINK_DIRECTORY} stay until the next boot, for {users}. A "
                "container that got its GPUs through CDI cannot get them again if it restarts."
            )
        self._leftovers = leftovers
        return leftovers

    def delete_files(self) -> None:
        """Delete every file that the agent has created, and its checkpoint. Raises OSError."""
        self._managed_files.erase()

    def build_allocation(self, uuids: Sequence[str]) -> ContainerAllocation:
        """Return what a container needs to use the GPUs or MIG instances `uuids`."""
        assert self._edits is not None
        # A runtime that has just restarted may now have CDI disabled, and would ignore CDI devices.
        if self._uses_cdi and self._cri_client.is_same_process:
            cdi_devices = [f"{names.CDI_KIND}={uuid}" for uuid in uuids]
            return ContainerAllocation(container_edits.ENVIRONMENT, cdi_devices)
        nodes = dict.fromkeys(node for uuid in uuids for node in self._edits.gpu_nodes[uuid])
        return ContainerAllocation(
            container_edits.ENVIRONMENT,
            device_nodes=[*self._edits.control_nodes, *nodes],
            mounts=self._edits.build_plain_mounts(),
        )

    def _check_nvidia_runtime(
        self, settings: Toolkit, runtime: RuntimeInfo | None, config: RuntimeConfigState
    ) -> str | None:
        """Return why the host's NVIDIA runtime would not find the driver."""
        assert self._edits is not None
        if not (runtime and runtime.has_nvidia_handler) or config.diagnostic:
            return None
        driver_root = self._edits.files.root if settings.nvidia_source == "Host" else ""
        return nvidia.check_driver_root_setting(self._host, driver_root)

    def _keep_unlisted_instances(
        self, edits: ContainerEditsBuilder, health: HealthSnapshot, directory: str
    ) -> ContainerEditsBuilder:
        """Keep the spec's MIG instances that NVML cannot list, so their containers can restart."""
        parent_nodes = {
            device.info.device_node
            for device in health.devices
            if device.info.mig_enabled and device.geometry is None
        }
        if not parent_nodes:
            return edits
        gpu_nodes, numbers = dict(edits.gpu_nodes), dict(edits.device_numbers)
        spec_text = self._host.read_text(f"{directory}/{SPEC_NAME}") or ""
        for uuid, nodes in container_edits.parse_mig_devices(spec_text).items():
            if not parent_nodes.isdisjoint(nodes):
                gpu_nodes[uuid], numbers = list(nodes), nodes | numbers
        return replace(edits, gpu_nodes=gpu_nodes, device_numbers=numbers)

    def _list_spec_paths(self, runtime: RuntimeInfo | None) -> list[str]:
        directories = cdi.list_spec_directories(self._host, runtime)
        return [f"{directory}/{SPEC_NAME}" for directory in directories]


def _render_spec_files(
    edits: ContainerEditsBuilder, directory: str, hook: CDIHook | None
) -> dict[str, FileContent]:
    files: dict[str, FileContent] = {hook.path: hook.source} if hook and hook.source else {}
    if edits.gpu_nodes:  # The runtime logs an error for a spec with no devices.
        spec = json.dumps(edits.build_cdi_spec(hook), indent=2) + "\n"
        files[f"{directory}/{SPEC_NAME}"] = spec.encode()
    return files


def _build_char_links(hardware: HardwareSnapshot) -> dict[str, FileContent]:
    """systemd finds devices by these links. Without them, a reload revokes containers' GPUs."""
    return {
        f"{_CHAR_LINK_DIRECTORY}/{numbers}": ManagedSymlink(f"../{path.removeprefix('/dev/')}")
        for path, numbers in _get_device_numbers(hardware).items()
        if path.startswith("/dev/nvidia")
    }


def _get_device_numbers(hardware: HardwareSnapshot) -> dict[str, str]:
    """Return major:minor by path for every device node, including those of MIG instances."""
    instance_nodes = {
        path: numbers
        for geometry in hardware.geometries.values()
        for instance in geometry.instances
        for compute_instance in instance.parts
        for path, numbers in compute_instance.nodes.items()
    }
    return {**hardware.device_nodes, **instance_nodes}


def _create_edits(health: HealthSnapshot) -> ContainerEditsBuilder:
    """Unhealthy GPUs stay in the spec, because their containers could not restart otherwise."""
    hardware = health.hardware
    gpu_nodes = {
        uuid: [
            path
            for path in (node, *(device.pci.drm_nodes if device.pci else ()))
            if path in hardware.device_nodes
        ]
        for device in health.devices
        if (uuid := device.info.uuid)
        and (node := device.info.device_node)
        and node in hardware.device_nodes
    }
    gpu_nodes |= {
        instance.uuid: [device.info.device_node or "", *instance.nodes]
        for device in health.devices
        if device.geometry and device.info.uuid in gpu_nodes
        for _, instance in device.geometry.iter_compute_instances()
    }
    # A node whose GPUs are all bound to vfio-pci may have no driver.
    files = hardware.files or DriverFiles("", {})
    control_nodes = [
        node for node in container_edits.CONTROL_NODES if node in hardware.device_nodes
    ]
    numbers = _get_device_numbers(hardware)
    return ContainerEditsBuilder(files, control_nodes, gpu_nodes, device_numbers=numbers)
