"""NVLink between nodes: the fabric, the driver's IMEX files, and the daemon."""

import ctypes
import fcntl
import json
import os
import re
import signal
import socket
import stat
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost, load_machine
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.mounts import MS_BIND, libc, mount
from tests.lab.sim.libraries import get_handle
from tests.lab.sim.namespace_runner import run_on_machine, run_process

CAPABILITY = Path("/dev/nvidia-caps/nvidia-cap4323")
CLUSTER = "00000001000000000000000000000001"
A, B, C = "127.0.0.1", "127.0.0.2", "127.0.0.3"
_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


def read_major(name):
    return int(re.search(rf"(\d+) {name}\n", Path("/proc/devices").read_text())[1])


def enter_with_private_network(host):
    """Also creates a private /etc/hosts, and the IMEX capability's device node."""
    enter_machine(host)
    assert libc.unshare(_CLONE_NEWNET) == 0
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    (host.directory / "hosts").touch()
    mount(host.directory / "hosts", Path("/etc/hosts"), flags=MS_BIND)
    CAPABILITY.parent.mkdir()
    if Path("/dev/nvidiactl").is_symlink():
        CAPABILITY.symlink_to("/dev/null")
    else:
        os.mknod(CAPABILITY, stat.S_IFCHR | 0o400, os.makedev(read_major("nvidia-caps"), 4323))


def write_config(host, address, nodes, **changes):
    config, nodes_file = host.directory / f"{address}.cfg", host.directory / f"{address}.nodes"
    nodes_file.write_text("".join(f"{node}\n" for node in nodes))
    settings = {
        "# DAEMONIZE": 1,
        "DAEMONIZE": 0,
        "LOG_FILE_NAME": "",
        "BIND_INTERFACE_IP": address,
        "IMEX_CMD_BIND_INTERFACE_IP": address,
        "IMEX_NODE_CONFIG_FILE": nodes_file,
    }
    config.write_text("".join(f"{key}={value}\n" for key, value in (settings | changes).items()))
    return config


def query_status(config):
    return run_process("nvidia-imex-ctl", "-c", config, "-q")


def query_domain(config):
    return json.loads(run_process("nvidia-imex-ctl", "-c", config, "-N", "-j")[1])


def wait_for_links(config, *expected, node="0"):
    def get_link_statuses():
        return tuple(
            link["status"] for link in query_domain(config)["nodes"][node]["connections"].values()
        )

    wait_until(lambda: get_link_statuses() == expected, f"the links {expected}")


@contextmanager
def start_daemon(config):
    with subprocess.Popen(["nvidia-imex", "-c", config]) as process:
        try:
            wait_until(
                lambda: process.poll() or "Failed" not in query_status(config)[1], "the daemon"
            )
            assert process.poll() is None
            yield process
        finally:
            process.terminate()


def read_fabric_info(index):
    info = nvml.c_nvmlGpuFabricInfoV_t()
    nvml.nvmlDeviceGetGpuFabricInfoV(get_handle(index), ctypes.byref(info))
    return info.state, info.status, info.cliqueId, bytes(info.clusterUuid).hex()


@run_on_machine("gb200")
def test_gb200_fabric_info_reflects_clique_and_fabric_faults(host, cuda_check):
    assert [read_fabric_info(index) for index in range(4)] == [(3, 0, 2, CLUSTER)] * 4
    host.set_fault("clique=7")
    host.set_fault("clique=0", gpu=1)
    assert [read_fabric_info(index)[2] for index in range(4)] == [7, 0, 7, 7]
    host.set_fault("clique=7", clear=True)
    assert [read_fabric_info(index)[2] for index in range(4)] == [2, 0, 2, 2]
    host.set_fault("fabric-error", gpu=2)
    assert "(802)" in run_process(cuda_check)[1]
    host.set_fault("fabric-down", gpu=3)
    assert [read_fabric_info(2), read_fabric_info(3)] == [(3, 23, 0, "0" * 32), (2, 0, 0, "0" * 32)]


@pytest.mark.parametrize("machine", ["t4", "gb200:1"])
@run_on_machine(lambda arguments: arguments["machine"])
def test_imex_channels_exist_on_every_gpu_and_programs_only_on_gb200(host, machine):
    assert read_major("nvidia-caps-imex-channels") != read_major("nvidia-caps")
    assert "ImexChannelCount: 2048\n" in Path("/proc/driver/nvidia/params").read_text()
    assert Path("/proc/driver/nvidia/capabilities/fabric-imex-mgmt").read_text() == (
        "DeviceFileMinor: 4323\nDeviceFileMode: 256\nDeviceFileModify: 1\n"
    )
    assert list(Path("/dev").glob("nvidia-caps*")) == []
    assert len(list(Path("/usr/bin").glob("nvidia-imex*"))) == (0 if machine == "t4" else 2)


