"""The simulated driver image, compared with what NVIDIA's image does on a node."""

import re

import pytest

from stoker_lab.cluster import Lab, NodeSpec
from stoker_lab.cluster.registry import PASSWORD, USER
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.sim import cuda_check_program
from tests.lab.cluster.driver_pods import ROOT, STATUS, DriverPod
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.lab

NODES = [
    NodeSpec("hgx", "h100:2", bare=True, mellanox=True),
    NodeSpec("old", "m4000", bare=True, os="rhel9.6", runtime="containerd2"),
    NodeSpec("b200", "b200", bare=True, os="ubuntu22.04", late=True),
]
IMAGE, NEWER = "580.95.05-ubuntu24.04", "595.91.07-ubuntu24.04"
PRECOMPILED = "580-6.8.0-87-generic-ubuntu24.04"
SAME_DIGEST = {"DRIVER_CONFIG_DIGEST": "1"}


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab") / "lab"
    with Lab.up(NODES, directory, KUBERNETES, node_status_seconds=2, restart_seconds=1) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.kubectl("delete", "pods", "--all")
    assert [shared_lab.host(node.name).driver for node in NODES] == [None] * len(NODES)


def run_on_node(lab, node, script):
    result = lab.exec(node, "sh", "-c", script, check=False)
    return result.returncode, (result.stdout + result.stderr).strip()


def run_cuda_check(lab, node):
    return run_on_node(
        lab, node, f"cp {cuda_check_program()} {ROOT}/tmp && chroot {ROOT} /tmp/cuda-check"
    )


def is_mounted(lab, node):
    return f" {ROOT} " in run_on_node(lab, node, "cat /proc/mounts")[1]


def read_uvm_major(lab):
    return int(re.search(r"(\d+) nvidia-uvm", run_on_node(lab, "hgx", "cat /proc/devices")[1])[1])


def test_init_loads_and_mounts_driver_and_sigterm_unloads_it(lab):
    files = {
        "/drivers": {"nvidia.conf": "NVreg_DeviceFileMode=0660", "nvidia-uvm.conf": "a=1 b=2"},
        "/usr/local/share/ca-certificates": {"ours.crt": "PEM"},
        "/etc/apt/sources.list.d": {"mirror.list": "deb"},
    }
    pod = DriverPod.start(lab, "hgx", IMAGE, {"HTTPS_PROXY": "proxy"}, files).wait_until_installed()
    driver, installer_run = lab.host("hgx").driver, lab.host("hgx").installer
    assert (driver.version, driver.flavour, driver.peermem) == ("580.95.05", "open", False)
    assert driver.parameters["nvidia_uvm"] == {"a": "1", "b": "2"}
    assert "DeviceFileMode: 432" in run_on_node(lab, "hgx", "cat /proc/driver/nvidia/params")[1]
    assert installer_run.environment["HTTPS_PROXY"] == "proxy"
    assert (installer_run.certificates, installer_run.repositories) == (
        {"ours.crt": "PEM"},
        {"mirror.list": "deb"},
    )
    assert (pod.passes_probe(), run_cuda_check(lab, "hgx")[0]) == (True, 0)
    assert (
        run_on_node(lab, "hgx", "ls /dev/nvidia* /usr/bin/nvidia* /usr/lib/*/libcuda* 2>&-")[1]
        == ""
    )
    assert run_on_node(lab, "hgx", "cat /sys/module/firmware_class/parameters/path")[1].startswith(
        ROOT
    )
    assert "not found" in run_on_node(lab, "hgx", "modprobe nvidia-uvm")[1]

    second = DriverPod.start(lab, "hgx", NEWER).wait_for_log("already running")
    assert (second.wait_for_exit_code(), lab.host("hgx").driver) == (1, driver)

    assert pod.send_signal("SIGTERM").wait_for_exit_code() == 0
    assert (lab.host("hgx").driver, is_mounted(lab, "hgx")) == (None, False)
    leftovers = "/sys/module/nvidia* /proc/driver/nvidia* /run/nvidia/nvidia-driver.pid"
    assert run_on_node(lab, "hgx", f"ls -d {leftovers} 2>&-")[1] == ""


def test_killed_container_leaves_driver_for_next_with_same_digest(lab):
    host = lab.host("hgx")
    DriverPod.start(lab, "hgx", IMAGE, SAME_DIGEST).wait_until_installed().send_signal(
        "SIGKILL"
    ).wait_for_exit_code()
    loads, major = host.loads, read_uvm_major(lab)
    assert (host.driver.version, is_mounted(lab, "hgx")) == ("580.95.05", True)

    pod = (
        DriverPod.start(lab, "hgx", IMAGE, SAME_DIGEST)
        .wait_until_installed()
        .wait_for_log("userspace-only")
    )
    assert (host.loads, read_uvm_major(lab), run_cuda_check(lab, "hgx")[0]) == (loads, major, 0)
    pod.send_signal("SIGKILL").wait_for_exit_code()

    pod = DriverPod.start(lab, "hgx", NEWER, {"DRIVER_CONFIG_DIGEST": "2"}).wait_until_installed()
    assert (host.loads, host.driver.version, run_cuda_check(lab, "hgx")[0]) == (
        loads + 1,
        "595.91.07",
        0,
    )
    assert read_uvm_major(lab) != major
    assert "is in use by: " in run_on_node(lab, "hgx", "rmmod nvidia")[1]
    pod.send_signal("SIGKILL").wait_for_exit_code()

    script = f"rmmod nvidia-uvm nvidia_modeset nvidia && umount -R -l {ROOT}"
    assert (run_on_node(lab, "hgx", script), is_mounted(lab, "hgx")) == ((0, ""), False)


