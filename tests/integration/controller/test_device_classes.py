"""The controller sets extendedResourceName on its DeviceClasses where that is safe."""

import asyncio

import pytest

from stoker.api.parse import parse_spec
from stoker.components.dra import manifests as dra_manifests
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.reconcilers import device_classes
from stoker.core.effective_policy import EffectivePolicy
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import DEVICE_CLASSES
from tests.support.claims import DRIVER, make_time_slicing_parameters
from tests.support.cluster import MINOR
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")

FIELD = "extendedResourceName"
EXPECTED_RESOURCES = {
    "gpu.nvidia.com": "nvidia.com/gpu",
    "gpu.intel.com": "intel.com/gpu",
    "gaudi.intel.com": "intel.com/gaudi",
    "qat.intel.com": "intel.com/qat",
}
POLICY_SPEC = {
    "dra": {"enabled": True},
    "accelerators": {"drivers": ["gpu.intel.com", "gaudi.intel.com", "qat.intel.com"]},
}
GPU_CLASS = dra_manifests.build_gpu_device_classes()[0]


@pytest.fixture
async def client(cluster):
    async with Client(load_connection(str(cluster.client.kubeconfig))) as client:
        yield client
    cluster.kubectl("delete", "deviceclasses", "--all")


@pytest.fixture
async def reconcile_classes(client):
    """Return a function that reconciles once, with current caches, and returns the resources."""
    cluster_cache = ClusterCache(client, "stoker", lambda _: None, lambda: None)
    cluster_cache.set_effective_policy(
        EffectivePolicy.resolve(parse_spec(POLICY_SPEC), [], nfd_installed=False)
    )
    reconciler = device_classes.DeviceClassReconciler(client, cluster_cache)
    informers = (cluster_cache.device_classes, cluster_cache.nodes)

    async def wait_for_cache(cache):
        items = await client.list_objects(cache.resource)
        versions = {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in items}
        await cache.synced.wait()
        await async_wait_until(
            lambda: {name: cache.get_version(name) for name, _ in cache.items()} == versions
        )

    async def reconcile_once():
        for cache in informers:
            await wait_for_cache(cache)
        assert await reconciler.reconcile() == []
        specs = {
            item["metadata"]["name"]: item["spec"]
            for item in await client.list_objects(DEVICE_CLASSES)
        }
        return {name: spec[FIELD] for name, spec in specs.items() if FIELD in spec}

    watches = [asyncio.create_task(cache.run()) for cache in informers]
    yield reconcile_once
    for watch in watches:
        watch.cancel()
    await asyncio.wait(watches)


async def test_dropped_field_causes_no_write_loop_and_is_set_once_gate_is_enabled(
    client, reconcile_classes, set_dra_gates, monkeypatch
):
    set_dra_gates(enabled=False)
    assert await reconcile_classes() == {}

    with monkeypatch.context() as patch:
        for method in ("apply", "merge_patch"):
            patch.setattr(client, method, lambda *arguments: pytest.fail(f"wrote {arguments}"))
        assert await reconcile_classes() == {}

    set_dra_gates(enabled=True)
    monkeypatch.setattr(device_classes, "_RETRY_INTERVAL_SECONDS", 0)
    assert await reconcile_classes() == EXPECTED_RESOURCES


@pytest.fixture
def dra_gates_enabled(set_dra_gates):
    set_dra_gates(enabled=True)


async def test_existing_class_gains_field_and_keeps_config(
    dra_gates_enabled, cluster, client, reconcile_classes
):
    config = [{"opaque": {"driver": DRIVER, "parameters": make_time_slicing_parameters("Long")}}]
    await client.apply(DEVICE_CLASSES, GPU_CLASS)
    cluster.patch("deviceclass", DRIVER, {"spec": {"config": config}})

    assert await reconcile_classes() == EXPECTED_RESOURCES
    assert cluster.get("deviceclass", DRIVER)["spec"]["config"] == config


async def test_admin_values_and_unmanaged_classes_are_unchanged(
    dra_gates_enabled, cluster, client, reconcile_classes
):
    await client.apply(DEVICE_CLASSES, GPU_CLASS)
    cluster.patch("deviceclass", DRIVER, {"spec": {FIELD: "example.com/gpu"}})
    cluster.apply(dra_manifests.build_accelerator_device_class("gpu.intel.com"))
    await client.apply(
        DEVICE_CLASSES, dra_manifests.build_accelerator_device_class("gaudi.intel.com")
    )
    relabel = ("--overwrite", "app.kubernetes.io/managed-by=Helm")
    cluster.kubectl("label", "deviceclass", "gaudi.intel.com", *relabel)
    cluster.apply(GPU_CLASS | {"metadata": {"name": "crypto"}, "spec": {FIELD: "intel.com/qat"}})

    assert await reconcile_classes() == {DRIVER: "example.com/gpu", "crypto": "intel.com/qat"}


async def test_field_is_postponed_while_gpu_node_kubelet_is_too_old(
    dra_gates_enabled, cluster, client, reconcile_classes, monkeypatch
):
    def set_kubelet_version(node, version):
        status = {"status": {"nodeInfo": {"kubeletVersion": version}}}
        cluster.patch("node", node, status, subresource="status")

    cluster.add_node("gpu")
    cluster.add_node("cpu", {"stoker.dev/gpu.present": "false"})
    for node in ("gpu", "cpu"):
        set_kubelet_version(node, f"v1.{MINOR - 1}.0")
    monkeypatch.setattr(device_classes, "_RETRY_INTERVAL_SECONDS", 0)
    # Treat the API server's release as the first that has the gate on by default.
    monkeypatch.setattr(device_classes, "_ALPHA_RELEASES", [(1, MINOR - 1)])
    assert await reconcile_classes() == {}

    set_kubelet_version("gpu", f"v1.{MINOR}.0")
    assert await reconcile_classes() == EXPECTED_RESOURCES


def set_plugin_gpu_count(cluster, count):
    resources = {"nvidia.com/gpu": str(count)}
    status = {"status": {"capacity": resources, "allocatable": resources}}
    cluster.patch("node", "plugin", status, subresource="status")


async def test_gpu_class_has_no_field_while_device_plugin_and_other_classes_exist(
    dra_gates_enabled, cluster, reconcile_classes
):
    cluster.add_node("plugin")
    assert await reconcile_classes() == EXPECTED_RESOURCES

    set_plugin_gpu_count(cluster, 2)
    assert await reconcile_classes() == {k: v for k, v in EXPECTED_RESOURCES.items() if k != DRIVER}

    set_plugin_gpu_count(cluster, 0)
    assert await reconcile_classes() == EXPECTED_RESOURCES


async def test_admin_field_is_kept_with_device_plugin(
    dra_gates_enabled, cluster, reconcile_classes
):
    cluster.add_node("plugin")
    set_plugin_gpu_count(cluster, 2)
    await reconcile_classes()
    assert DRIVER not in await reconcile_classes()

    cluster.patch("deviceclass", DRIVER, {"spec": {FIELD: "nvidia.com/gpu"}})

    assert await reconcile_classes() == EXPECTED_RESOURCES
