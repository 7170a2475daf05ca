"""The whole agent on a simulated machine and a real API server, with lost state files."""

import asyncio
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from stoker.agent.reconciler import NodeReconciler
from stoker.api import names
from stoker.api.gpunode import GPUNodeStatus
from stoker.components import checkpoint, device_state
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import GPU_NODES, NODES, RESOURCE_CLAIMS
from stoker_lab.hardware.redirected_host import redirect_host
from tests.integration.controller.crash_harness import CrashHarness, make_sharing_config
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import FAST_TIMING
from tests.support.claims import write_kubelet_checkpoint
from tests.support.cluster import MINOR
from tests.support.factories import AGENT_INFO
from tests.support.waiting import run_in_background

NODE_NAME = "node"
_TIMEOUT_SECONDS = 100


@pytest.fixture
def kubeconfig(cluster, plane):
    return plane.kubeconfig


class NodeDriver:
    """Does the controller's part for one node, and starts its agents."""

    def __init__(self, client, host):
        self.client, self.host = client, host
        self._agent_info, self._agent_count = AGENT_INFO, 0

    async def register_node(self, spec, **metadata):
        """Create the Node and its GPUNode, in place of any that exist."""
        for resource, fields in ((NODES, {}), (GPU_NODES, {"spec": spec})):
            if existing := await self.client.get(resource, NODE_NAME):
                await self.client.delete(resource, NODE_NAME, existing["metadata"]["uid"])
            kind = {"apiVersion": resource.api_version, "kind": resource.kind}
            await self.client.create(
                resource, kind | fields | {"metadata": {"name": NODE_NAME, **metadata}}
            )

    @asynccontextmanager
    async def run_agent(self):
        self._agent_count += 1
        self._agent_info = AGENT_INFO.model_copy(update={"pod_uid": f"pod-{self._agent_count}"})
        with tempfile.TemporaryDirectory() as temp_directory:
            agent = NodeReconciler(
                self.client,
                self.host,
                NODE_NAME,
                self._agent_info,
                Path(temp_directory),
                FAST_TIMING,
            )
            async with run_in_background(agent.run()):
                yield

    async def wait_for_status(self, predicate):
        """Return the first status of the current agent for which `predicate` is true."""
        status = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while True:
                    status = GPUNodeStatus.from_object(await self.client.get(GPU_NODES, NODE_NAME))
                    if status.agent == self._agent_info and predicate(status):
                        return status
                    await asyncio.sleep(0.1)
        raise AssertionError(status)


def run_scenario(node, kubeconfig, scenario, host=None):
    async def run():
        async with Client(load_connection(str(kubeconfig))) as client:
            directory = tempfile.mkdtemp(dir=node.directory)
            await scenario(NodeDriver(client, host or redirect_host(directory)))

    asyncio.run(run())


def is_validated(status):
    return bool(status.gpus) and all(gpu.healthy is not None for gpu in status.gpus)


@run_on_machine("t4:2")
def test_faulty_gpu_stays_unhealthy_after_checkpoint_is_emptied(node, kubeconfig):
    async def scenario(driver):
        # The simulator's NVML would replay the Xid to the second agent.
        node.set_fault("unsupported=nvmlEventSetCreate")
        await driver.register_node({"health": {"quietSeconds": 600}})
        async with driver.run_agent():
            await driver.wait_for_status(is_validated)
            node.set_fault("xid=777", gpu=1)
            await driver.wait_for_status(lambda status: status.gpus[1].reason == "XidError")
        driver.host.resolve_path(checkpoint.PATH).write_text("")

        async with driver.run_agent():
            status = await driver.wait_for_status(is_validated)

        assert [gpu.state for gpu in status.gpus] == ["Serving", "Withdrawn"]

    run_scenario(node, kubeconfig, scenario)


@run_on_machine("t4:2")
def test_admin_withdrawal_survives_node_recreation_until_restored(node, kubeconfig):
    uuid = node.gpus[1].uuid

    async def scenario(driver):
        await driver.register_node({}, annotations={names.WITHDRAW_PREFIX + uuid: "fan"})
        async with driver.run_agent():
            await driver.wait_for_status(is_validated)
        await driver.register_node({})

        async with driver.run_agent():
            status = await driver.wait_for_status(is_validated)
            assert status.gpus[1].reason == "WithdrawnByAdmin"

            await driver.client.annotate(NODES, NODE_NAME, {names.RESTORE_PREFIX + uuid: "now"})
            await driver.wait_for_status(lambda status: status.gpus[1].healthy)

    run_scenario(node, kubeconfig, scenario)


@pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")
@run_on_machine("h100:2")
def test_recovered_claims_are_released_with_their_instances_and_modes(node, kubeconfig):
    harness = CrashHarness(node, kubeconfig)
    long_slice = make_sharing_config(strategy="TimeSlicing", timeSlicingConfig={"interval": "Long"})
    mig_claim = harness.create_claim(harness.get_device_name(0, "3g40gb-9-4"))
    sliced_claim = harness.create_claim(harness.get_device_name(1), configs=[long_slice])
    initial_state = harness.read_state()

    async def prepare_claims(components):
        responses = {
            claim: await components.claim_handler.prepare(claim)
            for claim in (mig_claim, sliced_claim)
        }
        write_kubelet_checkpoint(harness.host, responses)

    async def scenario(driver):
        await driver.register_node({"dra": {"enabled": True, "dynamicMIG": True}})
        # A pod that is deleted by force leaves a prepared claim with no ResourceClaim.
        resource = RESOURCE_CLAIMS.in_namespace(mig_claim.namespace)
        await driver.client.delete(resource, mig_claim.name, mig_claim.uid)
        async with driver.run_agent():
            status = await driver.wait_for_status(is_validated)
        assert status.dra

    async def unprepare_claims(components):
        for claim in (mig_claim, sliced_claim):
            await components.claim_handler.unprepare(claim)

    harness.run_agent_process(prepare_claims)
    prepared_state = harness.read_state()
    harness.host.resolve_path(device_state.PATH).unlink()

    run_scenario(node, kubeconfig, scenario, harness.host)
    for key in ("instances", "mig", "timeslices"):
        assert harness.read_state()[key] == prepared_state[key] != initial_state[key]

    harness.run_agent_process(unprepare_claims)
    for key in ("instances", "mig", "timeslices"):
        assert harness.read_state()[key] == initial_state[key]
