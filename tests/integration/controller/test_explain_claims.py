"""The CLI with ResourceClaims that a real API server stores."""

import tarfile

import pytest

from stoker.components.dra.manifests import build_gpu_device_classes
from tests.support.cluster import MINOR
from tests.support.explain import create_read_only_user, get_messages, get_reasons, run_explain
from tests.support.gpu_status import make_gpu, make_node_status

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")


def make_claim(name):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name},
        "spec": {"devices": {"requests": [request]}},
    }


@pytest.fixture
def explain_pending_pod(cluster):
    spec = {
        "containers": [{"name": "c", "image": "c"}],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "mine"}],
    }
    cluster.add_node("a")
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": spec})
    yield lambda *options: run_explain(cluster, "pod/train", *options, usable=False)
    cluster.kubectl("delete", "pods,resourceclaims,deviceclasses", "--all", "--force")


def test_explain_follows_claim_from_missing_to_gpus_in_use(cluster, explain_pending_pod, tmp_path):
    assert "mine does not exist" in get_messages(explain_pending_pod(), "ClaimMissing")

    cluster.apply(make_claim("mine"))
    assert "1 of gpu.nvidia.com" in get_messages(
        explanation := explain_pending_pod(), "ClaimUnallocated"
    )
    assert "NoDRA" in get_reasons(explanation)

    gpu_node = {"apiVersion": "stoker.dev/v1", "kind": "GPUNode", "metadata": {"name": "a"}}
    for item in (*build_gpu_device_classes(), make_claim("first"), gpu_node | {"spec": {}}):
        cluster.apply(item)
    report = make_node_status(make_gpu(), dra=True)
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "a", "device": "gpu-0"}
    allocation = {"allocation": {"devices": {"results": [result]}}}
    cluster.patch("gpunode", "a", {"status": report.to_wire()}, subresource="status")
    cluster.patch("resourceclaim", "first", {"status": allocation}, subresource="status")
    assert (
        get_messages(explain_pending_pod(), "GPUsInUse")
        == "a: 1 of 1 GPU taken by the claim default/first."
    )

    with create_read_only_user(cluster, tmp_path, "pods,events") as options:
        assert "the pod's ResourceClaims" in [
            entry["what"] for entry in explain_pending_pod(*options)["gaps"]
        ]

    cluster.run_stoker("bundle", "-f", tmp_path / "bundle.tar.gz")
    with tarfile.open(tmp_path / "bundle.tar.gz") as bundle:
        files = {name.rpartition("/")[2] for name in bundle.getnames()}
    assert {"deviceclasses.json", "resourceslices.json"} <= files


def test_withdraw_rejects_mig_instance(cluster):
    result = cluster.run_stoker("withdraw", "MIG-0")

    assert result.returncode == 2
    assert "MIG-0 is a MIG instance. Give its GPU" in result.stderr
