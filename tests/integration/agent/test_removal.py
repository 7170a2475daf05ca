"""The agent's removal, against a PodResources server that lists the node's pods."""

import asyncio
import tempfile
from contextlib import asynccontextmanager

import grpc

from stoker.api import names
from stoker.kubelet import podresources_pb2 as api
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import run_agent

CDI_SPEC = "/var/run/cdi/stoker.dev-gpu.json"
REMOVAL = {"removalRequestedAt": "2026-01-01T00:00:00Z"}


@asynccontextmanager
async def serve_pod_resources(host, pods):
    """Serve the agent's own pod and the current contents of `pods`."""

    async def list_pods(*_):
        listing = [{"namespace": "stoker", "name": "agent"}, *pods]
        return api.ListPodResourcesResponse(pods=listing).SerializeToString()

    methods = {"List": grpc.unary_unary_rpc_method_handler(list_pods)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)]
    )
    socket = host.resolve_path("/var/lib/kubelet/pod-resources/kubelet.sock")
    socket.parent.mkdir(parents=True)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    try:
        yield
    finally:
        await server.stop(None)


def is_blocked_or_removed(result):
    return result.status.reason in ("GPUsInUse", "Removed", "LeftBehind")


@run_on_machine("t4:2")
def test_removal_waits_for_the_kubelet_and_then_for_the_gpu_pod(node):
    devices = [{"resource_name": names.GPU_RESOURCE, "device_ids": [node.gpus[0].uuid]}]
    pods = [{"namespace": "ml", "name": "train", "containers": [{"devices": devices}]}]

    async def run_scenario(host):
        async with run_agent(host) as agent:
            await agent.wait_for_result(lambda result: len(result.advertised) == 2)
        async with run_agent(host, REMOVAL) as agent:
            assert (
                "paths.kubelet"
                in (await agent.wait_for_result(is_blocked_or_removed)).status.message
            )
            async with serve_pod_resources(host, pods):
                blocked = await agent.wait_for_result(
                    lambda result: "ml/train" in result.status.message and result.status.gpus
                )
                assert (blocked.status.phase, blocked.advertised) == ("Draining", set())
                assert host.read_text(CDI_SPEC)

                pods.clear()
                await agent.wait_for_result(lambda result: result.status.phase == "Removed")
                assert not host.read_text(CDI_SPEC)

    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(run_scenario(redirect_host(directory)))
