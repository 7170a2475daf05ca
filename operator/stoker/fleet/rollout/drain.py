"""Selects the pods that a driver upgrade evicts, and describes what blocks the upgrade."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from stoker.api.installer import InstallerSpec, InstallerStep, InstallerWarning
from stoker.api.rollout import Rollout
from stoker.core.gpu_pods import GPUPod, is_evictable
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.fleet.rollout import verification
from stoker.fleet.rollout.node import RolloutNode


def list_evictions(
    node: RolloutNode, spec: InstallerSpec, rollout: Rollout, now: datetime
) -> list[GPUPod]:
    """Return no pods while the scheduler sees GPUs on `node`, as it would schedule them there
    again.
    """
    if (
        spec.step != InstallerStep.DRAIN
        or spec.next is None
        or node.node_allocatable
        or not node.is_ready
    ):
        return []
    if spec.replaces_unloaded_driver:
        return []
    drain_seconds = verification.get_step_duration(spec, now).total_seconds()
    running = [pod for pod in node.gpu_pods or () if not pod.is_terminating]
    # While the drain waits for a job, evicting the other pods would gain nothing.
    return running if all(is_evictable(pod, rollout, drain_seconds) for pod in running) else []


def find_blocking_jobs(
    pods: Iterable[GPUPod], rollout: Rollout, drain_seconds: float
) -> Diagnostic | None:
    if job_names := [
        str(pod)
        for pod in pods
        if not (pod.is_terminating or is_evictable(pod, rollout, drain_seconds))
    ]:
        return Diagnostic(Reason.WaitingForJobs, f"Waiting for {format_list(job_names)} to end.")
    return None


def find_upgrade_blocker(
    node: RolloutNode, spec: InstallerSpec, rollout: Rollout, now: datetime
) -> Diagnostic | None:
    """Return a blocker that the node's agent cannot observe itself."""
    if spec.step == InstallerStep.DRAIN:
        waits_for_pods = spec.next and not spec.replaces_unloaded_driver
        return _find_drain_blocker(node, spec, rollout, now) if waits_for_pods else None
    if spec.step not in (InstallerStep.SERVE, InstallerStep.VERIFY):
        return None
    installer = node.get_installer_pod(spec.current.revision)
    if installer and installer.error:
        return installer.error
    timeout = timedelta(seconds=rollout.install_timeout_seconds)
    if timed_out := verification.find_install_timeout(node, spec, timeout, now):
        return timed_out
    return verification.find_pull_error(node, spec.next, timeout, now) if spec.next else None


def find_rejected_eviction(
    pods: Sequence[GPUPod], eviction_errors: Mapping[str, str]
) -> Diagnostic | None:
    for pod in pods:
        if error := eviction_errors.get(pod.uid):
            return Diagnostic(
                Reason.EvictionRefused, f"{pod} cannot be evicted: {error.rstrip('.')}."
            )
    return None


def build_notice(diagnostic: Diagnostic | None) -> InstallerWarning | None:
    if diagnostic is None:
        return None
    return InstallerWarning(
        reason=diagnostic.reason.name, detail=diagnostic.detail or diagnostic.reason.meaning
    )


def _find_drain_blocker(
    node: RolloutNode, spec: InstallerSpec, rollout: Rollout, now: datetime
) -> Diagnostic | None:
    pods, drain_seconds = (
        sorted(node.gpu_pods or (), key=str),
        verification.get_step_duration(spec, now).total_seconds(),
    )
    if blocker := find_rejected_eviction(pods, node.eviction_errors) or find_blocking_jobs(
        pods, rollout, drain_seconds
    ):
        return blocker
    if pods and node.node_allocatable:
        detail = "Pods are evicted once no device plugin advertises the node's GPUs."
        return Diagnostic(Reason.WaitingForPods, detail)
    return (
        Diagnostic(Reason.WaitingForPods, f"Evicting {format_list([*map(str, pods)])}.")
        if pods
        else None
    )
