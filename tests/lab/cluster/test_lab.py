"""A small lab without the operator, whose nodes must behave like real machines."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from stoker_lab.cluster import Lab, NodeSpec, Runtime, Sample
from stoker_lab.cluster.node_software import get_containerd_paths
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import InputError, LabError
from stoker_lab.images import cuda_check_image
from stoker_lab.sim.node import TRIPLET
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.lab

NODES = [
    NodeSpec("gpu", "t4"),
    NodeSpec("k3s", "cpu", runtime=Runtime.K3S),
    NodeSpec("two", "gb10", runtime=Runtime.CONTAINERD2),
]
BOOT_ID = "/proc/sys/kernel/random/boot_id"
AGENT_PATHS = ("/dev", "/var/lib/kubelet/device-plugins", "/var/run/cdi", "/var/lib/stoker")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    # Longer than a socket address, with characters that are special in mount options and shells.
    directory = tmp_path_factory.mktemp("lab") / ("a, b " + "c" * 100)
    with Lab.up(NODES, directory, KUBERNETES, node_status_seconds=2) as lab:
        yield lab


def start_pod(lab, name, node, image="stoker.local/cuda-check", container=None, **spec):
    main = {"name": "main", "image": image, "command": ["sh", "-c", "echo up; exec sleep 9999"]}
    spec |= {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "containers": [main | (container or {})],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    lab.kubectl("create", "-f", "-", input=json.dumps(pod))
    lab.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=180s")


def exec_in_pod(lab, name, *command, check=True):
    return lab.kubectl("exec", name, "--", *command, check=check)


def start_privileged_pod(lab, name, paths, node="gpu", **spec):
    """`paths` maps each path in the pod to a path on the node."""
    mounts = [
        {"name": f"v{n}", "mountPath": path, "mountPropagation": "HostToContainer"}
        for n, path in enumerate(paths)
    ]
    volumes = [
        {"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(paths.values())
    ]
    container = {"securityContext": {"privileged": True}, "volumeMounts": mounts}
    container |= spec.pop("container", {})
    start_pod(lab, name, node, container=container, volumes=volumes, **spec)


def get_library_mounts(*names):
    return {f"/usr/lib/{TRIPLET}/{name}.so.1": f"/usr/lib/{TRIPLET}/{name}.so.1" for name in names}


def exec_in_host_root(lab, pod, *command):
    """Run `command` as the agent runs a node's programs."""
    environment = ("/usr/bin/env", "-i", "PATH=/usr/sbin:/sbin:/usr/bin")
    return exec_in_pod(lab, pod, "chroot", "/host", *environment, *command, check=False)


def find_pid(lab, node, program):
    script = 'grep -lsx "$0" /proc/[0-9]*/comm | cut -d/ -f3'
    return lab.exec(node, "sh", "-c", script, program).stdout.strip()


@pytest.mark.parametrize("node", [node.name for node in NODES])
def test_pod_pulls_image_and_reaches_api_server(lab, node):
    name, limits = f"plain-{node}", {"resources": {"limits": {"memory": "64Mi"}}}
    start_pod(lab, name, node, "stoker.local/cuda-check:rhel", limits)
    wait_until(lambda: lab.kubectl("logs", name).stdout == "up\n", "the pod's log")
    request = "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc $KUBERNETES_SERVICE_HOST 443"
    assert "HTTPS server" in exec_in_pod(lab, name, "sh", "-c", request, check=False).stdout
    limit = "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"
    assert exec_in_pod(lab, name, "sh", "-c", limit).stdout == f"{64 << 20}\n"


