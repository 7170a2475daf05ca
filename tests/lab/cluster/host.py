"""Inspect the host's state from outside a lab."""

import socket
from contextlib import suppress
from pathlib import Path


def count_processes_using(directory):
    """Return how many processes have `directory` on their command line."""
    count = 0
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            count += bytes(directory) in command.read_bytes()
    return count


def snapshot_host():
    """Return the host state that no lab may change, even while it runs."""
    sysctls = ("vm/overcommit_memory", "kernel/panic", "kernel/hostname", "net/ipv4/ip_forward")
    return {
        "interfaces": socket.if_nameindex(),
        "routes": Path("/proc/net/route").read_text(),
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
        "devices": sorted(Path("/dev").glob("nvidia*")),
        "mounts": Path("/proc/self/mounts").read_text(),
    }


def list_cgroup_pids(cgroups):
    return {
        pid
        for cgroup in cgroups
        for members in cgroup.rglob("cgroup.procs")
        for pid in members.read_text().split()
    }