def test_driver_in_use_is_not_unloaded(lab):
    pod = DriverPod.start(lab, "hgx", IMAGE).wait_until_installed()
    lab.exec("hgx", "sh", "-c", f"cp -a {ROOT}/dev/nvidia* /dev")
    with lab.holding_gpu("hgx", gpu=1):
        assert pod.send_signal("SIGTERM").wait_for_log("driver is in use").wait_for_state("running")
        assert run_on_node(lab, "hgx", "rmmod nvidia_uvm") == (
            1,
            "rmmod: ERROR: Module nvidia_uvm is in use",
        )
        pod.send_signal("SIGKILL").wait_for_exit_code()
        assert (
            DriverPod.start(lab, "hgx", NEWER).wait_for_log("driver is in use").wait_for_exit_code()
            == 1
        )
        assert (lab.host("hgx").driver.version, is_mounted(lab, "hgx")) == ("580.95.05", True)
    assert DriverPod.start(lab, "hgx", NEWER).wait_until_installed().passes_probe()
    lab.exec("hgx", "sh", "-c", "rm /dev/nvidia*")


def test_faults_and_repairs_apply_to_containerized_driver(lab):
    DriverPod.start(lab, "hgx", IMAGE).wait_until_installed()
    for fault, error in (("fabric-down", "802"), ("no-device-nodes", "100"), ("no-uvm", "999")):
        lab.fault("hgx", fault)
        assert f"({error})" in run_cuda_check(lab, "hgx")[1]
        lab.fault("hgx", fault, clear=True)
        assert run_cuda_check(lab, "hgx")[0] == 0
    lab.fault("hgx", "uvm-unloaded")
    assert run_on_node(lab, "hgx", f"chroot {ROOT} modprobe nvidia-uvm") == (0, "")
    assert "nvidia_uvm" in lab.host("hgx").modules
    lab.fault("hgx", "uvm-unloaded", clear=True)
    reset = f"chroot {ROOT} nvidia-smi -r -i 0"
    assert "In use by another client" in run_on_node(lab, "hgx", reset)[1]
    assert run_on_node(lab, "hgx", f"chroot {ROOT} nvidia-smi -pm 0 -i 0")[0] == 0
    assert "successfully reset" in run_on_node(lab, "hgx", reset)[1]


def test_image_fails_in_configured_mode(lab):
    (built,) = lab.publish_driver("580.1", os="rhel9", fails="build")
    (hung,) = lab.publish_driver("registry.example:5000/a/b:580.2-rhel9", fails="hang")
    (broken,) = lab.publish_driver("580.3", os="rhel9", fails="cuda", on="old")
    (elsewhere,) = lab.publish_driver("580.4", os="rhel9", fails="cuda", on="hgx")
    assert DriverPod.start(lab, "old", built).wait_for_exit_code() == 1
    pod = DriverPod.start(lab, "old", hung).wait_for_log("Building")
    assert (pod.passes_probe(), run_on_node(lab, "old", f"cat {STATUS}")[1]) == (False, "NotReady")
    pod.send_signal("SIGTERM").wait_for_exit_code()
    pod = DriverPod.start(lab, "old", broken).wait_until_installed()
    assert (pod.passes_probe(), run_cuda_check(lab, "old")[0]) == (True, 1)
    pod.send_signal("SIGTERM").wait_for_exit_code()
    DriverPod.start(lab, "old", elsewhere).wait_until_installed()
    assert (lab.host("old").driver.flavour, run_cuda_check(lab, "old")[0]) == ("proprietary", 0)


def test_module_load_failure_shows_only_in_log_and_probe(lab):
    pod = DriverPod.start(
        lab, "old", "580.95.05-rhel9", {"KERNEL_MODULE_TYPE": "open"}
    ).wait_until_installed()
    assert "could not insert 'nvidia': No such device" in pod.get_log()
    assert (pod.passes_probe(), lab.host("old").driver) == (False, None)
    assert "not supported by open nvidia.ko" in run_on_node(lab, "old", "cat /dev/kmsg")[1]


def test_image_fails_on_other_os_or_without_kernel_headers(lab):
    pod = DriverPod.start(lab, "old", IMAGE)
    lab.fault("hgx", "no-headers")
    for driver_pod in (pod, DriverPod.start(lab, "hgx", IMAGE)):
        assert (
            driver_pod.wait_for_log("Could not resolve Linux kernel version").wait_for_exit_code()
            == 1
        )
    lab.fault("hgx", "no-headers", clear=True)


