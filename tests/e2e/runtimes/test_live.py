"""Real containerd under a real kubelet. systemd, K3s and NVIDIA's image are fakes."""

import json

import pytest

from stoker_lab.cluster import Lab, NodeSpec
from stoker_lab.images import rootfs
from stoker_lab.images.archive import PATH_VARIABLE, build_archive
from stoker_lab.images.image import get_or_build_image
from stoker_lab.images.source_digest import get_source_digest
from tests.support.cluster import KUBERNETES, get_condition
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab

NODES = [
    NodeSpec("plain", "t4:2", runtime="containerd-no-cdi"),
    NodeSpec("two", "t4", runtime="containerd2"),
    NodeSpec("k3s", "t4", runtime="k3s"),
]
CONFIG = "/etc/containerd/config.toml"
DOCKER_CONFIG = 'disabled_plugins = ["cri"]\n'
ADDED = "  enable_cdi = true  # Added by Stoker.\n"
# Lists the name, mode and checksum of each file in the directories that Stoker writes to.
SNAPSHOT_SCRIPT = (
    "find /etc/containerd /var/lib/rancher/k3s/agent/etc /var/lib/stoker /usr/local/bin/nvidia* "
    "$(find /etc/systemd/system -name '*stoker*') "
    r"-printf '%p %m\n' -type f -exec cksum {} \; 2>/dev/null | sort"
)
# Creates the files of NVIDIA's installer, with a runtime that acts like NVIDIA's does for "void".
INSTALLER = """\
#!/bin/sh -e
[ "$*" = --no-runtime-config ] && [ "$RUNTIME" = containerd ] && [ "$NVIDIA_DRIVER_ROOT" = / ] ||
    exit 1
cd "$TOOLKIT_INSTALL_DIR"
mkdir -p toolkit/.config/nvidia-container-runtime
printf '#!/bin/sh\\necho "$@" >>/run/nvidia-calls\\nexec runc "$@"\\n' \\
    >toolkit/nvidia-container-runtime
chmod +x toolkit/nvidia-container-runtime
: >toolkit/.config/nvidia-container-runtime/config.toml
exec sleep 100000
"""
# With CDI enabled, waits for /run/go-on, and then starts containerd with an invalid config.
FAILING_CONTAINERD = f"""\
#!/bin/sh
if grep -q 'enable_cdi = true' {CONFIG}; then
    echo >>/var/lib/tried
    until [ -e /run/go-on ]; do sleep 0.1; done
    echo '[plugins.nonsense]' | cat {CONFIG} - >/run/broken.toml
    exec /usr/local/bin/containerd.real --config /run/broken.toml
fi
exec /usr/local/bin/containerd.real "$@"
"""


