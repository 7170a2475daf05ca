"""Reconciles the container runtime's configuration with spec.toolkit."""

from dataclasses import replace

from stoker.api.gpunode import RestartStage
from stoker.api.toolkit import Toolkit
from stoker.components.toolkit.agent.restarter import RuntimeRestarter
from stoker.components.toolkit.status import RuntimeConfigState, ToolkitVariant
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason
from stoker.gpu import sysfs
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import nvidia
from stoker.host.runtimes.base import RuntimeAdapter
from stoker.host.runtimes.journal import RestartAttempt
from stoker.host.runtimes.plan import ConfigPlan, is_satisfied, plan_config_change
from stoker.host.runtimes.staged_files import UnsafeEditError
from stoker.host.runtimes.transaction import DONE


class RuntimeConfigurator:
    def __init__(self, host: HostFilesystem, restarter: RuntimeRestarter) -> None:
        self._host = host
        self._restarter = restarter
        self._boot_id = sysfs.read_boot_id(host)

    async def reconcile(
        self, settings: Toolkit, runtime: RuntimeInfo, *, has_permit: bool
    ) -> RuntimeConfigState:
        """Start or track any required change, and return the configuration state.

        A failed write to the host does not degrade the node, because pods run without the change.
        """
        try:
            state = await self._reconcile_config(settings, runtime, has_permit=has_permit)
            return self._request_toolkit_pod(settings, runtime, state)
        except OSError as error:
            return RuntimeConfigState(
                Diagnostic(Reason.RuntimeChangeFailed, self._host.format_error(error))
            )

    def preview_changes(self, settings: Toolkit, runtime: RuntimeInfo) -> str | None:
        """Describe what `reconcile` would change, or return None if it would change nothing."""
        staged_files = self._restarter.create_staged_files()
        is_allowed = settings.enabled and settings.configure_runtime
        if not is_allowed or is_satisfied(settings, runtime, staged_files):
            return None
        try:
            adapter = self._restarter.get_adapter(runtime)
            _require_restart_allowed(settings, adapter, adapter.disruption)
            config_plan = plan_config_change(settings, runtime, adapter, staged_files)
        except (UnsafeEditError, OSError) as error:
            return f"Leave {runtime.name} as it is. {error}"
        goals = ["turn CDI on"] if config_plan.enables_cdi else []
        if config_plan.adds_handler:
            goals.append("add the runtime nvidia")
        files = " and ".join(config_plan.staged.changes) or "nothing"
        sentences = (
            [f"Edit {files}, and restart {adapter.name}, to {' and '.join(goals)}."]
            if goals
            else []
        )
        if config_plan.handler_error and settings.nvidia_source == "Host":
            sentences.append(f"Add no handler nvidia. {config_plan.handler_error}")
        return " ".join(sentences) or None

    def _request_toolkit_pod(
        self, settings: Toolkit, runtime: RuntimeInfo, state: RuntimeConfigState
    ) -> RuntimeConfigState:
        """Add the toolkit pod's variant to `state`, once its install directory is usable."""
        if settings.nvidia_source != "Image":
            return state
        try:
            nvidia.create_install_directory(self._host)
        except UnsafeEditError as error:
            return replace(state, handler_blocker=str(error))
        return replace(state, variant=ToolkitVariant.from_runtime(runtime, settings))

    async def _reconcile_config(
        self, settings: Toolkit, runtime: RuntimeInfo, *, has_permit: bool
    ) -> RuntimeConfigState:
        if attempt := self._restarter.active_attempt:
            return _build_restarting_state(attempt)
        if not (settings.enabled and settings.configure_runtime):
            self._restarter.clear_attempt()
            return RuntimeConfigState().with_blocker("spec.toolkit.configureRuntime is false.")
        staged_files = self._restarter.create_staged_files()
        if is_satisfied(settings, runtime, staged_files):
            return RuntimeConfigState()
        state = RuntimeConfigState()
        try:
            adapter = self._restarter.get_adapter(runtime)
            config_plan = plan_config_change(settings, runtime, adapter, staged_files)
            state = RuntimeConfigState(
                cdi_blocker=config_plan.cdi_error, handler_blocker=config_plan.handler_error
            )
            if not config_plan.is_needed:
                return state
            if failure := self._get_previous_failure(config_plan):
                return replace(state, diagnostic=failure)
            return await self._apply_plan(config_plan, adapter, settings, has_permit=has_permit)
        except UnsafeEditError as error:
            return state.with_blocker(str(error))

    def _get_previous_failure(self, config_plan: ConfigPlan) -> Diagnostic | None:
        """Return why an earlier attempt at `config_plan` rules out another one, or None.

        Some hosts reset /etc at each boot, so a successful change is repeated once per boot.
        """
        attempt = self._restarter.journal_state.attempt
        if attempt is None or attempt.key != config_plan.digest or attempt.outcome is None:
            return None
        if attempt.outcome != DONE:
            return Diagnostic(
                Reason.RuntimeChangeFailed, f"{attempt.outcome} The change was undone."
            )
        if attempt.boot_id != self._boot_id:
            return None
        detail = "Another process reverted Stoker's change to the runtime's config."
        return Diagnostic(Reason.RuntimeChangeFailed, detail)

    async def _apply_plan(
        self,
        config_plan: ConfigPlan,
        adapter: RuntimeAdapter,
        settings: Toolkit,
        *,
        has_permit: bool,
    ) -> RuntimeConfigState:
        _require_restart_allowed(settings, adapter, adapter.disruption)
        restart, disruption = await self._restarter.plan_restart(adapter)
        _require_restart_allowed(settings, adapter, disruption)
        if disruption and (blocker := await self._restarter.find_blocker()):
            return RuntimeConfigState(blocker)
        if disruption and not has_permit:
            detail = (
                f"{adapter.name} is waiting for a disruption permit, within "
                "spec.disruption.maxRuntimeRestarts."
            )
            return RuntimeConfigState(
                Diagnostic(Reason.RestartingRuntime, detail), RestartStage.WAITING
            )
        if config_plan.adds_handler and adapter.searches_path and settings.nvidia_source == "Image":
            nvidia.create_path_symlink(self._host)
        attempt = RestartAttempt(
            config_plan.digest,
            self._boot_id,
            config_plan.enables_cdi,
            config_plan.adds_handler,
            bool(disruption),
        )
        self._restarter.start_change(config_plan.staged, restart, attempt)
        return _build_restarting_state(attempt)


def _require_restart_allowed(
    settings: Toolkit, adapter: RuntimeAdapter, disruption: str | None
) -> None:
    if disruption and not settings.allow_disruptive_restart:
        raise UnsafeEditError(
            f"Changing that takes a restart of {adapter.name}, which {disruption}. To allow it, "
            "set spec.toolkit.allowDisruptiveRestart to true."
        )


def _build_restarting_state(attempt: RestartAttempt) -> RuntimeConfigState:
    stage = RestartStage.RUNNING if attempt.takes_turn else None
    return RuntimeConfigState(Diagnostic(Reason.RestartingRuntime), stage)