def test_secure_boot_requires_precompiled_modules_for_running_kernel(lab):
    lab.fault("hgx", "secure-boot")
    assert run_on_node(lab, "hgx", "tail -c1 /sys/firmware/efi/efivars/SecureBoot-*") == (0, "\x01")
    pod = (
        DriverPod.start(lab, "hgx", IMAGE)
        .wait_until_installed()
        .wait_for_log("Key was rejected by service")
    )
    pod.send_signal("SIGTERM").wait_for_exit_code()
    DriverPod.start(lab, "hgx", PRECOMPILED).wait_until_installed()
    assert (lab.host("hgx").driver.version, run_cuda_check(lab, "hgx")[0]) == ("580.178.04", 0)
    lab.fault("hgx", "secure-boot", clear=True)

    lab.host("hgx").upgrade_kernel("6.8.0-90-generic")
    assert run_on_node(lab, "hgx", "cat /proc/sys/kernel/osrelease")[1] == "6.8.0-87-generic"
    lab.reboot("hgx")
    assert run_on_node(lab, "hgx", "cat /proc/sys/kernel/osrelease")[1] == "6.8.0-90-generic"
    assert (lab.host("hgx").driver, is_mounted(lab, "hgx")) == (None, False)
    pod = DriverPod.start(lab, "hgx", PRECOMPILED).wait_for_log("Unable to locate package")
    assert pod.wait_for_exit_code() == 100


def test_peermem_requires_ofed_at_build_time(lab):
    rdma = {"GPU_DIRECT_RDMA_ENABLED": "true"}
    pod = (
        DriverPod.start(lab, "hgx", IMAGE, rdma)
        .wait_until_installed()
        .wait_for_log("'nvidia_peermem': Invalid")
    )
    assert pod.run_script("nvidia-driver probe_nvidia_peermem").returncode == 1
    pod.send_signal("SIGTERM").wait_for_exit_code()
    lab.install_ofed("hgx")
    pod = DriverPod.start(lab, "hgx", IMAGE, rdma).wait_until_installed()
    assert run_on_node(lab, "hgx", "rmmod nvidia_peermem") == (0, "")
    assert pod.passes_probe()
    command = ["nvidia-driver", "reload_nvidia_peermem"]
    sidecar = DriverPod.start(lab, "hgx", IMAGE, command=command, terminationGracePeriodSeconds=0)
    assert (
        sidecar.wait_until_installed().run_script("nvidia-driver probe_nvidia_peermem").returncode
        == 0
    )
    assert lab.host("hgx").driver.peermem


def test_late_b200_waits_for_infiniband_modules(lab):
    assert "b200" not in lab.kubectl("get", "nodes").stdout
    lab.join("b200")
    pod = DriverPod.start(lab, "b200", "580.95.05-ubuntu22.04").wait_for_log(
        "waiting for the mlx5_core"
    )
    assert not pod.passes_probe()
    lab.fault("b200", "no-ib-umad")
    assert run_on_node(lab, "b200", "modprobe ib_umad")[0] == 1
    lab.fault("b200", "no-ib-umad", clear=True)
    assert run_on_node(lab, "b200", "modprobe ib_umad") == (0, "")
    assert (pod.wait_until_installed().passes_probe(), run_cuda_check(lab, "b200")[0]) == (True, 0)
    assert (
        run_on_node(lab, "b200", "cat /proc/$(cat /run/nvidia-fabricmanager/nvlsm.pid)/comm")[1]
        == "nvlsm"
    )


@pytest.mark.parametrize("node", ["hgx", "old"])
def test_registry_rejects_unknown_tag_and_unauthenticated_private_pull(lab, node):
    def assert_pull_fails(text, image):
        pod = DriverPod.start(lab, node, image)
        wait_until(
            lambda: text in pod.wait_for_state("waiting").get("message", ""), f"{image} to fail"
        )

    assert_pull_fails("not found", "580.95.06-ubuntu24.04")
    (image,) = lab.publish_driver(f"corp.example/{node}:1", version="580.95.05", private=True)
    assert_pull_fails("no basic auth credentials", image)
    account = (f"--docker-username={USER}", f"--docker-password={PASSWORD}")
    lab.kubectl(
        "create", "secret", "docker-registry", node, "--docker-server=corp.example", *account
    )
    secrets = [{"name": node}]
    pod = DriverPod.start(lab, node, image, command=["sh", "-c", ":"], imagePullSecrets=secrets)
    assert pod.wait_for_exit_code() == 0


def test_unprivileged_pod_fails_init_and_restarts_with_short_backoff(lab):
    script = "sleep 0 && echo slept && nvidia-driver init"
    image = f"--image=nvcr.io/nvidia/driver:{IMAGE}"
    node_override = '--overrides={"spec": {"nodeName": "hgx"}}'
    lab.kubectl("run", "plain", image, node_override, "--command", "--", "sh", "-c", script)
    message = "-ojsonpath={.status.containerStatuses[0].state.waiting.message}"
    wait_until(lambda: "back-off 1s" in lab.kubectl("get", "pod/plain", message).stdout, "a crash")
    DriverPod(lab, "hgx", "plain").wait_for_log("slept\n").wait_for_log(
        "needs a privileged pod with hostPID"
    )
