"""NVIDIA's toolkit image, the RuntimeClass, and the budget for restarting runtimes."""

import pytest

from stoker.api.toolkit import Toolkit
from stoker.components.toolkit.status import ToolkitVariant
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")

IMAGE = {"toolkit": {"nvidiaRuntime": "Image"}}


def add_gpu_node(cluster, node, **status):
    cluster.add_node(node)
    cluster.start_agent(node)
    cluster.report_status(node)
    cluster.patch("gpunode", node, {"status": status}, subresource="status")


def list_toolkit_daemon_sets(cluster):
    return cluster.list_objects("daemonset", "stoker", "app.kubernetes.io/component=toolkit")


def get_runtime_handlers(cluster):
    return cluster.kubectl("get", "runtimeclasses", "-ojsonpath={.items[*].handler}").stdout


def test_each_runtime_gets_policy_image_whatever_agent_requests(cluster):
    cluster.apply(make_policy(IMAGE))
    variants = {
        "a": ToolkitVariant("docker", "example.com/other"),
        "b": ToolkitVariant("containerd", Toolkit().image),
        "c": ToolkitVariant("crio", Toolkit().image),
    }
    for node, variant in variants.items():
        add_gpu_node(cluster, node, labels={"stoker.dev/toolkit": variant.label})

    wait_until(lambda: len(list_toolkit_daemon_sets(cluster)) == 2)

    for daemon_set, runtime in zip(
        list_toolkit_daemon_sets(cluster), ("containerd", "crio"), strict=True
    ):
        (container,) = daemon_set["spec"]["template"]["spec"]["containers"]
        environment = {item["name"]: item["value"] for item in container["env"]}
        assert (container["image"], container["args"]) == (Toolkit().image, ["--no-runtime-config"])
        assert (environment["RUNTIME"], environment["NVIDIA_DRIVER_ROOT"]) == (runtime, "/")
        assert environment["NVIDIA_RUNTIME_SET_AS_DEFAULT"] == "false"
    wait_until(lambda: get_runtime_handlers(cluster) == "nvidia")
    cluster.apply(make_policy())
    wait_until(lambda: not list_toolkit_daemon_sets(cluster) and not get_runtime_handlers(cluster))


def test_existing_runtime_class_is_neither_changed_nor_deleted(cluster):
    existing_class = {"kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "theirs"}
    cluster.apply(existing_class | {"apiVersion": "node.k8s.io/v1"})
    try:
        cluster.apply(make_policy(IMAGE))
        add_gpu_node(
            cluster,
            "a",
            labels={"stoker.dev/toolkit": ToolkitVariant("crio", Toolkit().image).label},
        )
        wait_until(lambda: list_toolkit_daemon_sets(cluster))
        cluster.kubectl("delete", "node", "a")
        cluster.kubectl("delete", "gpupolicy", "default", "--timeout=150s")

        assert get_runtime_handlers(cluster) == "theirs"
    finally:
        cluster.kubectl("delete", "runtimeclass", "nvidia", "--ignore-not-found")


def test_runtimes_restart_one_node_at_a_time(cluster):
    def list_permitted_nodes():
        return [
            item["metadata"]["name"]
            for item in cluster.list_objects("gpunode")
            if "stoker.dev/runtime-restart-allowed" in item["metadata"].get("annotations", {})
        ]

    cluster.apply(make_policy({"toolkit": {"allowDisruptiveRestart": True}}))
    pending_restart = {
        "name": "containerd",
        "version": "1.7",
        "cdi": False,
        "restart": "WaitingForTurn",
    }
    for node in "abc":
        add_gpu_node(cluster, node, runtime=pending_restart)

    for _ in range(3):
        (holder,) = wait_until(list_permitted_nodes)
        done = {"status": {"runtime": {"restart": None}}}
        cluster.patch("gpunode", holder, done, subresource="status")
        wait_until(lambda holder=holder: holder not in list_permitted_nodes())
    assert list_permitted_nodes() == []


def test_removing_a_stored_image_restores_the_default(cluster):
    cluster.apply(
        make_policy({"toolkit": {"image": "nvcr.io/nvidia/k8s/container-toolkit:v1.20.0"}})
    )

    cluster.patch("gpupolicy", "default", {"spec": {"toolkit": {"image": None}}})

    assert cluster.get("gpupolicy", "default")["spec"]["toolkit"]["image"] == Toolkit().image