@pytest.mark.parametrize(
    ("node", "version", "socket", "cdi"),
    [
        ("gpu", "1.7.", "/run/containerd/containerd.sock", "true"),
        ("k3s", "1.7.", "/run/k3s/containerd/containerd.sock", "false"),
        ("two", "2.", "/run/containerd/containerd.sock", "true"),
    ],
)
def test_runtime_has_expected_version_socket_and_cdi_setting(lab, node, version, socket, cdi):
    info = json.loads(lab.kubectl("get", "node", node, "-o", "json").stdout)["status"]["nodeInfo"]
    assert info["containerRuntimeVersion"].startswith(f"containerd://{version}")
    assert lab.exec(node, "find", "/run", "-name", "containerd.sock").stdout.split() == [socket]
    path = get_containerd_paths(next(spec.runtime for spec in NODES if spec.name == node)).config
    config = lab.exec(node, "containerd", "--config", path, "config", "dump").stdout
    assert f"enable_cdi = {cdi}" in config


def test_k3s_containerd_has_no_flags_and_runs_from_data_directory(lab):
    process = f"/proc/{find_pid(lab, 'k3s', 'containerd')}"

    assert lab.exec("k3s", "cat", f"{process}/cmdline").stdout == "containerd \0"
    exe = Path(lab.exec("k3s", "readlink", f"{process}/exe").stdout.strip())
    assert exe.full_match("/var/lib/rancher/k3s/data/*/bin/k3s")


def test_privileged_pod_sees_simulated_host_and_cannot_write_to_real_one(lab):
    paths = {"/host": "/"} | {path: path for path in AGENT_PATHS}
    lab.exec("gpu", "mkdir", "-p", *AGENT_PATHS)
    start_privileged_pod(lab, "agent", paths, hostPID=True)

    (gpu,) = lab.host("gpu").gpus
    vendors = exec_in_pod(
        lab, "agent", "sh", "-c", "grep . /host/sys/bus/pci/devices/*/vendor"
    ).stdout
    assert f"{gpu.pci_address}/vendor:0x10de" in vendors
    assert "NVRM" in exec_in_pod(lab, "agent", "cat", "/host/proc/driver/nvidia/version").stdout
    assert f"nvidia{gpu.minor}" in exec_in_pod(lab, "agent", "ls", "/dev").stdout.split()

    marker = f"stoker-lab-test-{uuid.uuid4()}"
    paths |= {f"/host{path}": path for path in ("/etc", "/usr", "/var", "/run", "/tmp", "/root")}
    exec_in_pod(lab, "agent", "touch", *(f"{path}/{marker}" for path in paths))
    written = [Path(path, marker) for path in paths.values()]
    lab.exec("gpu", "ls", *written)
    assert [path for path in written if path.exists()] == []
    assert lab.exec("k3s", "ls", *written, check=False).stdout == ""
    for read_only_path in (
        "/proc/sys/vm/swappiness",
        "/sys/kernel",
        Path(sys.prefix, "pyvenv.cfg"),
    ):
        assert (
            exec_in_pod(
                lab, "agent", "test", "-w", f"/host{read_only_path}", check=False
            ).returncode
            == 1
        )


def test_kubelet_uses_requested_status_frequency_and_default_report_frequency(lab):
    running = lab.kubectl("get", "--raw=/api/v1/nodes/gpu/proxy/configz").stdout
    config = json.loads(running)["kubeletconfig"]
    assert config["nodeStatusUpdateFrequency"] == "2s"
    assert config["nodeStatusReportFrequency"] == "5m0s"


def test_fault_takes_effect_and_clears(lab):
    assert lab.exec("gpu", "nvidia-smi", "-L").stdout.count(lab.host("gpu").gpus[0].uuid) == 1
    lab.fault("gpu", "version-mismatch")
    with pytest.raises(LabError, match="mismatch"):
        lab.exec("gpu", "nvidia-smi", "-L")
    lab.fault("gpu", "version-mismatch", clear=True)
    lab.exec("gpu", "nvidia-smi", "-L")


