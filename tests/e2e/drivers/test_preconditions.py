"""Nodes that each fail a different precondition of driver installation."""

import pytest

from stoker_lab.cluster import NodeSpec, registry
from tests.e2e.drivers.cluster import INITIAL_VERSION, select_node, start_driver_cluster
from tests.support.waiting import wait_until

NODES = [
    NodeSpec("minikube", "t4", bare=True, os="buildroot"),
    NodeSpec("b200", "b200:8", bare=True),
    NodeSpec("secure", "t4", bare=True),
    NodeSpec("closed", "a100", bare=True, mellanox=True),
]
MOFED_WAIT_LABEL = "network.nvidia.com/operator.mofed.wait"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_driver_cluster(NODES, tmp_path_factory.mktemp("preconditions")) as driver_cluster:
        driver_cluster.lab.fault("b200", "no-ib-umad")
        driver_cluster.lab.fault("secure", "secure-boot")
        driver_cluster.lab.fault("closed", "console")
        driver_cluster.lab.fault("closed", "nouveau")
        driver_cluster.pools = {}
        driver_cluster.set_driver_version(INITIAL_VERSION)
        yield driver_cluster


def set_pool_driver(cluster, node, **driver):
    cluster.pools[node] = {"name": node, "nodeSelector": select_node(node), "driver": driver}
    cluster.set_driver_version(INITIAL_VERSION, pools=cluster.pools.values())


def test_unsupported_os_uses_custom_image_from_private_registry(cluster):
    assert (
        "buildroot" in cluster.wait_for_node("minikube", None, "Failed", "NoDriverImage")["message"]
    )
    image = f"registry.example.com/kvm2:{INITIAL_VERSION}"
    cluster.lab.publish_driver(image, version=INITIAL_VERSION, os="buildroot", private=True)

    set_pool_driver(cluster, "minikube", image="registry.example.com/kvm2:{version}")
    assert image in cluster.wait_for_node("minikube", None, "Failed", "ImageUnavailable")["message"]

    login = (f"--docker-username={registry.USER}", f"--docker-password={registry.PASSWORD}")
    server = "--docker-server=registry.example.com"
    cluster.kubectl("create", "secret", "docker-registry", "login", "-nstoker", server, *login)
    set_pool_driver(
        cluster,
        "minikube",
        image="registry.example.com/kvm2:{version}",
        access={"imagePullSecrets": ["login"]},
    )
    cluster.wait_for_node("minikube", "Serve", "Ready")
    assert cluster.run_pod("minikube")[0] == "Succeeded"


def test_b200_gets_infiniband_modules_and_fabric(cluster):
    failed = cluster.wait_for_node("b200", None, "Failed", "InfiniBandModulesMissing")
    assert "modprobe ib_umad" in failed["message"]

    cluster.lab.fault("b200", "no-ib-umad", clear=True)

    assert cluster.wait_for_node("b200", "Serve", "Ready")["allocatable"] == 8
    assert {"mlx5_core", "ib_umad"} <= set(cluster.lab.host("b200").modules)


def test_secure_boot_uses_precompiled_driver_across_kernel_upgrade(cluster):
    host, kernel = cluster.lab.host("secure"), "6.8.0-90-generic"
    assert (
        "precompiled" in cluster.wait_for_node("secure", None, "Failed", "SecureBootOn")["message"]
    )
    # This image's modules are unsigned.
    set_pool_driver(cluster, "secure", image="nvcr.io/nvidia/driver:{version}-{os}")
    cluster.wait_for_node("secure", None, "Failed", "ModulesRefused")

    set_pool_driver(cluster, "secure", precompiled=True, version="580")
    cluster.wait_for_node("secure", "Serve", "Ready")
    cluster.wait_for_pool("secure", updatedNodes=1)
    cluster.lab.publish_driver("580.178.04", os="ubuntu24.04", kernel=kernel)

    host.upgrade_kernel(kernel)
    cluster.lab.reboot("secure")

    wait_until(lambda: host.driver)
    cluster.wait_for_node("secure", "Serve", "Ready")
    assert (
        cluster.get_installer_image("secure") == f"nvcr.io/nvidia/driver:580-{kernel}-ubuntu24.04"
    )
    assert cluster.run_pod("secure")[0] == "Succeeded"


def test_nouveau_network_driver_and_missing_headers_are_reported_in_turn(cluster):
    host = cluster.lab.host("closed")
    message = cluster.wait_for_node("closed", None, "Failed", "NouveauBound")["message"]
    assert "Module nouveau is in use" in message
    assert "blacklist nouveau" in message
    assert "update-initramfs -u`, then reboot" in message

    cluster.kubectl("label", "node", "closed", f"{MOFED_WAIT_LABEL}=true")
    settings = {"rdma": "Peermem", "moduleParameters": {"nvidia": ["NVreg_EnableMSI=0"]}}
    set_pool_driver(cluster, "closed", **settings)
    wait_until(
        lambda: cluster.get_installer_spec("closed")["current"].get("peermem") == "NetworkOperator"
    )
    cluster.lab.fault("closed", "console", clear=True)  # nouveau still loads at each boot.
    cluster.lab.fault("closed", "no-headers")
    cluster.lab.reboot("closed")
    cluster.wait_for_node("closed", None, "InstallingDriver", "WaitingForNetworkDriver")
    assert host.loads == 0

    cluster.lab.install_ofed("closed")
    cluster.wait_for_node("closed", None, "Failed", "KernelHeadersMissing")

    access = {
        "caConfigMap": "ca",
        "mirrorConfigMap": "mirror",
        "proxy": {"httpsProxy": "http://proxy:3128"},
    }
    set_pool_driver(cluster, "closed", **settings, access=access, env={"NOTE": "$(NODE_NAME)"})
    assert (
        'configmap "ca" not found'
        in cluster.wait_for_node("closed", None, "Failed", "ImageUnavailable")["message"]
    )
    cluster.lab.fault("closed", "no-headers", clear=True)
    for name, content in (("ca", "corp.crt=PEM"), ("mirror", "corp.list=deb here")):
        cluster.kubectl("create", "configmap", name, "-nstoker", f"--from-literal={content}")

    cluster.wait_for_node("closed", "Serve", "Ready")
    wait_until(lambda: host.driver.peermem)
    installer = host.installer
    assert host.driver.parameters["nvidia"]["NVreg_EnableMSI"] == "0"
    assert (installer.certificates, installer.repositories) == (
        {"corp.crt": "PEM"},
        {"corp.list": "deb here"},
    )
    assert (
        installer.environment["HTTPS_PROXY"]
        == installer.environment["https_proxy"]
        == "http://proxy:3128"
    )
    assert installer.environment["NOTE"] == "$(NODE_NAME)"
