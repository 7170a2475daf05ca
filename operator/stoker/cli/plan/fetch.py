"""Reads the cluster state for `plan`. Pods and budgets that cannot be listed are optional."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stoker.api.base import Object
from stoker.cli.common.agent_exec import is_installer
from stoker.cli.common.cluster import get_name
from stoker.cli.common.partial_results import MissingData, MissingDataLog
from stoker.cli.plan import disruption_budgets
from stoker.cli.status import command as status_command
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.gpu_pods import UNFINISHED_POD_QUERY, GPUPod
from stoker.core.views import NodeView
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.desired_node import ManagedNode
from stoker.kube.client import Client
from stoker.kube.resources import DISRUPTION_BUDGETS, NODE_FEATURE_RULES, NODES, PODS, Resource


@dataclass(frozen=True)
class PodSnapshot:
    """Pods by node name, and eviction rejections by pod UID."""

    workloads: dict[str, list[GPUPod]] = field(default_factory=dict)
    installers: dict[str, list[InstallerPod]] = field(default_factory=dict)
    rejections: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ClusterSnapshot:
    policies: Sequence[PolicyView]
    nodes: Sequence[ManagedNode]
    pods: PodSnapshot = field(default_factory=PodSnapshot)
    nfd_installed: bool = False
    missing_data: Sequence[MissingData] = ()


async def fetch_snapshot(client: Client) -> ClusterSnapshot:
    status_report, missing_data = await status_command.fetch_status(client), MissingDataLog()
    nodes = [
        ManagedNode(NodeView.from_object(node), status_report.nodes.get(get_name(node)))
        async for node in client.iter_objects(NODES)
    ]
    budgets_by_namespace: dict[str, list[Object]] = {}
    with missing_data.record_errors("disruption budgets"):
        async for budget in client.iter_objects(DISRUPTION_BUDGETS):
            budgets_by_namespace.setdefault(budget["metadata"]["namespace"], []).append(budget)
    pods = PodSnapshot()
    with missing_data.record_errors("the pods, which also determine the order"):
        pods = await _fetch_pods(client, budgets_by_namespace)
    return ClusterSnapshot(
        status_report.policies, nodes, pods, await _has_nfd(client), missing_data
    )


async def _fetch_pods(
    client: Client, budgets_by_namespace: Mapping[str, list[Object]]
) -> PodSnapshot:
    snapshot = PodSnapshot()
    async for pod in client.iter_objects(PODS, UNFINISHED_POD_QUERY):
        if workload := GPUPod.from_object(pod):
            snapshot.workloads.setdefault(workload.node, []).append(workload)
            if rejection := disruption_budgets.check_disruption_budgets(
                pod, budgets_by_namespace.get(workload.namespace, ())
            ):
                snapshot.rejections[workload.uid] = rejection
        elif is_installer(pod):
            installer = InstallerPod.from_object(pod)
            snapshot.installers.setdefault(installer.node, []).append(installer)
    return snapshot


async def _has_nfd(client: Client) -> bool:
    """Check for NFD through API discovery, which every account may read."""
    index = await client.get(Resource(NODE_FEATURE_RULES.api_version, "APIResourceList", ""), "")
    return any(
        resource["name"] == NODE_FEATURE_RULES.plural
        for resource in (index or {}).get("resources", ())
    )
