"""An agent that starts while NVML hangs, on a GPU with MIG instances."""

import asyncio
import tempfile

import pytest

from stoker.components import checkpoint
from stoker.host import container_edits
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.lab.sim.partitions import PROFILE_1G, PROFILE_3G, create_mig_layout
from tests.support.agent import run_agent

SPEC_PATH = f"/var/run/cdi/{container_edits.SPEC_NAME}"


def restart_without_nvml(node, while_stopped):
    """Return the GPU's status and the CDI spec, both before and after the restart."""

    async def run_until(host, is_done):
        async with run_agent(host) as agent:
            result = await agent.wait_for_result(is_done)
        return result.status.gpus[0], host.read_text(SPEC_PATH)

    create_mig_layout(node, (PROFILE_3G, 2), (PROFILE_1G, 0))
    host = redirect_host(tempfile.mkdtemp(dir=node.directory))
    before = asyncio.run(run_until(host, lambda result: result.advertised))
    while_stopped(host)
    node.set_fault("nvml-hang")
    after = asyncio.run(
        run_until(host, lambda result: result.advertised or result.status.phase == "Failed")
    )
    return before, after


@run_on_machine("h100")
def test_instances_stay_advertised(node):
    (before, expected_spec), (after, spec) = restart_without_nvml(node, lambda _: None)

    assert len(before.instances) == 2
    assert (after.instances, after.healthy, spec) == (before.instances, True, expected_spec)


@run_on_machine("h100")
def test_without_a_checkpoint_the_whole_gpu_is_not_advertised_and_containers_can_restart(node):
    (_, expected_spec), (after, spec) = restart_without_nvml(
        node, lambda host: host.resolve_path(checkpoint.PATH).unlink()
    )

    assert (after.reason, spec) == ("NVMLUnavailable", expected_spec)
    assert "-mig 0" not in after.message


@pytest.mark.long
@run_on_machine("h100")
def test_instances_that_changed_while_the_agent_was_stopped_are_not_advertised(node):
    _, (after, _) = restart_without_nvml(node, lambda _: create_mig_layout(node, (PROFILE_1G, 0)))

    assert (after.reason, after.instances) == ("NVMLUnavailable", None)
