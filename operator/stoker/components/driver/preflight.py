"""Determines who owns a node's driver, and whether an installer may start or stop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import (
    DriverBuild,
    InstallerSpec,
    InstallerStep,
    InstallerWarning,
    Platform,
)
from stoker.components.driver import builds
from stoker.core.hardware import COMMUNITY_DRIVERS, GPUProcess, HardwareSnapshot, PciGPU
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

NETWORK_OPERATOR_LABEL = "network.nvidia.com/operator.mofed.wait"
TRANSIENT_DRIVER_REASONS = (Reason.InstallingDriver, Reason.WaitingForNetworkDriver)
STOPPED_STEPS = (InstallerStep.STOP, InstallerStep.UNLOAD)
UNLOADING_STEPS = (InstallerStep.DRAIN, *STOPPED_STEPS)


@dataclass(frozen=True)
class InstallerState:
    """The driver's state according to the kernel and the installer's run directory."""

    is_loaded: bool
    permit: str | None = None
    """The revision that may start, or an empty string. None if none was permitted in this boot."""
    has_started: bool = False
    """Whether an installer has run, and not cleaned up after itself."""
    ready_revision: str | None = None
    """The revision whose startup probe has passed, while its installer runs."""
    is_mounted: bool = False
    """Whether an installer has mounted its root, which is its last step."""
    is_abandoned: bool = False
    """Whether another stack's installer has exited without cleaning up."""

    def get_owner(self, *, installed_on_host: bool) -> Literal["Host", "Stoker", "Nobody"]:
        """A driver on the node's disk belongs to the host, as the next boot loads it."""
        if self.is_abandoned and not installed_on_host:
            return "Nobody"
        if (installed_on_host and not self.has_started) or (self.is_loaded and self.permit is None):
            return "Host"
        return "Stoker" if self.is_loaded else "Nobody"

    def is_ready_for(self, spec: InstallerSpec | None) -> bool:
        return (
            self.is_loaded
            and bool(self.ready_revision)
            and (not spec or self.ready_revision == spec.current.revision)
        )


def check_nouveau(
    gpus: tuple[PciGPU, ...], distribution: str, unload_error: str = ""
) -> Diagnostic | None:
    if not (bound := next((gpu for gpu in gpus if gpu.driver in COMMUNITY_DRIVERS), None)):
        return None
    module = "nouveau" if bound.driver == "nouveau" else "nova_core"
    rebuild_command = (
        "update-initramfs -u" if distribution in ("ubuntu", "debian") else "dracut --force"
    )
    diagnostic = Diagnostic(Reason.NouveauBound, f"GPU {bound.address} is bound to {module}.")
    return diagnostic.with_detail(unload_error).with_detail(
        f"On the node, run `echo 'blacklist {module}' | "
        f"sudo tee /etc/modprobe.d/blacklist-{module}.conf && sudo {rebuild_command}`, then reboot."
    )


def check_install_preconditions(spec: GPUNodeSpec, platform: Platform) -> Diagnostic | None:
    """Return why the node cannot install the driver in `spec.installer`, or the default."""
    installer = spec.installer
    if installer and platform.owner == "Stoker":
        return None
    default = builds.get_node_target(
        spec.driver, builds.resolve_target(spec.driver, None), platform
    )
    config = installer.current.recipe if installer else default
    build = builds.resolve_build(config, platform, "")
    return build if isinstance(build, Diagnostic) else None


def describe_installation(spec: InstallerSpec | None, state: InstallerState) -> Diagnostic:
    if spec is None:
        return Diagnostic(Reason.InstallingDriver, "Waiting for the controller to choose a driver.")
    # NVIDIA's installer does not exit when modprobe fails.
    if state.is_mounted and not state.is_loaded and not spec.notice:
        return Diagnostic(Reason.ModulesRefused).with_subject(_format_build(spec.current))
    return parse_notice(spec.notice) or Diagnostic(
        Reason.InstallingDriver, f"Installing {_format_build(spec.current)}."
    )


