"""The target of the DRA driver compute-domain.nvidia.com and of the node's IMEX daemon."""

from dataclasses import dataclass

from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.components.dra.availability import get_driver_blocker
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import NodeView

_PHASES_WITHOUT_DRIVER = (Phase.INSTALLING_DRIVER, Phase.RELEASING, Phase.REMOVED, Phase.NO_GPU)


@dataclass(frozen=True)
class ComputeDomainPlan:
    is_enabled: bool
    is_removing: bool
    may_advertise: bool
    fails_on_fabric_errors: bool
    stops_daemon: bool
    stops_daemon_when_idle: bool
    """Whether the daemon, which has the GPUs open, stops once their last pod has ended."""
    dra_blocker: Diagnostic | None
    node_uid: str
    health: HealthSnapshot
    toolkit: ToolkitSnapshot


def plan_compute_domains(
    spec: GPUNodeSpec,
    phase: Phase,
    node: NodeView,
    health: HealthSnapshot,
    toolkit: ToolkitSnapshot,
    *,
    is_removing: bool,
    is_removal_pending: bool,
) -> ComputeDomainPlan:
    blocker = get_driver_blocker(node, toolkit, Reason.DomainsUnavailable)
    is_blocked = toolkit.runtime and blocker and blocker.reason is Reason.DomainsUnavailable
    return ComputeDomainPlan(
        is_enabled=spec.compute_domains.enabled and bool(health.devices) and not is_removing,
        is_removing=is_removing,
        may_advertise=bool(toolkit.cdi_directory) and phase is not Phase.DRAINING,
        fails_on_fabric_errors=spec.compute_domains.fail_on_fabric_errors,
        stops_daemon=phase in _PHASES_WITHOUT_DRIVER,
        # A removal also waits for the pods that have only the channel.
        stops_daemon_when_idle=phase is Phase.DRAINING and not is_removal_pending,
        dra_blocker=blocker if is_blocked else None,
        node_uid=node.uid,
        health=health,
        toolkit=toolkit,
    )
