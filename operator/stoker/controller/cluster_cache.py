"""The controller's informers, and indexes over them."""

import asyncio
import re
from collections.abc import Callable, Iterator
from typing import Any

from stoker.api import names
from stoker.api.base import Object
from stoker.api.installer import DriverBuild
from stoker.api.policy import ClusterPolicySpec, ClusterPolicyStatus
from stoker.components.adoption.conflicts import ConflictingDaemonSet, select_daemon_sets
from stoker.components.driver import manifests as driver_manifests
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet.desired_node import ManagedNode
from stoker.kube import resources
from stoker.kube.client import Client, select_by_labels
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.store import get_namespaced_key


class ClusterCache:
    """The informers, and the effective policy that PolicyReconciler sets for the others."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        on_node_change: Callable[[str], None],
        on_cluster_change: Callable[[], None],
    ) -> None:
        self.effective_policy: EffectivePolicy | None = None
        self.is_policy_known = False
        """False until the policies have been read.

        Only then does no `effective_policy` mean no policy.
        """
        self.is_frozen = False
        """True while the active policy is invalid and no valid spec has been recorded."""
        self.policy_status: ClusterPolicyStatus | None = None
        """The status of the active policy."""
        self._is_removal_forced = False
        self._on_node_change = on_node_change
        self._on_cluster_change = on_cluster_change
        self._changed_nodes: set[str] | None = None
        self._pods_by_node: dict[str, dict[str, AgentPodView]] = {}
        self._installers_by_node: dict[str, dict[str, InstallerPod]] = {}
        self.failing_installers: dict[str, InstallerPod] = {}
        self._builds: dict[str, DriverBuild] = {}
        self.device_plugin_nodes: set[str] = set()
        """The nodes on which a device plugin advertises nvidia.com/gpu."""

        self.nodes = Informer(client, resources.NODES, NodeView.from_object, self._on_node_view)
        self.gpu_nodes = Informer(
            client, resources.GPU_NODES, GPUNodeView.from_object, self._on_node
        )
        self.agent_pods = Informer(
            client,
            resources.PODS.in_namespace(namespace),
            AgentPodView.from_object,
            self._on_pod,
            select_by_labels(names.AGENT_SELECTOR),
        )
        self.installers = Informer(
            client,
            resources.PODS.in_namespace(namespace),
            InstallerPod.from_object,
            self._on_installer,
            {"labelSelector": names.DRIVER_LABEL},
        )
        self.config_maps = Informer(
            client,
            resources.CONFIG_MAPS.in_namespace(namespace),
            _list_data_keys,
            self._on_other_object,
        )
        self.daemon_sets = Informer(
            client,
            resources.DAEMON_SETS.in_namespace(namespace),
            _strip_status,
            self._on_daemon_set,
        )
        self.conflicting_daemon_sets = Informer(
            client,
            resources.DAEMON_SETS,
            ConflictingDaemonSet.from_object,
            self._on_conflicting_daemon_set,
            key=get_namespaced_key,
        )
        self.nfd_rules = Informer(
            client,
            resources.NODE_FEATURE_RULES,
            _strip_status,
            self._on_other_object,
            optional=True,
        )
        self.runtime_classes = Informer(
            client,
            resources.RUNTIME_CLASSES,
            _strip_status,
            self._on_other_object,
            select_by_name(names.NVIDIA_RUNTIME_CLASS),
        )
        self.device_classes = Informer(
            client, resources.DEVICE_CLASSES, _strip_status, self._on_other_object, optional=True
        )
        # Pod Security, a quota or a webhook can reject the agent's pods. Only an Event reports it.
        self.failed_create_events = Informer(
            client,
            resources.EVENTS.in_namespace(namespace),
            _strip_status,
            self._on_other_object,
            {"fieldSelector": f"reason=FailedCreate,involvedObject.name={names.AGENT}"},
        )
        self._informers: list[Informer[Any]] = [
            self.nodes,
            self.gpu_nodes,
            self.agent_pods,
            self.installers,
            self.config_maps,
            self.daemon_sets,
            self.conflicting_daemon_sets,
            self.nfd_rules,
            self.runtime_classes,
            self.device_classes,
            self.failed_create_events,
        ]

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers))

    async def wait_until_synced(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()

    @property
    def is_synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._informers)

    def resolve_policy(self, spec: ClusterPolicySpec) -> EffectivePolicy:
        labels = (node.labels for node in self.nodes.values())
        return EffectivePolicy.resolve(spec, labels, nfd_installed=self.nfd_rules.is_served)

    def set_effective_policy(self, effective_policy: EffectivePolicy | None) -> None:
        if not self.is_policy_known or effective_policy != self.effective_policy:
            self.effective_policy, self.is_policy_known, self._changed_nodes = (
                effective_policy,
                True,
                None,
            )
            self.is_frozen = False
            self._enqueue_all_nodes()

    def freeze_specs(self) -> None:
        """Stop changing GPUNode specs until the next call of `set_effective_policy`."""
        if not self.is_frozen:
            self.effective_policy, self.is_policy_known, self.is_frozen = None, False, True
            self._enqueue_all_nodes()

    def set_removal_forced(self, *, is_forced: bool) -> None:
        if is_forced != self._is_removal_forced:
            self._is_removal_forced, self._changed_nodes = is_forced, None
            self._enqueue_all_nodes()

    @property
    def has_agent_daemon_set(self) -> bool:
        return self.daemon_sets.get(names.AGENT) is not None

    def get_agent_rejection(self) -> str | None:
        """Return why the API server rejects the agent's pods, unless it has since accepted one."""
        if not self.failed_create_events.values():
            return None
        daemon_set = self.daemon_sets.get(names.AGENT)
        accepted_at = max((pod.created_at for pod in self.agent_pods.values()), default="")
        rejections = [
            (event.get("lastTimestamp") or "", event["message"])
            for event in self.failed_create_events.values()
            if daemon_set and event["involvedObject"].get("uid") == daemon_set["metadata"]["uid"]
        ]
        rejected_at, message = max(rejections, default=("", None))
        # Each attempt has a new pod name, which must not count as a change of status.
        stable_message = message and re.sub(rf"{names.AGENT}-\w+", names.AGENT, message)
        return stable_message if rejected_at >= accepted_at else None

    def build_managed_node(self, node: NodeView) -> ManagedNode:
        pods = self._pods_by_node.get(node.name, {})
        revision = node.labels.get(names.DRIVER_LABEL)
        installed = (
            self._builds.get(driver_manifests.format_daemon_set_name(names.INSTALLER, revision))
            if revision
            else None
        )
        conflicts = tuple(
            daemon_set.conflict
            for daemon_set in select_daemon_sets(self.conflicting_daemon_sets.values(), node)
        )
        return ManagedNode(
            node,
            self.gpu_nodes.get(node.name),
            tuple(pods.values()),
            installed,
            conflicts,
            is_forced_by_policy=self._is_removal_forced,
        )

    def get_managed_node(self, name: str) -> ManagedNode | None:
        return self.build_managed_node(node) if (node := self.nodes.get(name)) else None

    def pop_changed_nodes(self) -> set[str] | None:
        """Return the nodes that changed since the last call, or None if any node may have."""
        changed, self._changed_nodes = self._changed_nodes, set()
        return changed

    def list_agent_pods(self, node: str) -> tuple[AgentPodView, ...]:
        return tuple(self._pods_by_node.get(node, {}).values())

    def list_installer_pods(self, node: str) -> tuple[InstallerPod, ...]:
        return tuple(self._installers_by_node.get(node, {}).values())

    def iter_managed_nodes(self) -> Iterator[ManagedNode]:
        return map(self.build_managed_node, self.nodes.values())

    def _enqueue_all_nodes(self) -> None:
        for name, _ in (*self.nodes.items(), *self.gpu_nodes.items()):
            self._on_node_change(name)

    def _mark_node_changed(self, name: str) -> None:
        if self._changed_nodes is not None:
            self._changed_nodes.add(name)
        self._on_cluster_change()

    def _on_node(self, name: str, *_: object) -> None:
        self._on_node_change(name)
        self._mark_node_changed(name)

    def _on_node_view(self, name: str, _: NodeView | None, node: NodeView | None) -> None:
        self.device_plugin_nodes.discard(name)
        if node and node.allocatable > node.shared_allocatable + sum(node.mig_allocatable.values()):
            self.device_plugin_nodes.add(name)
        self._on_node(name)

    def _on_pod(self, name: str, old: AgentPodView | None, new: AgentPodView | None) -> None:
        _update_pod_index(self._pods_by_node, name, old, new)
        for pod in filter(None, (old, new)):
            self._on_node(pod.node)

    def _on_installer(self, name: str, old: InstallerPod | None, new: InstallerPod | None) -> None:
        _update_pod_index(self._installers_by_node, name, old, new)
        self.failing_installers.pop(name, None)
        if new and new.is_failing:
            self.failing_installers[name] = new
        for pod in filter(None, (old, new)):
            self._mark_node_changed(pod.node)

    def _on_daemon_set(self, name: str, old: Object | None, new: Object | None) -> None:
        previous_build = self._builds.pop(name, None)
        if new and (build := driver_manifests.parse_build_annotation(new)):
            self._builds[name] = build
        if self._builds.get(name) != previous_build:
            self._changed_nodes = None
        if old and not new and name == names.AGENT:
            self._enqueue_all_nodes()
        self._on_cluster_change()

    def _on_conflicting_daemon_set(self, *_: object) -> None:
        self._changed_nodes = None
        self._enqueue_all_nodes()
        self._on_cluster_change()

    def _on_other_object(self, *_: object) -> None:
        self._on_cluster_change()


def _update_pod_index[Pod: (AgentPodView, InstallerPod)](
    by_node: dict[str, dict[str, Pod]], name: str, old: Pod | None, new: Pod | None
) -> None:
    if old:
        del by_node[old.node][name]
        if not by_node[old.node]:
            del by_node[old.node]
    if new:
        by_node.setdefault(new.node, {})[name] = new


def _list_data_keys(config_map: Object) -> tuple[str, ...]:
    return tuple(sorted({*config_map.get("data", ()), *config_map.get("binaryData", ())}))


def _strip_status(item: Object) -> Object:
    return {key: value for key, value in item.items() if key != "status"}
