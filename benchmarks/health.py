"""How soon an Xid reaches the kubelet, and a hung NVML reaches Degraded."""

import random
import statistics
import subprocess
import time
from pathlib import Path

import click

from benchmarks.cluster import start_ready_cluster
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

XID_LIMIT_SECONDS = 1
HANG_LIMIT_SECONDS = 30
_NODE = "hgx"
_POLL_INTERVAL_SECONDS = 5
_WATCHER = Path(__file__).with_name("watch_allocatable.py").read_text()


def sleep_random_offset() -> None:
    """Otherwise each fault would be injected at the same phase of the agent's poll interval."""
    time.sleep(random.uniform(0, _POLL_INTERVAL_SECONDS))


def measure_xid_seconds(cluster: LabCluster, index: int) -> float:
    uuid = cluster.lab.host(_NODE).gpus[index].uuid
    command = cluster.lab.exec_command(_NODE, "python3", "-c", _WATCHER, uuid)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        assert watcher.stdout
        watcher.stdout.readline()
        sleep_random_offset()
        started = time.time()
        cluster.lab.fault(_NODE, "xid=119", index)
        seconds = float(watcher.stdout.readline()) - started
    cluster.lab.fault(_NODE, "xid=119", clear=True)
    return seconds


def measure_hang_seconds(cluster: LabCluster) -> float:
    def has_phase(phase: str) -> bool:
        return bool(cluster.get("gpunode", _NODE)["status"]["phase"] == phase)

    wait_until(lambda: has_phase("Ready"))
    sleep_random_offset()
    started = time.monotonic()
    cluster.inject_fault(_NODE, "nvml-hang")
    wait_until(lambda: has_phase("Degraded"), interval=0.1)
    seconds = time.monotonic() - started
    assert cluster.get("gpunode", _NODE)["status"]["allocatable"] == 8
    cluster.clear_faults()
    return seconds


@click.command(help=__doc__)
@click.option("--rounds", default=8, show_default=True, help="How often to repeat each fault.")
def main(rounds: int) -> None:
    with start_ready_cluster() as cluster:
        cluster.apply_policy_and_wait({"health": {"quietSeconds": 10, "maxFaultsPerHour": 100}})
        hangs = [measure_hang_seconds(cluster) for _ in range(rounds)]
        cluster.wait_for_condition("gpunode", _NODE, "Degraded", "False")
        with_nvml = [measure_xid_seconds(cluster, index % 8) for index in range(rounds)]
        cluster.wait_for_condition("gpunode", _NODE, "Degraded", "False")
        cluster.inject_fault(_NODE, "nvml-missing")
        cluster.wait_for_gpu(_NODE, 0, xidSource="KernelLog")
        without_nvml = [measure_xid_seconds(cluster, index % 8) for index in range(rounds)]

    click.echo(f"\n{'seconds':44}{'median':>8}{'worst':>8}")
    for name, durations in {
        "Xid to the kubelet": with_nvml,
        "Xid to the kubelet, by the kernel's log alone": without_nvml,
        "hung NVML to Degraded": hangs,
    }.items():
        click.echo(f"{name:46}{statistics.median(durations):6.2f}{max(durations):8.2f}")
    if max(*with_nvml, *without_nvml) >= XID_LIMIT_SECONDS or max(hangs) >= HANG_LIMIT_SECONDS:
        raise click.ClickException(
            f"the limits are {XID_LIMIT_SECONDS} s and {HANG_LIMIT_SECONDS} s"
        )


if __name__ == "__main__":
    main()
