"""The permissions of a running agent's token, with a custom namespace and service accounts."""

import os
from dataclasses import replace

import pytest

from stoker.kube.client import ApiError, Client
from stoker.kube.connection import SERVICE_ACCOUNT_DIRECTORY
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import GPU_NODES, NODES, Resource
from stoker_lab.cluster import Lab, NodeSpec
from tests.support.cluster import MINOR
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab
requires_node_tokens = pytest.mark.skipif(
    MINOR < 30, reason="tokens name their node from Kubernetes 1.30 on"
)

NAMESPACE, AGENT_SELECTOR = "gpu-system", "app.kubernetes.io/component=agent"
VALUES = {
    "namespaceOverride": NAMESPACE,
    "controller.serviceAccount.name": "custom-controller",
    "agent.serviceAccount.name": "custom-agent",
    "agent.serviceAccount.create": "false",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """By default on the first Kubernetes whose tokens name their node."""
    nodes = [NodeSpec("spark", "gb10"), NodeSpec("other", "t4")]
    version = os.environ.get("STOKER_TEST_KUBERNETES", "1.30")
    directory = tmp_path_factory.mktemp("chart")
    with Lab.up(nodes, directory, kubernetes=version, node_status_seconds=2) as lab:
        lab.kubectl("create", "namespace", NAMESPACE)
        lab.kubectl("create", "serviceaccount", "custom-agent", "-n", NAMESPACE)
        lab.kubectl("create", "secret", "generic", "keys", "-n", NAMESPACE)
        lab.install(*(f"--set={key}={value}" for key, value in VALUES.items()))
        cluster = LabCluster(lab)
        cluster.apply_policy_and_wait()
        yield cluster


def create_client(cluster, token):
    admin = load_connection(str(cluster.client.kubeconfig))
    return Client(replace(admin, get_authorization=lambda: f"Bearer {token.strip()}"))


@pytest.fixture
async def agent_client(cluster):
    """A client with the token that the kubelet has mounted for the agent on spark."""
    (pod,) = cluster.list_objects("pod", NAMESPACE, AGENT_SELECTOR, "spec.nodeName=spark")
    read = ("python3", "-c", f"print(open('{SERVICE_ACCOUNT_DIRECTORY}/token').read())")
    token = cluster.kubectl("exec", "-n", NAMESPACE, pod["metadata"]["name"], "--", *read).stdout
    async with create_client(cluster, token) as client:
        yield client


async def rewrite_status(cluster, client, node):
    """Write the status unchanged, which is admitted or rejected like any other write."""
    gpu_node = cluster.get("gpunode", node)
    await client.set_status(
        GPU_NODES, node, gpu_node["status"], gpu_node["metadata"]["resourceVersion"]
    )


def test_gpus_work_with_no_object_in_the_release_namespace(cluster):
    accounts = {pod["spec"]["serviceAccountName"] for pod in cluster.list_objects("pod", NAMESPACE)}
    kinds = "all,serviceaccounts,roles,rolebindings,pdb,leases"
    release_objects = cluster.kubectl("get", kinds, "-nstoker", "-oname").stdout.split()

    assert cluster.run_pod("spark")[0] == "Succeeded"
    assert (accounts, release_objects) == (
        {"custom-controller", "custom-agent"},
        ["serviceaccount/default"],
    )


def test_finished_pod_that_old_kubelet_lists_has_no_metrics(cluster):
    def has_pod_metrics():
        (agent,) = cluster.list_objects(
            "pod", NAMESPACE, fields="spec.nodeName=other", labels=AGENT_SELECTOR
        )
        return f'pod="{pod}"' in cluster.lab.get(f"http://{agent['status']['podIP']}:9400/metrics")

    pod = cluster.start_pod("other", 1, "until [ -e /dev/shm/done ]; do sleep 0.2; done")
    cluster.wait_for_pod_phase(pod, "Running")
    wait_until(has_pod_metrics)
    cluster.kubectl("exec", pod, "--", "sh", "-c", ": > /dev/shm/done", check=False)

    assert cluster.wait_for_pod_exit(pod)[0] == "Succeeded"
    wait_until(lambda: not has_pod_metrics())


def test_controllers_run_on_different_nodes(cluster):
    pods = cluster.list_objects("pod", NAMESPACE, "app.kubernetes.io/component=controller")

    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["other", "spark"]


@requires_node_tokens
async def test_agent_writes_only_its_own_status(cluster, agent_client):
    await rewrite_status(cluster, agent_client, "spark")

    with pytest.raises(ApiError, match="the agent on spark may write only"):
        await rewrite_status(cluster, agent_client, "other")


@requires_node_tokens
async def test_token_without_node_writes_nothing(cluster):
    unbound = cluster.kubectl("create", "token", "custom-agent", "-n", NAMESPACE).stdout

    async with create_client(cluster, unbound) as client:
        with pytest.raises(ApiError, match="this token names no node"):
            await rewrite_status(cluster, client, "spark")


async def test_agent_cannot_write_nodes_or_permits_or_read_secrets(agent_client):
    secrets = Resource("v1", "Secret", "secrets", NAMESPACE)
    for request in (
        agent_client.annotate(NODES, "spark", {"mine": "yes"}),
        agent_client.annotate(NODES, "other", {"mine": "yes"}),
        agent_client.merge_patch_status(NODES, "spark", {}, "1"),
        agent_client.annotate(GPU_NODES, "spark", {"stoker.dev/reset-allowed": "true"}),
        agent_client.get(secrets, "keys"),
        agent_client.list_objects(secrets),
    ):
        with pytest.raises(ApiError, match="forbidden"):
            await request