def test_privileged_pod_reads_kernel_log_and_loads_module(lab):
    start_privileged_pod(lab, "repair", {"/host": "/", "/dev": "/dev"}, hostPID=True)
    lab.fault("gpu", "xid=13")
    for log in ("/dev/kmsg", "/host/dev/kmsg"):
        assert "Xid (PCI:0000:00:1e): 13," in exec_in_pod(lab, "repair", "cat", log).stdout
    assert exec_in_pod(lab, "repair", "test", "-s", "/host/var/log/kubelet.log").returncode == 0

    loaded = ("test", "-d", "/host/sys/module/nvidia_uvm")
    lab.fault("gpu", "uvm-unloaded")
    assert exec_in_pod(lab, "repair", *loaded, check=False).returncode == 1
    assert exec_in_host_root(lab, "repair", "modprobe", "nvidia-uvm").returncode == 0
    assert exec_in_pod(lab, "repair", *loaded, check=False).returncode == 0
    lab.fault("gpu", "uvm-unloaded", clear=True)


def test_job_in_one_pod_blocks_exclusive_use_and_reset(lab):
    cuda = get_library_mounts("libcuda", "libnvidia-ptxjitcompiler")
    smi = get_library_mounts("libnvidia-ml") | {"/usr/bin/nvidia-smi": "/usr/bin/nvidia-smi"}
    reset = ("nvidia-smi", "--gpu-reset", "-i", lab.host("gpu").gpus[0].uuid)
    start_privileged_pod(lab, "job", cuda, container={"command": ["cuda-check", "--hold"]})
    start_privileged_pod(lab, "other", cuda)
    start_privileged_pod(lab, "watcher", smi | {"/host": "/"}, hostPID=True)
    wait_until(lambda: lab.kubectl("logs", "job").stdout.endswith("ok\n"), "the job's check")

    used = exec_in_pod(
        lab, "watcher", "nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"
    )
    assert used.stdout == "300 MiB\n"
    descriptors = f"/proc/{find_pid(lab, 'gpu', 'cuda-check')}/fd"
    assert "-> /dev/nvidia0\n" in exec_in_pod(lab, "watcher", "ls", "-l", descriptors).stdout
    lab.fault("gpu", "exclusive-mode")
    assert "DEVICE_UNAVAILABLE" in exec_in_pod(lab, "other", "cuda-check", check=False).stdout
    assert "In use by another client" in exec_in_host_root(lab, "watcher", *reset).stdout

    lab.kubectl("delete", "pod", "job")
    assert exec_in_pod(lab, "other", "cuda-check").stdout.endswith("ok\n")
    assert "successfully reset" in exec_in_host_root(lab, "watcher", *reset).stdout
    lab.fault("gpu", "exclusive-mode", clear=True)


def test_image_is_imported_only_on_given_nodes(lab):
    image = cuda_check_image()
    for node in ("k3s", "two"):
        assert image.reference not in lab.exec(node, "ctr", "images", "list", "-q").stdout.split()
        lab.import_image(image, [node])
        start_pod(lab, f"imported-{node}", node, container={"imagePullPolicy": "Never"})


def test_readings_are_set_from_python_and_from_the_command_line(lab):
    def read_temperature():
        query = ("--query-gpu=temperature.gpu", "--format=csv,noheader")
        return int(lab.exec("gpu", "nvidia-smi", *query).stdout)

    def run_set_command(*args):
        environment = lab.environment | {"STOKER_LAB_DIR": str(lab.directory)}
        command = [sys.executable, "-m", "stoker_lab", "set", "gpu", *args]
        return subprocess.run(command, env=environment, capture_output=True).returncode

    lab.set_readings("gpu", temperature_c=71)
    assert read_temperature() == 71
    assert (run_set_command("temperature_c=88", "--gpu=0"), read_temperature()) == (0, 88)
    assert (run_set_command("--reset", "fan_percent=50"), read_temperature()) == (2, 88)
    assert (run_set_command("--reset", "gpu_percent=50"), read_temperature()) == (0, 33)
    lab.reset_readings("gpu")


