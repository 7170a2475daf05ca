"""python -m stoker.controller.uninstall SECONDS, which is the chart's pre-delete hook."""

import asyncio
import logging
import sys
import time
from contextlib import suppress

import tenacity

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeStatus
from stoker.controller import settings
from stoker.controller.blocking_pods import list_blocking_pods
from stoker.controller.leader_tasks import LeaderTasks
from stoker.core.installation import InstallationSettings
from stoker.core.text import format_count, format_list
from stoker.core.views import NodeView
from stoker.fleet.active_policy import PolicyView, is_removal_forced
from stoker.fleet.crd_versions import CRDView
from stoker.kube.apply import is_prunable
from stoker.kube.client import API_ERRORS, Client
from stoker.kube.connection import Connection
from stoker.kube.leader_election import LeaderElector
from stoker.kube.resources import (
    CLIQUES,
    CRDS,
    DAEMON_SETS,
    DEPLOYMENTS,
    DOMAINS,
    GPU_NODES,
    LEASES,
    MEMBERS,
    NODES,
    PODS,
    POLICIES,
    Resource,
)
from stoker.process import logging as process_logging

_HELM_ANNOTATION = "meta.helm.sh/release-name"
# A node that is down is given a minute to confirm its removal.
_FORCED_REMOVAL_TIMEOUT_SECONDS = 75
# Twice the grace period. A pod on a node that is down never terminates.
_STOP_TIMEOUT_SECONDS = 20
_POLL_SECONDS = 0.5
# Each poll lists the pods of the whole cluster.
_POD_POLL_SECONDS = 5
_MAX_PODS_SHOWN = 20
# The Job's podFailurePolicy does not retry this exit code.
_BLOCKED_EXIT_CODE = 3
_NEXT_STEPS = (
    "Remove the cause and run helm uninstall again. To skip the wait, first run: kubectl annotate "
    f"gpupolicy --all {names.FORCE_ANNOTATION}=true. To keep Stoker, run helm rollback with the "
    "last revision in helm history"
)

_with_retries = tenacity.retry(
    retry=tenacity.retry_if_exception_type(API_ERRORS),
    wait=tenacity.wait_fixed(1),
    stop=tenacity.stop_after_attempt(10),
    reraise=True,
)


async def uninstall(
    connection: Connection,
    client: Client,
    installation: InstallationSettings,
    timeout_seconds: float,
) -> bool:
    """Return whether Helm may delete the release.

    `timeout_seconds` applies to each of two waits.
    """
    namespace = installation.namespace
    deployments = DEPLOYMENTS.in_namespace(namespace)
    deployment = await _with_retries(client.get)(deployments, names.CONTROLLER)
    if deployment and _HELM_ANNOTATION not in deployment["metadata"].get("annotations", {}):
        _print_message("Helm did not install this release, so its hook was applied by mistake.")
        return True
    _, policies = await _with_retries(_list_policies)(client)
    if inherited := _list_preexisting_policies(deployment, policies):
        _print_message(
            f"This release has not come up, so ClusterPolicy {', '.join(inherited)} from before it "
            "stays, with its agents. To remove them, install Stoker again and then uninstall it."
        )
        return True
    if pods := await _wait_for_gpu_pods(client, timeout_seconds):
        _print_message(
            f"Nothing was deleted, because GPUs are in use by {format_count(len(pods), 'pod')}: "
            f"{format_list(pods, _MAX_PODS_SHOWN)}. {_NEXT_STEPS}."
        )
        return False

    # The hook joins the election, so that it reconciles if no controller replica does.
    elector = LeaderElector(client, namespace, names.CONTROLLER, settings.create_lease_state())

    async def run_as_leader() -> None:
        async with Client(connection, fence=elector.fence_write) as fenced_client:
            await LeaderTasks(connection, fenced_client, elector.fence_write, installation).run()

    async with asyncio.TaskGroup() as group:
        election_task = group.create_task(elector.run(run_as_leader))
        is_removed = await _remove_policies(client, timeout_seconds)
        if not is_removed and not is_removal_forced(
            (await _with_retries(_list_policies)(client))[1]
        ):
            _print_message(
                "The policy is being deleted, but its nodes are not clean after "
                f"{timeout_seconds:g} seconds. {_NEXT_STEPS}, and create the "
                "policy under another name."
            )
            election_task.cancel()
            return False
        is_removed = is_removed or await _remove_policies(client, _FORCED_REMOVAL_TIMEOUT_SECONDS)
        # Scale down before releasing the Lease, or a standby would lead and recreate the CRDs.
        await _scale_down_controller(client, deployments)
        await _wait_for_replicas_to_stop(client, namespace)
        election_task.cancel()
    if not is_removed:
        await _force_cleanup(client, namespace)
    await _delete_if_exists(client, LEASES.in_namespace(namespace), names.CONTROLLER)
    for resource in (
        (POLICIES, GPU_NODES, DOMAINS, CLIQUES, MEMBERS) if installation.crds.manage else ()
    ):
        await _delete_if_exists(client, CRDS, resource.crd_name)
    crds = " and the CRDs" if installation.crds.manage else ""
    _print_message(f"Deleted every ClusterPolicy{crds}, even if Helm lists one as kept.")
    return True


