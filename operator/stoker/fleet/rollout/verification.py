"""Determines whether a new driver has passed verification on a node, has failed, or is pending."""

from datetime import datetime, timedelta

from stoker.api.gpunode import Phase
from stoker.api.installer import DriverBuild, InstallerProgress, InstallerSpec, InstallerStep
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import FAILED_PHASES
from stoker.fleet.rollout.node import RolloutNode

# A failed CUDA check is retried within this period.
_CHECK_RETRY_PERIOD = timedelta(seconds=15)
STARTING_PHASES = (Phase.DISCOVERING, Phase.VALIDATING, Phase.ADVERTISING)


def has_passed(node: RolloutNode, spec: InstallerSpec) -> bool:
    return _is_validated(node, spec) and not _describe_lost_capacity(node, spec)


def _is_validated(node: RolloutNode, spec: InstallerSpec) -> bool:
    return (
        node.working_gpus >= (spec.proved_gpus or 1)
        and node.progress != InstallerProgress.INCOMPLETE
    )


def _describe_lost_capacity(node: RolloutNode, spec: InstallerSpec) -> str | None:
    """Applies to Verify only: afterwards, a policy edit may reduce what is allocatable."""
    if spec.step != InstallerStep.VERIFY:
        return None
    if spec.mig_layout_applied and node.layout_state not in (None, "success"):
        return "The node's MIG layout was not applied with it."
    if node.allocatable_gpus < (expected := spec.allocatable_gpus or 0):
        return f"{node.allocatable_gpus} of {expected} GPUs were allocatable with it."
    return None


def is_out_of_service(node: RolloutNode, spec: InstallerSpec) -> bool:
    """Return whether `node` is known not to work. An agent restart does not count."""
    return not node.is_ready or (
        node.is_status_current and node.phase not in STARTING_PHASES and not has_passed(node, spec)
    )


def find_failure(
    node: RolloutNode, spec: InstallerSpec, timeout: timedelta, now: datetime
) -> str | None:
    """Return why a driver that is being verified or is soaking has failed, if it has."""
    if has_passed(node, spec):
        return None
    installer, is_verifying = (
        node.get_installer_pod(spec.current.revision),
        spec.step == InstallerStep.VERIFY,
    )
    error = installer.error if installer else None
    if installer and error and installer.is_crashing:
        # The remedy refers to a log that is deleted with the pod.
        detail = error.detail if error.reason is Reason.InstallerFailed else error.message
        return f"{error.reason.name}: {detail}"
    # A fabric can take minutes to train. Installer errors are handled above.
    is_final = (
        node.is_status_current
        and not (error or spec.notice)
        and (node.is_validated or node.phase in FAILED_PHASES)
    )
    elapsed = now - node.changed_at
    lost_capacity = _describe_lost_capacity(node, spec) if _is_validated(node, spec) else None
    # Validated GPUs may still be waiting for a MIG layout or an MPS daemon.
    is_capacity_final = node.layout_state == "failed" or node.reason == Reason.DegradedRefused.name
    is_final = is_final and (is_capacity_final or not lost_capacity)
    if is_final and elapsed >= _CHECK_RETRY_PERIOD and node.reason != Reason.FabricNotReady.name:
        count = f"{node.working_gpus} of {spec.proved_gpus or 1} GPUs worked with it."
        return f"{lost_capacity or count} {node.reason}: {node.detail}"
    if (get_step_duration(spec, now) if is_verifying else elapsed) >= timeout:
        cause = lost_capacity or "It did not run CUDA within rollout.installTimeoutSeconds."
        return f"{cause} {node.detail}"
    return None


def find_pull_error(
    node: RolloutNode, build: DriverBuild, timeout: timedelta, now: datetime
) -> Diagnostic | None:
    pull_pod = node.get_installer_pod(build.revision, is_pull_only=True)
    if pull_pod is None or pull_pod.is_ready:
        return None
    if (
        pull_pod.error
        or not pull_pod.created_at
        or now - datetime.fromisoformat(pull_pod.created_at) < timeout
    ):
        return pull_pod.error
    detail = f"The pod {pull_pod.name} has not pulled {build.image} within installTimeoutSeconds."
    return Diagnostic(Reason.ImageUnavailable, detail)


def find_install_timeout(
    node: RolloutNode, spec: InstallerSpec, timeout: timedelta, now: datetime
) -> Diagnostic | None:
    """Return InstallerFailed if an install outside a rollout has lasted longer than `timeout`."""
    installer = node.get_installer_pod(spec.current.revision)
    if spec.step != InstallerStep.SERVE or installer is None or not node.is_ready:
        return None
    detail = (
        f"The pod {installer.name} has not provided a driver within "
        "rollout.installTimeoutSeconds. To restart the install, delete it."
    )
    # Reporting the notice changes the node's reason and changed_at.
    if spec.notice and spec.notice.detail == detail:
        is_timed_out = not node.is_status_current or node.reason == Reason.InstallerFailed.name
    else:
        is_installing = node.is_status_current and node.reason == Reason.InstallingDriver.name
        is_timed_out = is_installing and now - node.changed_at >= timeout
    return Diagnostic(Reason.InstallerFailed, detail) if is_timed_out else None


def is_unload_timed_out(
    node: RolloutNode, spec: InstallerSpec, timeout: timedelta, now: datetime
) -> bool:
    """Return whether unloading the old driver has exceeded `timeout`, excluding waits for pods."""
    if spec.step == InstallerStep.DRAIN:
        is_unresponsive = node.phase in (Phase.UNKNOWN, Phase.REBOOT_REQUIRED)
        return (
            is_unresponsive and min(now - node.changed_at, get_step_duration(spec, now)) >= timeout
        )
    return (
        spec.step in (InstallerStep.STOP, InstallerStep.UNLOAD)
        and get_step_duration(spec, now) >= timeout
    )


def get_step_duration(spec: InstallerSpec, now: datetime) -> timedelta:
    return now - datetime.fromisoformat(spec.since) if spec.since else timedelta(0)
