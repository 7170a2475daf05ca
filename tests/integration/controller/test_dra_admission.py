"""The chart's admission policies for ResourceClaims and ResourceSlices."""

import pytest
import yaml

from stoker.api.claims import DeviceConfig
from stoker.api.errors import InvalidSpec
from stoker.components.dra.manifests import build_gpu_device_classes
from stoker.kube.client import ApiError, Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import DEVICE_CLASSES, RESOURCE_CLAIMS, Resource
from tests.support.claims import (
    DRIVER,
    make_mps_parameters,
    make_parameters,
    make_time_slicing_parameters,
)
from tests.support.cluster import MINOR, Cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")

CLAIMS = RESOURCE_CLAIMS.in_namespace("default")
TEMPLATES = Resource(
    CLAIMS.api_version, "ResourceClaimTemplate", "resourceclaimtemplates", "default"
)
LISTS = {CLAIMS: "spec.devices", TEMPLATES: "spec.spec.devices", DEVICE_CLASSES: "spec"}
THREADS, MEMORY = "defaultActiveThreadPercentage", "defaultPinnedDeviceMemoryLimit"
PER_DEVICE_MEMORY_FIELD = "defaultPerDevicePinnedMemoryLimit"
VFIO = "VfioDeviceConfig"

SIZES = [
    "1Mi",
    "10Gi",
    "1.5Gi",
    ".5Gi",
    "5.Gi",
    "+2G",
    "1024Ki",
    "2e9",
    "2E+9",
    "1Ti",
    2**20,
    "1048576",
]
INVALID_SIZES = [
    "",
    "0",
    "1M",
    "1023Ki",
    "-1Gi",
    "10GB",
    "10gi",
    "9999999K",
    "10 Gi",
    "1Gi\n",
    "Gi",
    ".",
    "1Ei",
    "1024Pi",
    "1e30",
    "1e100",
    "2000000000m",
    "20000000e-1",
    1,
    2**60,
    2000000.5,
    True,
    ["1Gi"],
    {},
]
VALID = [
    make_parameters(),
    make_parameters("MigDeviceConfig", sharing=None),
    make_parameters("MigDeviceConfig", sharing={"strategy": "TimeSlicing"}),
    make_parameters(sharing={"strategy": "MPS", "mpsConfig": None, "timeSlicingConfig": None}),
    *map(make_time_slicing_parameters, ("Default", "Short", "Medium", "Long", None)),
    make_mps_parameters("MigDeviceConfig"),
    make_mps_parameters(**{THREADS: 0, "multiUser": True}),
    make_mps_parameters(**{THREADS: 100, PER_DEVICE_MEMORY_FIELD: {"0": "1Gi", "GPU-1": 2**30}}),
    make_mps_parameters(**dict.fromkeys((THREADS, MEMORY, PER_DEVICE_MEMORY_FIELD, "multiUser"))),
    *(make_mps_parameters(**{MEMORY: value}) for value in SIZES),
    make_parameters(VFIO),
    make_parameters(VFIO, iommu={"backendPolicy": "PreferIommuFD", "enableAPIDevice": True}),
    make_parameters(VFIO, iommu={"backendPolicy": None, "enableAPIDevice": None}),
]
INVALID = [
    ({}, ".apiVersion"),
    (make_parameters(apiVersion="resource.nvidia.com/v1"), ".apiVersion"),
    (make_parameters(apiVersion=1), ".apiVersion"),
    *((make_parameters(kind), ".kind") for kind in ("GPUConfig", None, 1, ["GpuConfig"])),
    (make_parameters(shareing={}), ""),
    *((make_parameters(sharing=value), ".sharing") for value in ("MPS", ["MPS"], [], 1, False)),
    *(
        (make_parameters(sharing={"strategy": content}), ".sharing.strategy")
        for content in ("mps", None, 1)
    ),
    (make_parameters(sharing={}), ".sharing.strategy"),
    (make_parameters(sharing={"strategy": "MPS", "replicas": 2}), ".sharing"),
    (make_parameters(sharing={"strategy": "TimeSlicing", "mpsConfig": {}}), ".sharing"),
    (make_parameters(sharing={"strategy": "MPS", "timeSlicingConfig": {}}), ".sharing"),
    (make_parameters(sharing={"strategy": "MPS", "mpsConfig": "on"}), ".sharing.mpsConfig"),
    (
        make_parameters(sharing={"strategy": "TimeSlicing", "timeSlicingConfig": "Long"}),
        ".sharing.timeSlicingConfig",
    ),
    (
        make_parameters(sharing={"strategy": "TimeSlicing", "timeSlicingConfig": {"slice": 1}}),
        ".sharing.timeSlicingConfig",
    ),
    (make_time_slicing_parameters("Long", "MigDeviceConfig"), ".sharing.timeSlicingConfig"),
    *(
        (make_time_slicing_parameters(value), ".sharing.timeSlicingConfig.interval")
        for value in ("long", "", 3, {})
    ),
    (make_mps_parameters(threads=50), ".sharing.mpsConfig"),
    (make_mps_parameters(default_active_thread_percentage=50), ".sharing.mpsConfig"),
    *(
        (make_mps_parameters(**{THREADS: content}), f".sharing.mpsConfig.{THREADS}")
        for content in (-1, 101, "50", 0.5, True)
    ),
    *(
        (make_mps_parameters(**{MEMORY: value}), f".sharing.mpsConfig.{MEMORY}")
        for value in INVALID_SIZES
    ),
    *(
        (
            make_mps_parameters(**{PER_DEVICE_MEMORY_FIELD: value}),
            f".sharing.mpsConfig.{PER_DEVICE_MEMORY_FIELD}",
        )
        for value in ("1Gi", ["1Gi"], {"0": "1Gi", "1": "1"}, {"0": None})
    ),
    *(
        (make_mps_parameters(multiUser=value), ".sharing.mpsConfig.multiUser")
        for value in ("true", 1)
    ),
    (make_parameters(VFIO, sharing={"strategy": "MPS"}), ".sharing"),
    (make_parameters(iommu={}), ".iommu"),
    *(
        (make_parameters(VFIO, iommu=value), ".iommu")
        for value in ("on", {"backend": "LegacyOnly"})
    ),
    (make_parameters(VFIO, iommu={"backendPolicy": "iommufd"}), ".iommu.backendPolicy"),
    (make_parameters(VFIO, iommu={"enableAPIDevice": "true"}), ".iommu.enableAPIDevice"),
]