async def _wait_for_gpu_pods(client: Client, timeout_seconds: float) -> list[str]:
    """Return the pods that still block the removal after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    if pods := await _list_gpu_pods(client):
        _print_message(f"Waiting up to {timeout_seconds:g} seconds for {format_list(pods)} to end.")
    while pods and (remaining_seconds := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(_POD_POLL_SECONDS, remaining_seconds))
        pods = await _list_gpu_pods(client)
    return pods


@_with_retries
async def _list_gpu_pods(client: Client) -> list[str]:
    """Return the blocking pods, as namespace/name, of the nodes whose removal is not forced."""
    _, policies = await _list_policies(client)
    if is_removal_forced(policies) or not (stored := await _get_stored_resource(client, GPU_NODES)):
        return []
    nodes = (NodeView.from_object(node) async for node in client.iter_objects(NODES))
    forced_nodes = {node.name async for node in nodes if node.force_removal}
    statuses = {
        name: GPUNodeStatus.from_object(gpu_node)
        async for gpu_node in client.iter_objects(stored)
        if (name := gpu_node["metadata"]["name"]) not in forced_nodes
    }
    pods_by_node = await list_blocking_pods(client, statuses)
    return sorted(pod for pods in pods_by_node.values() for pod in pods)


def _print_message(message: str) -> None:
    """Print plain text. Helm quotes the hook's output on one line, where JSON is unreadable."""
    print(message, flush=True)


def _list_preexisting_policies(deployment: Object | None, policies: list[PolicyView]) -> list[str]:
    """Return the policies to keep: a failed `helm install --atomic` undoes only its changes."""
    live_policies = [policy for policy in policies if not policy.is_deleting]
    if deployment is None:
        return [policy.name for policy in live_policies]
    metadata, status = deployment["metadata"], deployment.get("status", {})
    is_upgraded = metadata["annotations"].get("deployment.kubernetes.io/revision", "1") != "1"
    reasons = {condition.get("reason") for condition in status.get("conditions", ())}
    if is_upgraded or "NewReplicaSetAvailable" in reasons:
        return []
    return [
        policy.name for policy in live_policies if policy.created_at < metadata["creationTimestamp"]
    ]


@_with_retries
async def _scale_down_controller(client: Client, deployments: Resource) -> None:
    """Scale to 0. After a deletion, the garbage collector can take minutes to delete the pods."""
    if deployment := await client.get(deployments, names.CONTROLLER):
        version = deployment["metadata"]["resourceVersion"]
        patch = {"spec": {"replicas": 0}}
        await client.merge_patch(deployments, names.CONTROLLER, patch, version, "scale")


async def _wait_for_replicas_to_stop(client: Client, namespace: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
            while await _with_retries(_list_replicas)(client, namespace):
                await asyncio.sleep(_POLL_SECONDS)


async def _list_replicas(client: Client, namespace: str) -> list[Object]:
    query = {
        "labelSelector": "app.kubernetes.io/name=stoker,app.kubernetes.io/component=controller"
    }
    return [pod async for pod in client.iter_objects(PODS.in_namespace(namespace), query)]


async def _remove_policies(client: Client, timeout_seconds: float) -> bool:
    """Delete the policies, and return whether they were gone within `timeout_seconds`."""
    last_message = None
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            while policies := await _delete_policies(client):
                policy = policies[0]
                # Any other status is from before the deletion.
                is_status_current = (
                    policy.is_deleting and policy.status.observed_generation == policy.generation
                )
                if is_status_current and policy.status.message != last_message:
                    last_message = policy.status.message
                    _print_message(f"ClusterPolicy {policy.name}: {last_message}")
                await asyncio.sleep(_POLL_SECONDS)
            return True
    return False


@_with_retries
async def _delete_policies(client: Client) -> list[PolicyView]:
    """Delete the active policy last, or the next oldest would become active."""
    stored, policies = await _list_policies(client)
    for policy in sorted(policies, key=lambda policy: policy.has_finalizer):
        if not policy.is_deleting:
            await client.delete(stored, policy.name, policy.uid)
    return [policy for policy in policies if policy.has_finalizer]


@_with_retries
async def _force_cleanup(client: Client, namespace: str) -> None:
    stored, policies = await _list_policies(client)
    for policy in policies:
        _print_message(
            f"Giving up on ClusterPolicy {policy.name}, with this left: {policy.status.message}"
        )
        finalizers = [item for item in policy.finalizers if item != names.FINALIZER]
        patch = {"metadata": {"finalizers": finalizers}}
        await client.merge_patch(stored, policy.name, patch, policy.resource_version)
    daemon_sets = DAEMON_SETS.in_namespace(namespace)
    for item in filter(is_prunable, await client.list_objects(daemon_sets)):
        await client.delete(daemon_sets, item["metadata"]["name"], item["metadata"]["uid"])


async def _list_policies(client: Client) -> tuple[Resource, list[PolicyView]]:
    if (stored := await _get_stored_resource(client, POLICIES)) is None:
        return POLICIES, []
    return stored, [PolicyView.from_object(item) for item in await client.list_objects(stored)]


async def _get_stored_resource(client: Client, resource: Resource) -> Resource | None:
    """Return `resource` in its storage version, which needs no webhook. None if it has no CRD.

    After a failed upgrade, that version is not v1.
    """
    crd = await client.get(CRDS, resource.crd_name)
    return resource.with_version(CRDView.from_object(crd).storage_version) if crd else None


@_with_retries
async def _delete_if_exists(client: Client, resource: Resource, name: str) -> None:
    if item := await client.get(resource, name):
        await client.delete(resource, name, item["metadata"]["uid"])


async def main(timeout_seconds: float) -> int:
    connection = settings.get_connection()
    async with Client(connection) as client:
        may_proceed = await uninstall(
            connection, client, settings.get_installation(), timeout_seconds
        )
    return 0 if may_proceed else _BLOCKED_EXIT_CODE


if __name__ == "__main__":
    process_logging.configure_logging()
    logging.getLogger("stoker").setLevel(logging.WARNING)
    sys.exit(asyncio.run(main(float(sys.argv[1]))))
