"""A lab with a host node rejects every object that would make Stoker reconfigure its GPUs."""

import json

import pytest

from stoker.api.policy import NodeSettings
from stoker_lab import project
from stoker_lab.cluster import ControlPlane, host_admission
from stoker_lab.kubernetes_releases import get_minor
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.downloads

REJECTED_SETTINGS = {
    "mig.layout": {"mig": {"layout": "all-disabled"}},
    "dra.dynamicMIG": {"dra": {"enabled": True, "dynamicMIG": True}},
    "sharing.strategy: MPS": {"sharing": {"replicas": 2, "strategy": "MPS"}},
    "health.reset.enabled": {"health": {"reset": {"enabled": True}}},
    "passthrough.enabled": {"passthrough": {"enabled": True}},
    "computeDomains.enabled": {"computeDomains": {"enabled": True}},
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), KUBERNETES) as plane:
        if get_minor(plane.kubernetes) < 30:
            pytest.skip("a host node requires Kubernetes 1.30")
        host_admission.install_policies(plane, "real")  # Before the CRDs exist, as in a lab.
        plane.kubectl("create", "--filename", project.get_root() / "crds")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


def get_rejection(plane, api_version, kind, name="default", labels=None, **fields):
    """Return the API server's error for a dry-run create, which is empty if it succeeds."""
    metadata = {"name": name, "labels": labels or {}}
    manifest = json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})
    dry_run = ("create", "--dry-run=server", "--validate=false", "--filename=-")
    return plane.kubectl(*dry_run, input=manifest, check=False).stderr


@pytest.mark.parametrize(("field", "settings"), REJECTED_SETTINGS.items())
def test_setting_is_rejected_in_policy_pool_and_host_gpunode(plane, field, settings):
    pools = [{"name": "a", "nodeSelector": {"a": "b"}, **settings}]
    for kind, name, spec in (
        ("ClusterPolicy", "default", settings),
        ("ClusterPolicy", "default", {"pools": pools}),
        ("GPUNode", "real", settings),
    ):
        rejection = get_rejection(plane, "stoker.dev/v1", kind, name, spec=spec)
        assert f"{field} is not allowed in this lab" in rejection
        assert "host node real" in rejection


@pytest.mark.parametrize(
    "spec",
    [{}, {"sharing": {"replicas": 4}, "mig": {"strategy": "mixed"}, "dra": {"enabled": True}}],
)
def test_read_only_policy_is_accepted(plane, spec):
    assert get_rejection(plane, "stoker.dev/v1", "ClusterPolicy", spec=spec) == ""


def test_mig_label_is_rejected_only_on_the_host_node(plane):
    labels = {"nvidia.com/mig.config": "all-1g.10gb"}
    assert "mig.config is not allowed" in get_rejection(plane, "v1", "Node", "real", labels)
    assert get_rejection(plane, "v1", "Node", "simulated", labels) == ""
    assert get_rejection(plane, "v1", "Node", "real") == ""


@pytest.mark.parametrize(
    ("sharing", "is_rejected"),
    [
        ({"strategy": "MPS"}, True),
        ({"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}, True),
        ({"strategy": "TimeSlicing"}, False),
    ],
)
def test_dra_config_that_changes_compute_settings_is_rejected(plane, sharing, is_rejected):
    if get_minor(plane.kubernetes) < 34:
        pytest.skip("DRA requires Kubernetes 1.34")
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig"}
    opaque = {"driver": "gpu.nvidia.com", "parameters": parameters | {"sharing": sharing}}
    config = {"config": [{"opaque": opaque}]}
    for kind, spec in {
        "DeviceClass": config,
        "ResourceClaim": {"devices": config},
        "ResourceClaimTemplate": {"spec": {"devices": config}},
    }.items():
        rejection = get_rejection(plane, "resource.k8s.io/v1", kind, spec=spec)
        assert "is not allowed in this lab" in rejection if is_rejected else rejection == ""


def test_every_settings_section_has_been_reviewed():
    """If a new section can change a GPU or the driver, add a check to host_admission first."""
    guarded = {"mig", "dra", "sharing", "health", "passthrough", "compute_domains"}
    harmless = {
        *("driver", "toolkit", "device_plugin", "accelerators", "node_features", "monitoring"),
        *("fallback", "disruption", "adoption"),
    }
    assert set(NodeSettings.model_fields) == guarded | harmless
