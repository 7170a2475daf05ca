"""Which GPUs can be passed through, and how they are published."""

from dataclasses import replace

import pytest

from stoker.api.errors import InvalidSpec
from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.api.passthrough import Passthrough
from stoker.components.dra.availability import evaluate_dynamic_gpus
from stoker.components.dra.slices import FeatureGates
from stoker.components.passthrough.snapshot import PassthroughSnapshot
from stoker.components.reconfiguration.plan import ReconfigurationSnapshot, compute_mig_changes
from stoker.core import passthrough
from stoker.core import pci as core_pci
from stoker.core.claims import PrepareError, RetryablePrepareError, resolve_claim
from stoker.core.hardware import PciGPU
from stoker.core.passthrough import BindingState, PassthroughDevice
from stoker.core.pci import IOMMUGroup, PciDevice, PciFunction
from stoker.core.reasons import Reason
from stoker.node.plan import build_device_groups
from tests.support import factories, gpus
from tests.support.claims import (
    make_allocated_claim,
    make_opaque_config,
    make_parameters,
    make_time_slicing_parameters,
)

ADDRESS, WHOLE, VFIO = "0000:00:00.0", "gpu-0000-00-00", "gpu-0000-00-00-0-vfio"
DISK = PciFunction("0000:00:1f.0", "1b21:0612", "ahci", 0x01)
TWIN = PciFunction("0000:01:00.0", "10de:1eb8", "vfio-pci", 0x03)


def make_pci_device(*others, driver="nvidia", device_id=0x1EB8, direct=False, **more):
    pci = replace(PciGPU(ADDRESS, 0x0302, 0), driver=driver, device_id=device_id)
    group = IOMMUGroup("7", (PciFunction(ADDRESS, "10de:1eb8", driver, 0x03), *others), direct)
    node = "/dev/vfio/7" if driver == "vfio-pci" else None
    return PciDevice(pci, **{"group": group, "group_node": node, **more})


@pytest.mark.parametrize(
    ("gpu", "reason", "expected_message"),
    [
        (make_pci_device(group=None), Reason.IOMMUOff, "THE STEP"),
        (
            make_pci_device(DISK),
            Reason.IOMMUGroupShared,
            "group 7 also has the disk controller 0000:00:1f.0",
        ),
        (make_pci_device(DISK, driver="vfio-pci"), Reason.IOMMUGroupShared, "another slot"),
        (make_pci_device(TWIN), Reason.IOMMUGroupShared, "the GPU 0000:01:00.0"),
        (make_pci_device(is_boot_display=True), Reason.PassthroughRefused, "primary display"),
        (make_pci_device(is_held_by_drm=True), Reason.PassthroughRefused, "`nvidia-drm.modeset=0`"),
        (make_pci_device(virtual_functions=2), Reason.PassthroughRefused, "00:00.0/sriov_numvfs"),
        (make_pci_device(direct=True), Reason.PassthroughRefused, "direct mapping"),
        (make_pci_device(device_id=0x2941), Reason.PassthroughRefused, "nvgrace_gpu_vfio_pci"),
    ],
)
def test_unsupported_device_is_rejected_with_remedy(gpu, reason, expected_message):
    diagnostic = core_pci.check_vfio_support(gpu, "THE STEP")

    assert (diagnostic.reason, expected_message in diagnostic.message) == (reason, True)


@pytest.mark.parametrize(
    "gpu",
    [
        make_pci_device(PciFunction("0000:00:00.1", "10de:0fbb", "snd_hda_intel", 0x04)),
        make_pci_device(replace(DISK, driver="pci-stub")),
        make_pci_device(replace(DISK, driver=None)),
        make_pci_device(driver="vfio-pci", is_boot_display=True),
    ],
)
def test_own_functions_and_unbound_group_members_do_not_block_vfio(gpu):
    assert core_pci.check_vfio_support(gpu) is None


@pytest.mark.parametrize(
    ("driver", "rebound", "enabled", "reserved", "expected"),
    [
        ("nvidia", None, False, False, None),
        ("nvidia", None, True, False, BindingState.AVAILABLE),
        ("nvidia", None, True, True, BindingState.PENDING),
        (None, [ADDRESS], True, True, BindingState.BINDING),
        ("vfio-pci", [ADDRESS], True, True, BindingState.BOUND),
        ("vfio-pci", [ADDRESS], True, False, BindingState.RESTORING),
        ("vfio-pci", [ADDRESS], False, False, BindingState.RESTORING),
        ("vfio-pci", None, True, False, BindingState.BOUND),
        ("vfio-pci", None, False, False, None),
        ("pci-stub", None, True, False, None),
    ],
)
def test_only_gpu_bound_by_stoker_is_restored(driver, rebound, enabled, reserved, expected):
    assert (
        passthrough.get_binding_state(
            make_pci_device(driver=driver), rebound, enabled=enabled, reserved=reserved
        )
        is expected
    )


