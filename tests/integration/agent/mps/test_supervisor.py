"""The MPS supervisor, with the simulated driver's nvidia-cuda-mps-control."""

import asyncio
import tempfile
from dataclasses import replace

from stoker.cli.doctor.inspection import inspect_host
from stoker.components.mps.agent.daemon_files import MPSDaemonFiles
from stoker.core.mps import MPSDaemonSpec, MPSLimits
from stoker.core.reasons import Reason
from stoker.mps.supervisor import MPSSupervisor
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.waiting import async_wait_until, run_in_background


@run_on_machine("t4")
def test_failure_is_reported_until_corrected_spec_starts_daemon(node, tmp_path):
    host = redirect_host(tempfile.mkdtemp(dir=node.directory))
    files, limits = MPSDaemonFiles(host), {node.gpus[0].uuid: MPSLimits(thread_percent=50)}

    async def run_scenario():
        driver_files = (await inspect_host(host)).hardware.files
        incomplete_files = replace(driver_files, programs={})
        async with run_in_background(MPSSupervisor(host, tmp_path).run()):
            files.write_spec("gpu", MPSDaemonSpec.from_driver_files(limits, incomplete_files))
            await async_wait_until(lambda: files.get_blocker("gpu").reason is Reason.MPSUnavailable)
            assert "has no nvidia-cuda-mps-control" in files.get_blocker("gpu").detail

            files.write_spec("gpu", MPSDaemonSpec.from_driver_files(limits, driver_files))
            await async_wait_until(lambda: files.get_blocker("gpu") is None)

            assert not files.stop_daemon("gpu")
            await async_wait_until(lambda: files.stop_daemon("gpu"))

    asyncio.run(run_scenario())

    assert files.list_names() == []
