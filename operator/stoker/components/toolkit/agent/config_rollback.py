"""Removes Stoker's edits from the container runtime's configuration when a node is released.

The files are always restored. The runtime is restarted only if that disrupts nothing: not while
pods depend on its configuration, and never with a control plane, because all nodes would restart at
once.
"""

from collections.abc import Mapping

from stoker.api import names
from stoker.components.toolkit.agent.restarter import RuntimeRestarter
from stoker.core.hardware import RuntimeInfo
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import nvidia
from stoker.host.runtimes.journal import RestartAttempt
from stoker.host.runtimes.staged_files import UnsafeEditError
from stoker.host.runtimes.transaction import DONE, Restart
from stoker.kubelet.cri import CRIClient

_WITH_RESTART, _FILES_ONLY = "removal", "removal with no restart"


async def roll_back_config(
    host: HostFilesystem,
    restarter: RuntimeRestarter,
    client: CRIClient,
    *,
    gpu_pods: Mapping[str, object] | None,
) -> list[str] | None:
    """Return messages about what remains on the host, or None while the rollback is running.

    If `gpu_pods` is None, GPU pods are assumed to exist.
    """
    if restarter.active_attempt:
        return None
    journal, is_installed = restarter.journal_state, nvidia.is_installed(host)
    if not (journal.edits or is_installed):
        return []
    runtime, nvidia_pod_count = (
        await client.get_runtime_info(),
        await client.count_nvidia_runtime_pods(),
    )
    attempt = journal.attempt
    removal = (
        attempt
        if attempt and attempt.outcome and attempt.key in (_WITH_RESTART, _FILES_ONLY)
        else None
    )
    try:
        if removal is None:
            staged_files = restarter.create_staged_files()
            staged_files.revert_edits(lambda _: True)
            if staged_files.changes:
                is_idle = gpu_pods == {} and nvidia_pod_count == 0
                restart = await _plan_safe_restart(restarter, runtime) if is_idle else None
                restarter.start_change(
                    staged_files, restart, RestartAttempt(_WITH_RESTART if restart else _FILES_ONLY)
                )
                return None
        remaining = [
            edit
            for edit in restarter.create_staged_files().list_applied_edits()
            if not edit.creates
        ]
    except UnsafeEditError as error:
        return [f"Stoker's lines are still in the runtime's config. {error}"]

    messages = _describe_leftovers(sorted({edit.path for edit in remaining}), removal)
    # containerd runs the program again to stop a container, so its pods could never be deleted.
    is_in_use = nvidia_pod_count != 0 or bool(runtime and runtime.default_is_nvidia)
    if is_installed and (
        is_in_use or any(edit.purpose == nvidia.IMAGE_RUNTIME_PATH for edit in remaining)
    ):
        usage = "may be" if nvidia_pod_count is None else "is"
        messages.append(
            f"NVIDIA's runtime {usage} in use, so it stays in {names.TOOLKIT_DIRECTORY}."
        )
    else:
        nvidia.uninstall(host)
    return messages


async def _plan_safe_restart(
    restarter: RuntimeRestarter, runtime: RuntimeInfo | None
) -> Restart | None:
    if runtime is None:
        return None
    try:
        restart, disruption = await restarter.plan_restart(restarter.get_adapter(runtime))
    except UnsafeEditError:
        return None
    return None if disruption else restart


def _describe_leftovers(paths: list[str], removal: RestartAttempt | None) -> list[str]:
    if paths:
        has_failed = removal is not None and removal.outcome != DONE
        reason = (
            removal.outcome if removal and has_failed else "Other settings there depend on them."
        )
        return [f"Stoker's lines are still in {', '.join(paths)}. {reason}"]
    if removal and removal.key == _FILES_ONLY:
        return [
            "The runtime's files are restored, but Stoker has not restarted it. What Stoker turned "
            "on there, such as CDI, goes off when it next starts."
        ]
    return []
