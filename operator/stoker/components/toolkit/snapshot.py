"""The state of the container runtime and of the CDI spec, as of one reconcile."""

from dataclasses import dataclass, field

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.gpunode import RestartStage
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.status import TOOLKIT_FAILURE_REASONS, ToolkitVariant
from stoker.core.conditions import make_false_condition, make_true_condition
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason


@dataclass(frozen=True)
class ToolkitSnapshot:
    runtime: RuntimeInfo | None = None
    """None if the runtime was not queried or did not respond."""
    cdi_directory: str | None = None
    """None unless pods get their GPUs through CDI."""
    restart_stage: RestartStage | None = None
    status: ComponentStatus = field(default_factory=ComponentStatus)

    @property
    def pending_restart(self) -> Diagnostic | None:
        """RestartingRuntime, while a change of the runtime's configuration is in progress."""
        operations = self.status.background_operations
        return next((item for item in operations if item.reason is Reason.RestartingRuntime), None)


def build_toolkit_status(
    diagnostic: Diagnostic, variant: ToolkitVariant | None = None
) -> ComponentStatus:
    """Return the status for `diagnostic`, which says how pods get their GPUs."""
    has_failed = diagnostic.reason in TOOLKIT_FAILURE_REASONS
    is_degraded = diagnostic.reason is Reason.HostWriteFailed
    make_condition = make_false_condition if has_failed else make_true_condition
    is_restarting = diagnostic.reason is Reason.RestartingRuntime
    return ComponentStatus(
        conditions=frozendict({ConditionType.TOOLKIT: make_condition(diagnostic)}),
        labels=frozendict({names.TOOLKIT_LABEL: variant.label} if variant else {}),
        degradations=(diagnostic,) if is_degraded else (),
        unmet_settings=(diagnostic,) if has_failed and not is_degraded else (),
        background_operations=(diagnostic,) if is_restarting else (),
    )