class RuntimesCluster(LabCluster):
    def run_shell(self, node, script, **options):
        return self.lab.exec(node, "sh", "-c", script, **options).stdout

    def snapshot_files(self):
        return {node.name: self.run_shell(node.name, SNAPSHOT_SCRIPT) for node in NODES}

    def get_runtime_pid(self, node):
        unit = "k3s" if node == "k3s" else "containerd"
        return self.run_shell(node, f"systemctl show --property=MainPID {unit}")

    def wait_for_toolkit(self, node, reason, status="True"):
        item = self.wait_for_condition("gpunode", node, "ToolkitReady", status, reason)
        return get_condition(item, "ToolkitReady")["message"]

    def delete_policy(self):
        self.kubectl("delete", "gpupolicy", "--all", "--timeout=150s")

    def assert_gpu_pods_run(self, *nodes, **spec):
        for node in nodes:
            self.wait_for_condition("gpunode", node, "Ready")
        pods = [self.start_pod(node, **spec) for node in nodes]
        assert [self.wait_for_pod_exit(pod)[0] for pod in pods] == ["Succeeded"] * len(nodes)

    def get_left_behind_messages(self, node):
        return " ".join(event["message"] for event in self.list_events(node, "LeftBehind"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Lab.up(
        NODES, tmp_path_factory.mktemp("runtimes"), KUBERNETES, node_status_seconds=2
    ) as lab:
        lab.install(r"--set=controller.nodeSelector.kubernetes\.io/hostname=two")
        yield RuntimesCluster(lab)


@pytest.fixture
def cluster(installed):
    """The cluster without a policy."""
    yield installed
    installed.delete_all("pod")
    installed.delete_policy()


def build_toolkit_image():
    def write(image):
        with build_archive(image, {"Env": [PATH_VARIABLE], "Entrypoint": ["/installer"]}) as root:
            rootfs.add_debian(root)
            (root / "installer").write_text(INSTALLER)
            (root / "installer").chmod(0o755)

    return get_or_build_image("toolkit", get_source_digest(rootfs.__file__, INSTALLER), write)


def test_each_containerd_runs_gpu_pods_and_removal_restores_files(cluster):
    cluster.run_shell("k3s", f"install -D -m644 /dev/stdin {CONFIG}", input=DOCKER_CONFIG)
    list_docker_files = "stat -c '%n %i %y' /etc/containerd/*"
    docker_files = cluster.run_shell("k3s", list_docker_files)
    before, original = cluster.snapshot_files(), cluster.run_shell("plain", f"cat {CONFIG}")
    pids = {node: cluster.get_runtime_pid(node) for node in ("two", "k3s")}

    cluster.apply_policy_and_wait()

    cluster.wait_for_toolkit("plain", "CDIWithoutHook")
    cluster.wait_for_toolkit("two", "CDIWithoutHook")
    assert "allowDisruptiveRestart" in cluster.wait_for_toolkit("k3s", "PlainMounts")
    assert {node: cluster.get_runtime_pid(node) for node in pids} == pids
    above, below = cluster.run_shell("plain", f"cat {CONFIG}").split(ADDED)
    assert above + below == original
    cluster.assert_gpu_pods_run("plain", "two", "k3s")

    init = {"name": "init", "image": "stoker.local/cuda-check", "command": ["sleep", "0"]}
    init["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    job = cluster.start_job("k3s", initContainers=[init])
    cluster.set_policy({"toolkit": {"allowDisruptiveRestart": True}})
    assert f"default/{job}" in cluster.wait_for_toolkit("k3s", "RuntimeRestartBlocked", "False")
    assert cluster.get_runtime_pid("k3s") == pids["k3s"]

    cluster.kubectl("delete", "pod", job)
    cluster.wait_for_toolkit("k3s", "CDIWithoutHook")
    cluster.assert_gpu_pods_run("k3s")
    assert cluster.run_shell("k3s", list_docker_files) == docker_files
    assert cluster.get_runtime_pid("two") == pids["two"]

    cluster.delete_all("pod")
    pids = {node: cluster.get_runtime_pid(node) for node in ("plain", "k3s")}
    cluster.delete_policy()

    assert cluster.snapshot_files() == before
    assert cluster.get_runtime_pid("plain") != pids["plain"]
    assert cluster.get_runtime_pid("k3s") == pids["k3s"]
    assert "has not restarted it" in cluster.get_left_behind_messages("k3s")
    assert cluster.get_left_behind_messages("plain") == ""


def test_nvidia_runtime_class_runs_pods_and_removal_keeps_admin_edits_and_pods(cluster):
    original, before = cluster.run_shell("plain", f"cat {CONFIG}"), cluster.snapshot_files()
    image = build_toolkit_image()
    cluster.lab.import_image(image)

    cluster.set_policy({"toolkit": {"nvidiaRuntime": "Image", "image": image.reference}})

    for node in ("plain", "two"):
        cluster.wait_for_toolkit(node, "CDIWithoutHook")
    assert "restart of K3s" in cluster.wait_for_toolkit("k3s", "NvidiaRuntimeUnavailable", "False")
    cluster.assert_gpu_pods_run("plain", "two", runtimeClassName="nvidia")
    assert " create " in cluster.run_shell("two", "cat /run/nvidia-calls")
    cluster.delete_all("pod")
    job = cluster.start_job("plain", runtimeClassName="nvidia")
    container = cluster.get_container(cluster.get("pod", job))[1]
    spec = json.loads(cluster.run_shell("plain", f"ctr containers info --spec {container}"))
    assert "NVIDIA_VISIBLE_DEVICES=void" in spec["process"]["env"]
    pid = cluster.get_runtime_pid("plain")
    cluster.run_shell("plain", f"sed -i '1a oom_score = 0  # Mine.' {CONFIG}")

    cluster.force_removal()
    cluster.delete_policy()

    edited = original.replace("\n", "\noom_score = 0  # Mine.\n", 1)
    assert cluster.run_shell("plain", f"cat {CONFIG}") == edited
    assert cluster.get_runtime_pid("plain") == pid
    assert "../nvidia0" in cluster.run_shell("plain", "readlink /dev/char/*")
    assert all(
        fragment in cluster.get_left_behind_messages("plain")
        for fragment in (job, "NVIDIA's runtime is in use")
    )
    cluster.assert_job_running(job)
    after = cluster.snapshot_files()
    assert (after["two"], after["k3s"]) == (before["two"], before["k3s"])
    assert cluster.kubectl("get", "runtimeclasses", "-oname").stdout == ""


def test_broken_config_is_reverted_after_agent_kill_and_power_loss(
    cluster,
):
    program = "/usr/local/bin/containerd"
    install = f"mv {program} {program}.real && cat >{program} && chmod +x {program}"
    cluster.run_shell("plain", f"{install} && : >/var/lib/tried", input=FAILING_CONTAINERD)
    cluster.run_shell("plain", "systemctl restart containerd")
    original = cluster.run_shell("plain", f"cat {CONFIG}")
    only_plain = {"nodeSelector": {"kubernetes.io/hostname": "plain"}}

    def count_starts():
        return cluster.run_shell("plain", "cat /var/lib/tried").count("\n")

    cluster.set_policy(only_plain | {"toolkit": {"configureRuntime": False}})
    cluster.wait_for_toolkit("plain", "PlainMounts")
    job = cluster.start_job("plain")
    agent = cluster.list_pids(cluster.wait_for_stoker_pod("agent", "plain"))

    cluster.set_policy(only_plain)
    wait_until(count_starts)
    cluster.run_shell("plain", f"kill -9 {' '.join(map(str, agent))}; : >/run/go-on")

    assert "did not start" in cluster.wait_for_toolkit("plain", "RuntimeChangeFailed", "False")
    assert cluster.run_shell("plain", f"cat {CONFIG}") == original
    cluster.assert_job_running(job)
    start_count = count_starts()
    cluster.assert_gpu_pods_run("plain")
    assert count_starts() == start_count

    cluster.delete_all("pod")
    cluster.run_shell("plain", "rm /run/go-on")
    cluster.set_policy(only_plain | {"toolkit": {"configureRuntime": False}})
    cluster.wait_for_toolkit("plain", "PlainMounts")
    cluster.set_policy(only_plain)
    wait_until(lambda: count_starts() > start_count)
    cluster.lab.reboot("plain")

    assert "went down" in cluster.wait_for_toolkit("plain", "RuntimeChangeFailed", "False")
    assert cluster.run_shell("plain", f"cat {CONFIG}") == original
    assert cluster.run_shell("plain", "find /etc/systemd/system -name '*stoker*'") == ""
    cluster.assert_gpu_pods_run("plain")
