"""Previews a policy's changes to MIG, DRA, passthrough and sharing on each node."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.mig import MIG
from stoker.api.policy import ClusterPolicySpec
from stoker.cli.common import resource_counts
from stoker.cli.explain.reasons import Explanation
from stoker.cli.plan.report import NodeReconfiguration, PodAction
from stoker.cli.plan.reported_gpu import ReportedGPU
from stoker.components.dra import availability
from stoker.components.state_backup import decode_backup
from stoker.core import sharing
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.mig_layouts import InvalidLayoutError, find_changed_gpus
from stoker.core.node_overrides import get_layout_label
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import waits
from stoker.fleet.disruption.budget import find_schedule_blocker
from stoker.fleet.rollout.node import RolloutNode

_SHARING_CHANGE_WARNING = Diagnostic(Reason.SharingChanging)
_LAYOUT_FAILED_WARNING = Diagnostic(
    Reason.LayoutRefused, "This layout has already failed. `stoker explain NODE` shows the cause."
)


def preview_reconfigurations(
    policy: EffectivePolicy,
    rollout_nodes: Iterable[RolloutNode],
    managed_nodes: Mapping[str, ManagedNode],
    now: datetime,
) -> tuple[list[NodeReconfiguration], list[Diagnostic]]:
    """Return the nodes that would be drained, and warnings."""
    drains: list[NodeReconfiguration] = []
    nodes_by_warning: dict[Diagnostic, list[str]] = {}
    for rollout_node in rollout_nodes:
        managed_node = managed_nodes[rollout_node.name]
        if (
            rollout_node.pool
            and managed_node.gpu_node
            and managed_node.gpu_node.spec
            and managed_node.status.gpus
        ):
            node = _NodePreview(
                rollout_node,
                managed_node,
                managed_node.gpu_node.spec,
                policy.pools[rollout_node.pool],
            )
            drains += filter(None, [node.preview(now)])
            for warning in node.warnings:
                nodes_by_warning.setdefault(warning, []).append(rollout_node.name)
    return drains, [
        warning.with_detail(f"This may affect {format_list(nodes)}, where GPU pods run.")
        if warning is _SHARING_CHANGE_WARNING
        else warning.with_subject(format_list(nodes))
        for warning, nodes in nodes_by_warning.items()
    ]


@dataclass(frozen=True)
class _NodePreview:
    rollout_node: RolloutNode
    managed_node: ManagedNode
    before: GPUNodeSpec
    after: ClusterPolicySpec
    warnings: list[Diagnostic] = field(default_factory=list)

    def preview(self, now: datetime) -> NodeReconfiguration | None:
        node, status, rollout = self.rollout_node, self.managed_node.status, self.after.rollout
        dra_change, repartitioned = self._get_dra_change(), self._find_repartitioned_gpus()
        self._check_sharing(changes_dra=dra_change is not None)
        if dra_change is None and not (repartitioned or self._passthrough_addresses):
            return None
        affected_addresses = (
            {gpu.pci_address for gpu in status.gpus}
            if dra_change is not None
            else self._passthrough_addresses
        )
        affected_indexes = {
            *repartitioned,
            *(
                index
                for index, address in enumerate(self._addresses)
                if address in affected_addresses
            ),
        }
        hold, pods = find_schedule_blocker(rollout, now), sorted(node.gpu_pods or (), key=str)
        blocker = waits.find_endless_wait(pods, rollout)
        return NodeReconfiguration(
            node=node.name,
            layout=self._get_layout_name(self.after.mig) if repartitioned else None,
            gpus=sorted(affected_indexes),
            dra=dra_change,
            set_aside=self._passthrough_addresses or None,
            hold=Explanation.from_diagnostic(hold) if hold else None,
            blocker=Explanation.from_diagnostic(blocker) if blocker else None,
            order=rollout.order,
            canary_nodes=rollout.canary.nodes,
            pods=[
                PodAction.from_pod(pod, rollout, node.eviction_errors.get(pod.uid)) for pod in pods
            ],
            evict_jobs_after_seconds=rollout.evict_jobs_after_seconds,
        )

    @property
    def _addresses(self) -> list[str]:
        """All PCI addresses in index order. A GPU that Stoker bound to VFIO keeps its index."""
        status, before = self.managed_node.status, self.before.passthrough
        bound = filter(
            before.reserves_gpu, (gpu.pci_address for gpu in status.bound_passthrough_gpus)
        )
        return sorted({*bound, *(gpu.pci_address for gpu in status.gpus)})

    @property
    def _passthrough_addresses(self) -> list[str]:
        present = (gpu.pci_address for gpu in self.managed_node.status.gpus)
        return list(filter(self.after.passthrough.reserves_gpu, present))

    def _get_dra_change(self) -> bool | None:
        status, desired = self.managed_node.status, self.after.dra.enabled
        if desired == bool(status.dra):
            return None
        # A changed spec.toolkit may enable CDI.
        cdi = not status.runtime or status.runtime.cdi or self.before.toolkit != self.after.toolkit
        if desired and (
            diagnostic := availability.check_dra_support(self.managed_node.node, has_cdi=cdi)
        ):
            self.warnings.append(diagnostic)
            return None
        return desired

    def _get_layout_name(self, settings: MIG) -> str | None:
        overrides = decode_backup(self.managed_node.status.state_backup).checkpoint.overrides
        return get_layout_label(overrides, self.managed_node.node) or settings.layout or None

    def _find_repartitioned_gpus(self) -> list[int]:
        if (name := self._get_layout_name(self.after.mig)) is None:
            return []
        try:
            changed = self._find_changed_gpus(name)
        except InvalidLayoutError as error:
            self.warnings.append(Diagnostic(Reason.LayoutRefused, str(error)))
            return []
        return changed if changed is not None and self._would_apply_layout(name) else []

    def _find_changed_gpus(self, name: str) -> list[int] | None:
        """Return the indexes that the layout `name` changes, or None if all GPUs go to VFIO."""
        addresses, reserved = self._addresses, self._passthrough_addresses
        available = {
            gpu.pci_address: ReportedGPU(gpu)
            for gpu in self.managed_node.status.gpus
            if gpu.pci_address not in reserved
        }
        if not available:
            return None
        is_capable = self.managed_node.node.labels.get("nvidia.com/mig.capable") != "false"
        changes = find_changed_gpus(
            name,
            self.after.mig,
            [available.get(address) if is_capable else None for address in addresses],
            uniform=self.after.mig.strategy == "single" and not self.after.dra.enabled,
            vfio_indexes=[
                index for index, address in enumerate(addresses) if address not in available
            ],
        )
        return list(changes)

    def _would_apply_layout(self, name: str) -> bool:
        """Return False if the node has already applied the layout `name`, or failed to."""
        old, new = self.before.mig, self.after.mig
        old_layouts, new_layouts = (
            [layout for layout in settings.layouts if layout.name == name]
            for settings in (old, new)
        )
        if (self._get_layout_name(old), old_layouts) != (name, new_layouts):
            return True
        state = self.managed_node.node.labels.get(names.LAYOUT_STATE_LABEL)
        if state != "failed":
            return state == "pending"
        # A failed layout may succeed with another strategy, or after a switch to or from DRA.
        if old.strategy != new.strategy or self.before.dra.enabled != self.after.dra.enabled:
            return True
        self.warnings.append(_LAYOUT_FAILED_WARNING)
        return False

    def _check_sharing(self, *, changes_dra: bool) -> None:
        """Warn about a sharing change, which drains no node, even for MPS.

        Instead, a GPU waits for the pods that do not fit the new configuration to finish.
        """
        before, after, status = self.before, self.after, self.managed_node.status
        if bool(status.dra) != changes_dra:
            self.warnings.extend([availability.SHARING_UNSUPPORTED] * (after.sharing.replicas > 1))
        elif self.rollout_node.gpu_pods and not changes_dra:
            renames_resources = before.mig.strategy != after.mig.strategy
            renames_resources &= any(map(resource_counts.is_partitioned, status.gpus))
            self.warnings.extend(
                [_SHARING_CHANGE_WARNING]
                * (renames_resources or sharing.can_block_on_pods(before.sharing, after.sharing))
            )