def test_gb10_cuda_memory_bypasses_pod_limit_and_reduces_meminfo(lab):
    def get_used_mib():
        line = exec_in_pod(lab, "guard", "grep", "MemAvailable", "/host/proc/meminfo").stdout
        return round(idle_mib - int(line.split()[1]) / 1024)

    idle_mib = (
        int(lab.exec("two", "grep", "MemAvailable", "/proc/meminfo").stdout.split()[1]) / 1024
    )
    job = {
        "command": ["cuda-check", "--allocate", "2000", "--grow", "50000"],
        "resources": {"limits": {"memory": "64Mi"}},
    }
    cuda = get_library_mounts("libcuda", "libnvidia-ptxjitcompiler")
    start_privileged_pod(lab, "greedy", cuda, "two", container=job)
    start_privileged_pod(lab, "guard", {"/host": "/"}, "two", hostPID=True)
    wait_until(lambda: get_used_mib() == 2300, "the first allocation")
    exec_in_pod(lab, "greedy", "sh", "-c", "kill -USR1 1")
    wait_until(lambda: get_used_mib() == 52300, "the second allocation")

    status = json.loads(lab.kubectl("get", "pod", "greedy", "-o", "json").stdout)["status"]
    container = status["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    membership = f"/host/proc/{find_pid(lab, 'two', 'cuda-check')}/cgroup"
    assert container in exec_in_pod(lab, "guard", "cat", membership).stdout
    lab.kubectl("delete", "pod", "greedy")
    wait_until(lambda: get_used_mib() == 0, "the memory to return")


def test_pods_on_different_nodes_reach_each_other(lab):
    serve = {"command": ["nc", "-ll", "-p", "80", "-e", "echo", "hello"]}
    for name, node in (("server", "k3s"), ("client", "two")):
        start_pod(lab, name, node, "stoker.local/cuda-check:rhel", serve)
    address = lab.kubectl("get", "pod", "server", "-o", "jsonpath={.status.podIP}").stdout
    call = ("nc", "-w", "5", address, "80")
    wait_until(
        lambda: exec_in_pod(lab, "client", *call, check=False).stdout == "hello\n", "an answer"
    )


def test_pod_is_reachable_from_caller_api_server_and_prometheus(lab, tmp_path):
    page = 'answer{of="all"} 42\n'
    script = 'mkdir /www; printf %s "$0" >/www/metrics; exec busybox httpd -f -p 9400 -h /www'
    serve = {"command": ["sh", "-c", script, page], "ports": [{"containerPort": 9400}]}
    start_pod(lab, "exporter", "two", "stoker.local/cuda-check:rhel", serve)
    address = lab.kubectl("get", "pod", "exporter", "-o", "jsonpath={.status.podIP}").stdout
    rules = tmp_path / "rules.yaml"
    rules.write_text("groups: [{name: lab, rules: [{record: twice, expr: 2 * answer}]}]")
    name = "__meta_kubernetes_pod_name"
    job = {
        "job_name": "pods",
        "kubernetes_sd_configs": [{"role": "pod"}],
        "relabel_configs": [
            {"source_labels": [name], "regex": "exporter", "action": "keep"},
            {"source_labels": [name], "target_label": "pod"},
        ],
    }
    with lab.prometheus([job], [rules]) as prometheus:
        wait_until(lambda: prometheus.query("twice"), "the rule's series", prometheus.log)
        (sample,) = prometheus.query("twice")
        assert (sample.labels["pod"], sample.value) == ("exporter", 84)
        assert prometheus.query("1 + 1") == [Sample({}, 2)]
        assert prometheus.label_values("of") == ["all"]
        assert prometheus.label_values("of", "up") == []
        with pytest.raises(LabError, match="parse error"):
            prometheus.query("sum(")
    with pytest.raises(ConnectionRefusedError):
        prometheus.query("twice")

    assert lab.get(f"http://{address}:9400/metrics") == page
    with pytest.raises(LabError, match="404"):
        lab.get(f"http://{address}:9400/other")
    proxied = "--raw=/api/v1/namespaces/default/pods/exporter:9400/proxy/metrics"
    assert lab.kubectl("get", proxied).stdout == page


def test_invalid_prometheus_config_is_reported(lab):
    with pytest.raises(LabError, match="field jobname not"), lab.prometheus([{"jobname": "x"}]):
        pass


@pytest.mark.parametrize("service", ["kubelet", "containerd"])
def test_killed_service_restarts_and_pods_keep_running(lab, service):
    name = f"outlives-{service}"
    start_pod(lab, name, "gpu")
    exec_in_pod(lab, name, "touch", "/still-here")
    before = find_pid(lab, "gpu", service)
    lab.kill("gpu", service)
    wait_until(lambda: find_pid(lab, "gpu", service) not in ("", before), f"a new {service}")
    wait_until(
        lambda: exec_in_pod(lab, name, "ls", "/still-here", check=False).stdout, "the same pod"
    )


def test_stopped_service_stays_stopped_until_started(lab):
    lab.stop("k3s", "kubelet")
    lab.stop(None, "kube-apiserver")
    assert lab.kubectl("get", "--raw=/readyz", check=False).returncode != 0
    # Two restarts of another service: longer than the supervisor would take to bring them back.
    for _ in range(2):
        lab.kill("k3s", "containerd")
        wait_until(lambda: find_pid(lab, "k3s", "containerd"), "containerd")
    assert find_pid(lab, "k3s", "kubelet") == ""
    assert lab.kubectl("get", "--raw=/readyz", check=False).returncode != 0

    lab.start(None, "kube-apiserver")
    lab.start("k3s", "kubelet")
    start_pod(lab, "after-the-outage", "k3s", "stoker.local/cuda-check:rhel")


def test_reboot_preserves_only_disk(lab):
    boots = {node.name: lab.exec(node.name, "cat", BOOT_ID).stdout for node in NODES}
    assert len({*boots.values(), Path(BOOT_ID).read_text()}) == len(NODES) + 1
    markers = [f"{directory}/mark" for directory in ("/dev", "/etc", "/run", "/var")]
    lab.exec("gpu", "touch", *markers)
    lab.fault("gpu", "xid=13")

    command = [sys.executable, "-P", "-m", "stoker_lab", "reboot", "gpu"]
    subprocess.run(command, env=os.environ | {"STOKER_LAB_DIR": str(lab.directory)}, check=True)

    assert lab.exec("gpu", "cat", "/dev/kmsg").stdout == ""
    assert lab.exec("gpu", "ls", *markers, check=False).stdout.split() == ["/etc/mark", "/var/mark"]
    boot = lab.exec("gpu", "cat", BOOT_ID).stdout
    assert boot != boots["gpu"]
    reported = lab.kubectl("get", "node", "gpu", "-o", "jsonpath={.status.nodeInfo.bootID}")
    assert reported.stdout == boot.strip()
    assert lab.host("gpu").gpus[0].uuid in lab.exec("gpu", "nvidia-smi", "-L").stdout
    start_pod(lab, "after-the-reboot", "gpu")


def test_unknown_node_or_service_is_rejected(lab):
    with pytest.raises(InputError, match=r"no node 'hgx'\. It has: gpu, k3s, two"):
        lab.exec("hgx", "true")
    with pytest.raises(InputError, match="no service 'etcd'"):
        lab.kill("gpu", "etcd")


def test_second_up_is_rejected_and_first_lab_keeps_running(lab):
    with pytest.raises(LabError, match="already running"):
        Lab.up(NODES, lab.directory)
    assert Lab.open(lab.directory).kubectl("get", "--raw=/readyz").stdout == "ok"


@pytest.mark.parametrize(
    ("args", "status", "output"),
    [
        (["exec", "gpu", "--", "sh", "-c", "uname -n; cat; exit 7"], 7, "gpu\ntyped"),
        (["exec", "gpu", "--", "echo", "$HOME; *"], 0, "$HOME; *\n"),
        (["helm", "list", "--short"], 0, ""),
        (["kubectl", "exec", "-i", "verbatim", "--", "sh", "-c", "cat; exit 9"], 9, "typed"),
    ],
)
def test_cli_passes_arguments_input_and_exit_code_through(lab, args, status, output):
    if "verbatim" in args:
        start_pod(lab, "verbatim", "gpu")
    result = subprocess.run(
        [sys.executable, "-m", "stoker_lab", *args],
        env=lab.environment | {"STOKER_LAB_DIR": str(lab.directory), "PATH": "/nonexistent"},
        input="typed",
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (status, output)
