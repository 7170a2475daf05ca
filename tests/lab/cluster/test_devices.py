"""IMEX and Intel devices inside pods."""

import json
import re
import sys
from pathlib import Path

import pytest

from stoker_lab.cluster import Lab, NodeSpec, Runtime
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.sim.node import TRIPLET
from tests.lab.cluster.test_lab import (
    exec_in_host_root,
    exec_in_pod,
    start_pod,
    start_privileged_pod,
)
from tests.lab.sim import drm
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.lab

NODES = [
    NodeSpec("a", "gb200:1"),
    NodeSpec("b", "gb200:1", runtime=Runtime.CONTAINERD2),
    NodeSpec("flex", "flex"),
]
KIND = "lab.test/imex"
CHANNEL = "/dev/nvidia-caps-imex-channels/channel0"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(
        NODES, tmp_path_factory.mktemp("lab") / "lab", KUBERNETES, node_status_seconds=1
    ) as lab:
        yield lab


def start_imex_pod(lab, node):
    """Start an unprivileged pod with two device nodes that the node lacks. Return its address."""
    table = lab.exec(node, "cat", "/proc/devices").stdout
    majors = {name: int(major) for major, name in re.findall(r"(\d+) (nvidia\S*)", table)}
    created_nodes = [
        (CHANNEL, majors["nvidia-caps-imex-channels"], 0),
        ("/dev/nvidia-caps/nvidia-cap4323", majors["nvidia-caps"], 4323),
    ]
    files = (
        "/usr/bin/nvidia-imex",
        "/usr/bin/nvidia-imex-ctl",
        f"/usr/lib/{TRIPLET}/libnvidia-ml.so.1",
    )
    edits = {
        "deviceNodes": [
            *({"path": path} for path in ("/dev/nvidiactl", "/dev/nvidia0")),
            *(
                {"path": source, "type": "c", "major": device_major, "minor": device_minor}
                for source, device_major, device_minor in created_nodes
            ),
        ],
        "mounts": [
            {"hostPath": source, "containerPath": source, "options": ["ro", "bind"]}
            for source in files
        ],
    }
    devices = [{"name": "all", "containerEdits": edits}]
    spec = json.dumps({"cdiVersion": "0.5.0", "kind": KIND, "devices": devices})
    lab.exec(node, "sh", "-c", 'mkdir -p /etc/cdi; echo "$0" >/etc/cdi/imex.json', spec)
    plugin = Path(__file__).with_name("cdi_plugin.py").read_text()
    lab.exec(node, "sh", "-c", 'python -c "$0" "$1" >/tmp/plugin.log 2>&1 &', plugin, KIND)
    start_pod(lab, node, node, container={"resources": {"limits": {KIND: 1}}})
    numbers = exec_in_pod(lab, node, "stat", "-c", "%t:%T", CHANNEL).stdout
    assert numbers == f"{majors['nvidia-caps-imex-channels']:x}:0\n"
    return lab.kubectl("get", "pod", node, "-o", "jsonpath={.status.podIP}").stdout


def test_imex_daemons_on_two_nodes_form_domain(lab):
    addresses = [start_imex_pod(lab, node) for node in "ab"]
    script = """
        printf '%s daemon-0\\n%s daemon-1\\n' "$0" "$1" >>/etc/hosts
        printf 'daemon-0\\ndaemon-1\\n' >/tmp/nodes
        echo IMEX_NODE_CONFIG_FILE=/tmp/nodes >/tmp/config
        nvidia-imex -c /tmp/config"""
    for node in "ab":
        exec_in_pod(lab, node, "sh", "-c", script, *addresses)
    wait_until(
        lambda: "State: UP" in exec_in_pod(lab, "a", "nvidia-imex-ctl", "-N").stdout, "a domain"
    )

    start_privileged_pod(lab, "agent", {"/host": "/"}, node="a", hostPID=True)
    assert "imex-channels" in exec_in_pod(lab, "agent", "cat", "/host/proc/devices").stdout
    assert "imex-channels" not in exec_in_pod(lab, "agent", "cat", "/proc/devices").stdout


def test_pod_queries_intel_gpu_memory_and_changes_vf_count(lab):
    start_privileged_pod(lab, "intel", {"/host": "/"}, node="flex", hostPID=True)
    query = (sys.executable, "-c", Path(drm.__file__).read_text(), "/dev/dri/renderD129")
    assert exec_in_host_root(lab, "intel", *query).stdout == "6612\n"
    count = "/host/sys/bus/pci/devices/0000:29:00.0/sriov_numvfs"
    assert (
        "busy" in exec_in_pod(lab, "intel", "sh", "-c", f"echo 4 | tee {count}", check=False).stderr
    )
    exec_in_pod(lab, "intel", "sh", "-c", f"echo 0 >{count}; echo 4 >{count}")
    assert lab.exec("flex", *query).stdout == "3306\n"
    lab.reboot("flex")
    assert lab.exec("flex", *query).stdout == "6612\n"