def describe_loaded_driver(
    hardware: HardwareSnapshot, spec: GPUNodeSpec, *, is_abandoned: bool = False
) -> Diagnostic:
    version = hardware.module_version
    if is_abandoned and hardware.files and hardware.files.root:
        detail = f"Driver {version} remains from NVIDIA's container, and will not survive a reboot."
        return Diagnostic(Reason.DriverLoaded, detail)
    if spec.installer:
        detail = f"Driver {version} is loaded, from {_format_build(spec.installer.current)}."
        return Diagnostic(Reason.DriverLoaded, detail)
    diagnostic = Diagnostic(Reason.DriverLoaded, f"The pre-installed driver {version} is loaded.")
    return (
        diagnostic.with_detail(f"Stoker has {', '.join(hardware.repairs)}.")
        if hardware.repairs
        else diagnostic
    )


def add_host_driver_hint(fault: Diagnostic, platform: Platform, spec: GPUNodeSpec) -> Diagnostic:
    if fault.reason is Reason.DriverNotFound and platform.owner == "Host" and spec.driver.enabled:
        return fault.with_detail("Stoker installs none while a driver's libraries are on the node.")
    return fault


def _format_build(build: DriverBuild) -> str:
    return f"{build.image}, with the {build.module_type.lower()} kernel modules"


def is_build_current(spec: InstallerSpec, platform: Platform) -> bool:
    """Return whether the current build of `spec` is still the right one for `platform`."""
    build = builds.resolve_build(spec.current.recipe, platform, "")
    return isinstance(build, DriverBuild) and builds.is_same_driver(build, spec.current)


def get_network_driver(
    spec: InstallerSpec | None, label: str | None, *, ready: bool
) -> Literal["Host", "NetworkOperator"]:
    """The label is also false if the Network Operator has no driver, and just after a reboot."""
    is_unchanged = (
        label is not None and spec is not None and spec.current.peermem == "NetworkOperator"
    )
    return "NetworkOperator" if ready or label == "true" or is_unchanged else "Host"


def check_driver_in_use(
    spec: InstallerSpec,
    allocations: Mapping[str, Sequence[str]] | None,
    processes: Sequence[GPUProcess],
) -> Diagnostic | None:
    """Return why the driver cannot be unloaded.

    `allocations` has each GPU's pods, or is None if unknown.
    """
    pods = sorted({pod for item in (allocations or {}).values() for pod in item})
    other_processes = format_list([str(item) for item in processes if item.pod_name not in pods])
    process_detail = f"A GPU is held open by {other_processes}." if other_processes else ""
    if unkillable := [str(item) for item in processes if item.unkillable]:
        return Diagnostic(Reason.DriverStuck, f"{format_list(unkillable)} cannot be killed.")
    if allocations is None:
        blocker = Diagnostic(
            Reason.WaitingForPods, "The kubelet does not report which pods have GPUs."
        )
        blocker = blocker.with_detail(
            "If it has a custom --root-dir, set the chart's paths.kubelet."
        )
    elif pods:
        blocker = Diagnostic(Reason.WaitingForPods, f"GPUs are in use by {format_list(pods)}.")
        blocker = parse_notice(spec.notice) or blocker
    elif process_detail:
        blocker, process_detail = Diagnostic(Reason.GPUHeld, process_detail), ""
    else:
        return None
    return Diagnostic(
        blocker.reason if spec.next else Reason.DriverInUse,
        blocker.with_detail(process_detail).detail,
    )


def parse_notice(notice: InstallerWarning | None) -> Diagnostic | None:
    """Return `notice` as a diagnostic.

    A newer controller may use a reason that this release lacks.
    """
    if notice is None:
        return None
    return Diagnostic(Reason.__members__.get(notice.reason, Reason.InstallerFailed), notice.detail)
