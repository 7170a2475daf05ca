"""The conditions under which the agent starts a runtime config change. No change is executed."""

import json
import os
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from stoker.api.toolkit import Toolkit
from stoker.components.toolkit.agent.configurator import RuntimeConfigurator
from stoker.components.toolkit.agent.restarter import RuntimeRestarter
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Reason
from stoker.host.runtimes import systemd
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.transaction import DONE, Transaction
from stoker.kubelet import cri_pb2 as cri
from stoker.kubelet import readmission
from tests.integration.agent.toolkit.hosts import FakeHost

CONFIG = "/etc/containerd/config.toml"
BOOT_ID = "/proc/sys/kernel/random/boot_id"
UNITS = "/etc/systemd/system"


class Node(FakeHost):
    def __init__(self, root):
        super().__init__(root, {CONFIG: "version = 2\n", BOOT_ID: "1", f"{UNITS}/other": ""})
        self.client = SimpleNamespace(socket=self.socket, started_at_ns=time.time_ns() + 10**9)
        self.transaction = Transaction(self.host)

    async def reconcile(self, has_permit=False, **settings):
        """Reconcile with a new configurator, so that its only state is on disk."""
        self.restarter = RuntimeRestarter(self.host, self.client, lambda: None)
        runtime = RuntimeInfo("containerd", "1.7.24")
        configurator = RuntimeConfigurator(self.host, self.restarter)
        return await configurator.reconcile(Toolkit(**settings), runtime, has_permit=has_permit)

    def finish_transaction(self, outcome):
        self.restarter._finish_attempt(self.restarter.active_attempt, outcome)


@pytest.fixture
def node(tmp_path, monkeypatch):
    async def find_runtime_unit(*_):
        return systemd.SystemdUnit("containerd.service")

    monkeypatch.setattr(systemd, "find_runtime_unit", find_runtime_unit)
    monkeypatch.setattr(RuntimeProcess, "from_socket", lambda *_: RuntimeProcess(("containerd",)))
    return Node(tmp_path)


async def test_restart_with_unapplied_edits_requires_opt_in_and_permit(node):
    os.utime(node.host.resolve_path(CONFIG), ns=(0, node.client.started_at_ns + 1))

    assert f"edits made to {CONFIG}" in (await node.reconcile(has_permit=True)).cdi_blocker
    assert (await node.reconcile(allow_disruptive_restart=True)).stage == "WaitingForTurn"
    assert not node.transaction.is_open
    assert (await node.reconcile(has_permit=True, allow_disruptive_restart=True)).stage == "Running"
    assert node.transaction.is_open


@pytest.mark.parametrize(("outcome", "is_retried_after_boot"), [(DONE, True), ("It broke.", False)])
async def test_failed_or_reverted_change_is_not_retried(node, outcome, is_retried_after_boot):
    await node.reconcile()
    node.finish_transaction(outcome)

    assert (await node.reconcile()).diagnostic.reason is Reason.RuntimeChangeFailed
    assert not node.transaction.is_open
    node.write_files({BOOT_ID: "2"})
    await node.reconcile()
    assert node.transaction.is_open is is_retried_after_boot


async def test_failed_change_is_retried_after_config_edit(node):
    await node.reconcile()
    node.finish_transaction("It broke.")
    node.write_files({CONFIG: "version = 2\n# Fixed.\n"})
    node.client.started_at_ns = time.time_ns() + 10**9

    assert (await node.reconcile()).diagnostic.reason is Reason.RestartingRuntime


async def test_change_is_not_started_if_recovery_unit_cannot_be_installed(node):
    node.write_files({f"{UNITS}/multi-user.target.wants": ""})

    await node.reconcile()

    assert f"Cannot change {UNITS}/" in (await node.reconcile()).diagnostic.detail
    assert not node.transaction.is_open
    assert node.host.list_directory(UNITS, "*stoker*") == []


@pytest.mark.parametrize(
    ("cri_state", "expected_reason", "is_started"),
    [
        (0, Reason.RestartingRuntime, False),
        (1, Reason.RestartingRuntime, True),
        (2, Reason.RuntimeRestartBlocked, False),
    ],
    ids=["created", "running", "exited"],
)
async def test_disruptive_restart_waits_for_gpu_container_that_is_not_running(
    node, cri_state, expected_reason, is_started
):
    identity = {"pod.namespace": "ml", "pod.name": "train", "pod.uid": "uid"}
    labels = {f"io.kubernetes.{key}": value for key, value in identity.items()}
    container = {"state": cri_state, "labels": labels | {"io.kubernetes.container.name": "init"}}
    listing = cri.ListContainersResponse(containers=[container])
    node.client.list_containers = AsyncMock(return_value=listing.containers)
    sandboxes = cri.ListPodSandboxResponse(items=[{"labels": labels}]).items
    node.client.list_sandboxes = AsyncMock(return_value=sandboxes)
    # The format of the kubelet's pkg/kubelet/cm/devicemanager/checkpoint.
    entry = {"PodUID": "uid", "ContainerName": "init", "ResourceName": "nvidia.com/gpu"}
    checkpoint = node.host.resolve_path(readmission.CHECKPOINT_PATH)
    checkpoint.parent.mkdir(parents=True)
    checkpoint.write_text(json.dumps({"Data": {"PodDeviceEntries": [entry]}}))
    os.utime(node.host.resolve_path(CONFIG), ns=(0, node.client.started_at_ns + 1))

    state = await node.reconcile(has_permit=True, allow_disruptive_restart=True)

    assert (state.diagnostic.reason, node.transaction.is_open) == (expected_reason, is_started)
