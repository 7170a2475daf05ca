"""The real agent changes the MIG mode of simulated A100s, which takes a GPU reset."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from stoker.agent.node_client import NodeClient
from stoker.gpu import reset
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker_lab.hardware.redirected_host import redirect_host
from stoker_lab.sim import build, modules
from tests.lab.sim.namespace_runner import run_on_machine, run_process
from tests.lab.sim.partitions import PROFILE_7G, create_mig_layout
from tests.support import agent as agent_support
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

LAYOUT = "all-7g.40gb"


def get_modes():
    """Return each GPU's current and pending MIG mode."""
    query = ("--query-gpu=mig.mode.current,mig.mode.pending", "--format=csv,noheader")
    return run_process("nvidia-smi", *query)[1].splitlines()


def get_layout_state(result):
    return (result.status.labels or {}).get("nvidia.com/mig.config.state")


def has_finished(result):
    """With no kubelet, the node never advertises and so never reports `success`."""
    gpus = result.status.gpus
    if not gpus or any(gpu.reason in ("ChangingLayout", "Validating") for gpu in gpus):
        return False
    return get_layout_state(result) == "failed" or all(gpu.instances for gpu in gpus)


def run_agent(host, layout, check=has_finished):
    """Run an agent with `layout` and no pods, and return the first result that meets `check`."""

    async def list_no_pods(_):
        return {}

    async def run_until_check():
        async with agent_support.run_agent(
            host, {"mig": {"layout": layout}}, nvml_call_timeout=10
        ) as agent:
            return await agent.wait_for_result(check)

    with (
        patch.object(PodResourcesClient, "list_pods_by_gpu", list_no_pods),
        patch.object(NodeClient, "has_drain_permit", return_value=True),
    ):
        return asyncio.run(run_until_check())


@contextmanager
def run_persistenced():
    with tempfile.TemporaryDirectory() as directory:
        program = shutil.copy(build.build_daemon(), f"{directory}/nvidia-persistenced")
        pid_file = Path(directory, "pid")
        subprocess.run([program, pid_file], check=True)
        try:
            yield
        finally:
            os.kill(int(pid_file.read_text()), signal.SIGKILL)


@run_on_machine("a100")
def test_mig_is_enabled_while_nvidia_persistenced_runs(node, tmp_path):
    with run_persistenced():
        assert "In use by another client" in run_process("nvidia-smi", "-r")[1]

        result = run_agent(redirect_host(tmp_path), LAYOUT)

        assert result.status.gpus[0].instances, result.status.get_condition("Stalled")
        assert get_modes() == ["Enabled, Enabled"]
        wait_until(lambda: "In use by another client" in run_process("nvidia-smi", "-r")[1])


@run_on_machine("a100")
def test_next_agent_restores_persistence_mode_after_kill(node, tmp_path):
    host, set_persistence, is_suspended = redirect_host(tmp_path), reset.set_persistence_mode, []

    async def stop_after_turning_off(*arguments, is_enabled):
        """Like a killed process, it runs no cleanup."""
        if is_enabled:
            raise asyncio.CancelledError
        await set_persistence(*arguments, is_enabled=is_enabled)
        is_suspended.append(True)

    def is_persistent():
        return "In use by another client" in run_process("nvidia-smi", "-r")[1]

    with run_persistenced():
        with patch.object(reset, "set_persistence_mode", stop_after_turning_off):
            run_agent(host, LAYOUT, lambda _: bool(is_suspended))
        wait_until(lambda: not is_persistent())

        assert run_agent(host, LAYOUT).status.gpus[0].instances

        wait_until(is_persistent)


@run_on_machine("a100:2")
def test_one_reboot_applies_a_layout_to_gpus_that_cannot_be_reset(node, tmp_path):
    host = redirect_host(tmp_path)
    node.set_fault("reset-fails")

    result = run_agent(host, LAYOUT)

    assert result.status.get_condition("Stalled").reason == "LayoutNeedsReboot"
    assert get_modes() == ["Disabled, Enabled"] * 2
    assert [gpu.healthy for gpu in result.status.gpus] == [True, True]

    with node.changing() as change:
        change.node = modules.boot_node(change.node)
    with patch.object(agent_support, "AGENT_INFO", replace_boot_id("next-boot")):
        result = run_agent(host, LAYOUT)

    assert [len(gpu.instances) for gpu in result.status.gpus] == [1, 1]


@run_on_machine("a100")
def test_pending_mode_is_cancelled_with_its_layout(node, tmp_path):
    host = redirect_host(tmp_path)
    create_mig_layout(node, (PROFILE_7G, 4))
    node.set_fault("reset-fails")

    result = run_agent(
        host,
        "all-disabled",
        lambda current: get_layout_state(current) == "failed" and has_finished(current),
    )

    assert get_modes() == ["Enabled, Disabled"]
    assert [instance.profile for instance in result.status.gpus[0].instances] == ["7g.40gb"]

    run_agent(host, None, lambda _: get_modes() == ["Enabled, Enabled"])


def replace_boot_id(boot_id):
    return agent_support.AGENT_INFO.model_copy(update={"boot_id": boot_id})
