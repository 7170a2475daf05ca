"""The agent's memory guard, with child processes and a directory for /proc and the cgroups.

The cgroup files follow Linux's Documentation/admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst.
"""

import asyncio
import signal
import subprocess
import time
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from stoker.api.monitoring import MemoryGuard
from stoker.components.checkpoint import CheckpointStore
from stoker.components.monitoring.agent import memory_monitor
from stoker.components.monitoring.agent.memory_monitor import MemoryPressureMonitor
from stoker.core.hardware import Container
from stoker.core.memory_guard import ContainerMemory, NodeMemory
from stoker.host.cgroups import MemoryUsage, find_cgroups
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.container_resolver import ContainerResolver
from stoker.kubelet.cri import CRIClient
from stoker.process.timeouts import Timing
from tests.support.waiting import async_wait_until

GIB = 2**30
CONTAINER_ID = "c" * 64


def write_files(directory, files):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_text(f"{content}\n")


class GuardedNode:
    """Has no container runtime and no API server. NVML samples come only from `report_usage`."""

    def __init__(self, root, exit_stack):
        self.root, self.host, self.processes = root, HostFilesystem(root), {}
        self._exit_stack = exit_stack
        self.set_available(100)
        self.guard = self.create_guard()

    def create_guard(self):
        resolver = ContainerResolver(self.host, CRIClient(self.host, "agent"))
        checkpoint, timing = (
            CheckpointStore(self.host),
            Timing(memory_poll_interval=0.01, eviction_cooldown=3600),
        )
        guard = MemoryPressureMonitor(
            self.host, resolver, checkpoint, timing, lambda: None, lambda: None
        )
        guard.configure(MemoryGuard())
        return guard

    def set_available(self, gib):
        write_files(self.root / "proc", {"meminfo": f"MemAvailable: {gib * 2**20} kB"})

    def set_cgroup_pids(self, name, pids):
        write_files(self.root / "sys/fs/cgroup/kubepods" / name, {"cgroup.procs": pids})

    def start_pod(self, name):
        process = self._exit_stack.enter_context(subprocess.Popen(["sleep", "1000"]))
        self._exit_stack.callback(process.kill)
        self.processes[name] = process
        self.set_cgroup_pids(name, process.pid)

    def report_usage(self, **cuda_gib):
        """Each pod has a limit of 10 GiB."""
        containers = [
            ContainerMemory(
                Container("team", name, "main"), name, gib * GIB, 0, 10 * GIB, container_id=name
            )
            for name, gib in cuda_gib.items()
        ]
        memory = NodeMemory(120 * GIB, containers, sampled_at=time.monotonic())
        self.guard.evaluate_sample(memory)
        return memory

    def list_evicted(self):
        return [eviction.name for eviction in self.guard.list_evictions()]

    async def wait_for_poll(self, available_gib):
        self.set_available(available_gib)
        await async_wait_until(lambda: self.guard.available_bytes == available_gib * GIB)


@asynccontextmanager
async def run_guard(root):
    with ExitStack() as exit_stack:
        node = GuardedNode(root, exit_stack)
        node.start_pod("a")
        node.start_pod("b")
        async with asyncio.TaskGroup() as group:
            task = group.create_task(node.guard.run())
            await node.wait_for_poll(100)
            yield node
            task.cancel()


async def test_sample_from_before_allocation_evicts_no_pod(tmp_path):
    async with run_guard(tmp_path) as node:
        outdated_memory = node.report_usage(a=12, b=1)
        node.set_available(1)
        node.guard.evaluate_sample(replace(outdated_memory, sampled_at=time.monotonic()))
        assert node.list_evicted() == []

        node.report_usage(a=12, b=100)

        assert node.list_evicted() == ["b"]
        assert node.processes["b"].wait() == -signal.SIGKILL
        assert node.processes["a"].poll() is None
        assert node.create_guard().list_evictions() == node.guard.list_evictions()


@pytest.mark.parametrize("cuda_gib", [100, 12])
async def test_pod_over_its_limit_is_evicted_while_nvml_hangs(tmp_path, monkeypatch, cuda_gib):
    monkeypatch.setattr(memory_monitor, "_NVML_HANG_SECONDS", 3600 if cuda_gib == 100 else 0.3)
    async with run_guard(tmp_path) as node:
        await node.wait_for_poll(10)
        node.report_usage(a=cuda_gib, b=1)
        node.set_available(1)

        assert await async_wait_until(node.list_evicted) == ["a"]


async def test_next_eviction_waits_until_the_previous_pod_has_exited(tmp_path):
    async with run_guard(tmp_path) as node:
        await node.wait_for_poll(1)
        node.report_usage(a=60, b=50)
        node.report_usage(b=50)
        assert node.list_evicted() == ["a"]

        node.set_cgroup_pids("a", "")

        await async_wait_until(
            lambda: node.report_usage(b=50) and node.list_evicted() == ["a", "b"]
        )


V1_FILES = {
    "memory.usage_in_bytes": 1000,
    "memory.kmem.usage_in_bytes": 600,
    "memory.stat": "inactive_file 0\ntotal_inactive_file 100",
}
V2_FILES = {"memory.current": 1000, "memory.stat": "anon 200\nfile 150\nslab 50\ninactive_file 100"}


@pytest.mark.parametrize(
    ("path", "files", "expected_limit"),
    [
        ("memory/kubepods/{}", V1_FILES | {"memory.limit_in_bytes": 4096}, 4096),
        ("memory/kubepods/{}", V1_FILES | {"memory.limit_in_bytes": 2**63 - 4096}, None),
        ("kubepods.slice/cri-containerd-{}.scope", V2_FILES | {"memory.max": 4096}, 4096),
        ("kubepods.slice/crio-{}.scope", V2_FILES | {"memory.max": "max"}, None),
    ],
)
def test_container_memory_is_read_from_its_cgroup(tmp_path, path, files, expected_limit):
    root = tmp_path / "sys/fs/cgroup"
    write_files(root / path.format(CONTAINER_ID), files)
    write_files(root / f"crio-conmon-{CONTAINER_ID}.scope", {})

    cgroups = find_cgroups(HostFilesystem(tmp_path), [CONTAINER_ID, "d" * 64])

    assert list(cgroups) == [CONTAINER_ID]
    assert cgroups[CONTAINER_ID].read_memory() == MemoryUsage(900, expected_limit, 600)


def test_processes_in_another_pid_namespace_are_not_listed(tmp_path):
    write_files(tmp_path / "sys/fs/cgroup" / CONTAINER_ID / "child", {"cgroup.procs": "0\n42"})

    assert find_cgroups(HostFilesystem(tmp_path), [CONTAINER_ID])[CONTAINER_ID].list_pids() == {42}