def build_object_with_configs(resource, *contents, driver=DRIVER):
    spec = {
        "config": [{"opaque": {"driver": driver, "parameters": content}} for content in contents]
    }
    if resource != DEVICE_CLASSES:
        spec = {
            "devices": spec | {"requests": [{"name": "a", "exactly": {"deviceClassName": DRIVER}}]}
        }
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": "trial"},
        "spec": {"spec": spec} if resource == TEMPLATES else spec,
    }


def is_invalid_claim_rejected(plane):
    tried = Cluster(plane).apply(
        build_object_with_configs(CLAIMS, {}), "--dry-run=server", check=False
    )
    return "stoker-claims" in tried.stderr


@pytest.fixture(scope="module")
def classes(plane):
    Cluster(plane).apply({"apiVersion": "v1", "kind": "List", "items": build_gpu_device_classes()})
    wait_until(lambda: is_invalid_claim_rejected(plane))
    yield
    plane.kubectl("delete", "deviceclasses", "--all")
    wait_until(lambda: not is_invalid_claim_rejected(plane))


@pytest.fixture
async def get_admission_error(plane, classes):
    async def submit_object(resource, body):
        try:
            await client.create(resource, body, dry_run=True)
        except ApiError as error:
            return str(error)
        return ""

    async with Client(load_connection(str(plane.kubeconfig))) as client:
        yield submit_object


def get_agent_error(content):
    try:
        DeviceConfig.parse(content, "parameters")
    except InvalidSpec as error:
        return str(error)
    return ""


each_kind = pytest.mark.parametrize("resource", LISTS, ids=lambda value: value.plural)


@each_kind
async def test_invalid_config_is_rejected_with_same_field_as_in_agent(
    get_admission_error, resource
):
    missed = []
    for content, field in INVALID:
        online = await get_admission_error(
            resource, build_object_with_configs(resource, make_parameters(), content)
        )
        offline = get_agent_error(content)
        named = f"{LISTS[resource]}.config[].opaque.parameters{field}: "
        if named not in online or f"parameters{field}" not in offline:
            missed.append((content, online, offline))

    assert not missed, "\n".join(map(str, missed))


@each_kind
async def test_valid_config_is_accepted_by_admission_and_agent(get_admission_error, resource):
    for content in VALID:
        online = await get_admission_error(resource, build_object_with_configs(resource, content))
        assert (online, get_agent_error(content)) == ("", ""), content


@each_kind
async def test_config_of_other_driver_is_not_validated(get_admission_error, resource):
    assert not await get_admission_error(
        resource, build_object_with_configs(resource, {"any": 1}, driver="gpu.intel.com")
    )


async def test_nvidia_sample_claims_are_accepted(get_admission_error, shared_data):
    kinds = {item.kind: item for item in (CLAIMS, TEMPLATES)}
    files = (shared_data / "dra-claims/nvidia").glob("gpu-*.yaml")
    documents = [
        document for item in files for document in yaml.safe_load_all(item.read_text()) if document
    ]
    claims = [item | {"metadata": {"name": "trial"}} for item in documents if item["kind"] in kinds]

    assert len(claims) >= 6
    assert [await get_admission_error(kinds[item["kind"]], item) for item in claims] == [""] * len(
        claims
    )


def test_claims_are_not_validated_while_class_is_unmanaged(plane, classes):
    label = ("label", "deviceclass", DRIVER, "--overwrite")

    plane.kubectl(*label, "app.kubernetes.io/managed-by=Helm")
    assert wait_until(lambda: not is_invalid_claim_rejected(plane))
    plane.kubectl(*label, "app.kubernetes.io/managed-by=stoker")
    assert wait_until(lambda: is_invalid_claim_rejected(plane))