@run_on_machine("gb200:1", enter=enter_with_private_network)
def test_daemons_connect_and_reconnect(host):
    first, second = write_config(host, A, [A, B]), write_config(host, B, [A, B])
    with start_daemon(first) as process:
        assert query_status(first) == (0, "READY\n")
        wait_for_links(first, "CONNECTED", "NEVER_CONNECTED")
        assert query_domain(first)["nodes"]["1"]["status"] == "UNAVAILABLE"
        assert "In use by another client" in run_process("nvidia-smi", "-r")[1]
        for _ in range(2):
            with start_daemon(second) as peer:
                wait_until(lambda: query_domain(first)["status"] == "UP", "the domain")
                table = run_process("nvidia-imex-ctl", "-c", first, "-N")[1]
                peer.kill()
            wait_for_links(first, "CONNECTED", "RECOVERING")
            assert query_domain(first)["status"] == "DEGRADED"
    assert re.search(rf"Node #0 +\* {A} \* +- READY +- Version: 580.173.02\nNode #1 +- {B}", table)
    assert re.search(r"From\\To  0   1 +\n +0 +C   C \n +1 +C   C \nDomain State: UP\n$", table)
    assert (process.returncode, query_status(first)[0]) == (0, 1)


@run_on_machine("gb200:1", enter=enter_with_private_network)
def test_sigusr1_resolves_peer_names_again(host):
    names = [f"daemon-{index}" for index in range(3)]
    first, second = write_config(host, A, names), write_config(host, B, names)
    Path("/etc/hosts").write_text(f"{A} daemon-0\n")
    with start_daemon(first) as process:
        wait_for_links(first, "CONNECTED", "NEVER_CONNECTED", "NEVER_CONNECTED")
        Path("/etc/hosts").write_text(f"{A} daemon-0\n{B} daemon-2\n")
        with start_daemon(second):
            wait_for_links(second, "CONNECTED", "NEVER_CONNECTED", "CONNECTED", node="2")
            assert query_domain(first)["nodes"]["2"]["status"] == "UNAVAILABLE"
            process.send_signal(signal.SIGUSR1)
            wait_for_links(first, "CONNECTED", "NEVER_CONNECTED", "CONNECTED")
            Path("/etc/hosts").write_text(f"{A} daemon-0\n{B} daemon-1\n")
            process.send_signal(signal.SIGUSR1)
            wait_for_links(first, "CONNECTED", "NODE_MAP_MISMATCH", "RECOVERING")


@run_on_machine("gb200:1", enter=enter_with_private_network)
def test_full_quorum_requires_peers_with_same_nodes_file(host):
    first = write_config(host, A, [A, B], IMEX_WAIT_FOR_QUORUM="FULL")
    with start_daemon(first):
        with start_daemon(write_config(host, B, [A, B, C])):
            wait_for_links(first, "CONNECTED", "NODE_MAP_MISMATCH")
            assert query_status(first) == (1, "WAITING_FOR_PEERS\n")
        with start_daemon(write_config(host, B, [A, B])):
            wait_until(lambda: query_status(first) == (0, "READY\n"), "the quorum")


@run_on_machine("gb200:1", enter=enter_with_private_network)
def test_daemon_detaches_and_logs_to_file(host):
    log, path = host.directory / "log", host.directory / "socket"
    changes = {"DAEMONIZE": 1, "LOG_FILE_NAME": log, "IMEX_CMD_UNIX_DOMAIN_PATH": path}
    assert run_process("nvidia-imex", "-c", write_config(host, A, [A], **changes)) == (0, "")
    assert run_process("nvidia-imex-ctl", "-q", f"--u={path}") == (0, "READY\n")
    os.kill(int(re.findall(r"tid (\d+)", log.read_text())[-1]), signal.SIGTERM)
    wait_until(lambda: not path.exists(), "the daemon's end")


@run_on_machine("gb200:1", enter=enter_with_private_network)
def test_daemon_reports_startup_and_readiness_failures(host):
    def get_startup_error(nodes=(A,), **changes):
        code, output = run_process("nvidia-imex", "-c", write_config(host, A, nodes, **changes))
        assert code == 1
        return output.splitlines()[-1]

    host.set_fault("imex-not-ready")
    with start_daemon(config := write_config(host, A, [A])):
        assert query_status(config) == (1, "INIT_GPU\n")
        assert "Address already in use" in get_startup_error()
        host.set_fault("imex-not-ready", clear=True)
        wait_until(lambda: query_status(config) == (0, "READY\n"), "the daemon")
    assert "is an address of this node" in get_startup_error(
        ["192.0.2.1", "nobody"], BIND_INTERFACE_IP=""
    )
    assert "SERVER_PORT=70000" in get_startup_error(SERVER_PORT=70000)
    host.set_fault("imex-fails")
    assert "session" in get_startup_error()
    CAPABILITY.unlink()
    assert "fabric-imex-mgmt" in get_startup_error()
    Path("/dev/nvidia0").unlink()
    assert "no GPU" in get_startup_error()
    host.set_fault("version-mismatch")
    assert "mismatch" in get_startup_error()
    host.set_fault("imex-missing")
    assert list(Path("/usr/bin").glob("nvidia-imex*")) == []


@pytest.mark.parametrize(
    ("machine", "fault", "message"),
    [
        ("h100", "clique=1", "such as gb200"),
        ("h100", "imex-fails", "such as gb200"),
        ("t4", "fabric-error", "a fabric that NVML reports"),
        ("gb200", "clique=N", "a clique is a number"),
    ],
)
def test_unsupported_fabric_fault_is_rejected(tmp_path, machine, fault, message):
    host = SimulatedHost.create(load_machine(machine), tmp_path, name="test", bare=True)
    with pytest.raises(InputError, match=message):
        host.set_fault(fault)