@pytest.mark.parametrize(
    ("product", "name"),
    [
        ("TU104GL [Tesla T4]", "TU104GL_TESLA_T4"),
        ("GA102GL [A10/A10G v1.1]", "GA102GL_A10_A10G_V1_1"),
        ("X" * 62 + " tail", "X" * 62),
        ("[]", "1eb8"),
        (None, "1eb8"),
    ],
)
def test_resource_name_is_valid_in_policy(product, name):
    resource = passthrough.get_resource_name(make_pci_device(), product)

    assert Passthrough(resource_name=resource).resource_name == f"nvidia.com/{name}"


def make_state(binding_state, *devices, counters=True, **spec):
    gpu = make_pci_device(driver="vfio-pci" if binding_state is BindingState.BOUND else "nvidia")
    state = factories.make_node_state(spec=GPUNodeSpec.model_validate(spec))
    passthrough_devices = (PassthroughDevice(gpu, binding_state, ""),)
    gates = FeatureGates(counters=counters)
    return replace(
        factories.replace_devices(state, devices),
        passthrough=PassthroughSnapshot(passthrough_devices),
        reconfiguration=ReconfigurationSnapshot(uses_dra=True),
        dra=evaluate_dynamic_gpus(
            state.spec, devices, passthrough_devices, gates, has_layout=False
        ),
    )


def build_groups(*arguments, **options):
    return build_device_groups(make_state(*arguments, **options), Phase.READY)


@pytest.mark.parametrize("dynamic", [False, True])
def test_vfio_device_consumes_all_counters(dynamic):
    device = gpus.make_device(gpus.make_geometry("h100"))

    (group,) = build_groups(BindingState.AVAILABLE, device, dra={"dynamicMIG": dynamic})

    *others, vfio = group.devices
    assert (vfio.name, vfio.consumes, len(others) > 1) == (VFIO, group.counters, dynamic)
    assert all(any(item.consumes.values()) for item in others)


def test_only_reserved_gpus_are_published_for_vfio_without_counters():
    state = make_state(BindingState.AVAILABLE, gpus.make_device(), counters=False)

    assert "DRAPartitionableDevices" in state.status.unmet_settings[0].message
    assert [item.name for item in build_device_groups(state, Phase.READY)[0].devices] == [WHOLE]
    assert [item.name for item in build_groups(BindingState.BOUND, counters=False)[0].devices] == [
        VFIO
    ]


@pytest.mark.parametrize(("first", "second"), [(WHOLE, VFIO), (VFIO, WHOLE), (VFIO, VFIO)])
def test_agent_rejects_second_claim_on_same_gpu(first, second):
    groups = build_groups(BindingState.AVAILABLE, gpus.make_device())
    earlier = resolve_claim(make_allocated_claim(first), "node", groups, {})

    with pytest.raises(RetryablePrepareError):
        resolve_claim(
            make_allocated_claim(second, uid="second"), "node", groups, {"claim": earlier}
        )


@pytest.mark.parametrize(
    ("iommu", "cdev", "nodes"),
    [
        ({}, "/dev/vfio/devices/vfio0", ["/dev/vfio/7"]),
        ({"enableAPIDevice": True}, None, ["/dev/vfio/7", "/dev/vfio/vfio"]),
        ({"backendPolicy": "PreferIommuFD"}, None, ["/dev/vfio/7"]),
        (
            {"backendPolicy": "PreferIommuFD", "enableAPIDevice": True},
            "/dev/vfio/devices/vfio0",
            ["/dev/vfio/devices/vfio0", "/dev/iommu"],
        ),
    ],
)
def test_iommu_config_selects_device_nodes(iommu, cdev, nodes):
    claim = make_allocated_claim(
        VFIO, configs=[make_opaque_config(make_parameters("VfioDeviceConfig", iommu=iommu))]
    )

    (device,) = resolve_claim(claim, "node", build_groups(BindingState.BOUND), {}).devices

    assert (
        passthrough.list_device_nodes(make_pci_device(driver="vfio-pci", cdev=cdev), device.iommu)
        == nodes
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"adminAccess": True}, "adminAccess"),
        (
            {"configs": [make_opaque_config(make_time_slicing_parameters("Long"), "r0")]},
            "VfioDeviceConfig",
        ),
        (
            {
                "configs": [
                    make_opaque_config(make_time_slicing_parameters("Long", "VfioDeviceConfig"))
                ]
            },
            "parameters.sharing",
        ),
    ],
)
def test_vfio_device_rejects_admin_access_and_sharing(options, expected_message):
    with pytest.raises((PrepareError, InvalidSpec), match=expected_message):
        resolve_claim(
            make_allocated_claim(VFIO, **options), "node", build_groups(BindingState.BOUND), {}
        )


def test_vfio_bound_gpu_keeps_its_layout_index():
    layout = {"name": "own", "gpus": [{"indexes": [0, 1], "instances": {"3g.40gb": 1}}]}
    spec = GPUNodeSpec.model_validate({"mig": {"strategy": "mixed", "layouts": [layout]}})
    devices = [gpus.make_device(gpus.make_geometry("h100"), index) for index in (1, 2)]
    state = factories.make_node_state(spec=spec, vfio_addresses=(ADDRESS,))
    health = factories.replace_devices(state, devices).health

    assert [*compute_mig_changes(spec, "own", health, ())] == ["GPU-1"]
