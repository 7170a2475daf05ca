"""Reports the state of a node's container runtime, and selects the NVIDIA toolkit pod that it
needs.
"""

from dataclasses import dataclass, replace
from typing import Self

from stoker.api.gpunode import RestartStage
from stoker.api.toolkit import Toolkit
from stoker.core.digest import compute_digest
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason

# Maps the name that a runtime reports to the name that NVIDIA's installer uses.
_INSTALLER_NAMES = {"containerd": "containerd", "cri-o": "crio", "docker": "docker"}

TOOLKIT_FAILURE_REASONS = frozenset(
    {
        Reason.HostWriteFailed,
        Reason.RuntimeChangeFailed,
        Reason.RuntimeRestartBlocked,
        Reason.NvidiaRuntimeUnavailable,
    }
)
"""These make ToolkitReady false. GPU pods still run."""


@dataclass(frozen=True, order=True)
class ToolkitVariant:
    """A configuration of NVIDIA's toolkit image. The agent requests one with a node label."""

    runtime: str
    image: str

    @classmethod
    def from_runtime(cls, runtime: RuntimeInfo, settings: Toolkit) -> Self | None:
        name = _INSTALLER_NAMES.get(runtime.name)
        return cls(name, settings.image) if name else None

    @classmethod
    def from_label(cls, label: str | None, settings: Toolkit) -> Self | None:
        """The label selects only the runtime. The image always comes from `settings`."""
        variants = (cls(name, settings.image) for name in _INSTALLER_NAMES.values())
        selected = next((variant for variant in variants if variant.label == label), None)
        return selected if settings.nvidia_source == "Image" else None

    @property
    def label(self) -> str:
        return f"{self.runtime}-{compute_digest(self.image)[:8]}"


@dataclass(frozen=True)
class RuntimeConfigState:
    """The state of the runtime's configuration relative to spec.toolkit."""

    diagnostic: Diagnostic | None = None
    """A change that is in progress or has failed."""
    stage: RestartStage | None = None
    cdi_blocker: str = ""
    handler_blocker: str = ""
    """Why Stoker does not add the nvidia handler. `cdi_blocker` is the same for enabling CDI."""
    variant: ToolkitVariant | None = None

    def with_blocker(self, blocker: str) -> Self:
        return replace(
            self,
            cdi_blocker=self.cdi_blocker or blocker,
            handler_blocker=self.handler_blocker or blocker,
        )


def describe_toolkit(
    settings: Toolkit, runtime: RuntimeInfo | None, state: RuntimeConfigState, *, has_hook: bool
) -> Diagnostic:
    if state.diagnostic:
        return state.diagnostic
    if runtime and settings.nvidia_source and not runtime.has_nvidia_handler:
        return Diagnostic(Reason.NvidiaRuntimeUnavailable).with_detail(state.handler_blocker)
    if runtime and runtime.default_is_nvidia:
        return Diagnostic(Reason.IsolationGap)
    if not settings.enabled:
        cause = "spec.toolkit is disabled."
    elif runtime is None:
        cause = "The container runtime did not respond at any known socket."
    elif not runtime.cdi_directories:
        cause = f"{runtime.name} {runtime.version} has CDI off. {state.cdi_blocker}".strip()
    else:
        return Diagnostic(Reason.CDI if has_hook else Reason.CDIWithoutHook)
    return Diagnostic(Reason.PlainMounts, f"{cause} {Reason.PlainMounts.meaning}")
