"""The labels that the agent requests for its Node."""

from stoker.api import names
from stoker.api.gpunode import Phase
from stoker.api.sharing import Sharing
from stoker.components.accelerators import devices as accelerator_devices
from stoker.components.device_plugin.plan import get_sharing_constraints
from stoker.components.node_features.labels import build_feature_labels
from stoker.core.sharing import compute_replica_configs
from stoker.core.state_machine import ADVERTISING_PHASES, FAILED_PHASES
from stoker.node.state import NodeState

_LABELLED_PHASES = ADVERTISING_PHASES | FAILED_PHASES | {Phase.STANDBY}


def build_node_labels(state: NodeState, phase: Phase) -> dict[str, str] | None:
    """Return None until all labels are known, so that the Node is labelled in one write."""
    if phase not in _LABELLED_PHASES:
        return None
    spec, health = state.spec, state.health
    summary = "degraded" if state.status.degradations else "healthy"
    labels = {
        names.PRESENT_LABEL: "true",
        names.HEALTH_LABEL: "failed" if phase in FAILED_PHASES else summary,
        **state.status.labels,
    }
    if state.needs_mps_pod:
        labels[names.MPS_LABEL] = "true"
    if not spec.node_features.enabled:
        return labels
    labels |= accelerator_devices.build_labels(state.accelerators.devices)
    if state.is_non_nvidia:
        return labels
    constraints = get_sharing_constraints(spec, health, state.mps.configured_uuids)
    settings = Sharing() if state.uses_dra else spec.sharing
    configs = compute_replica_configs(settings, health.devices, constraints)
    return labels | build_feature_labels(
        health.hardware, health.inventory, health.devices, configs, spec.mig.strategy
    )
