"""Evaluating GPU health from one hardware snapshot."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.driver import Driver
from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.components.health import degradation
from stoker.components.node_features import labels as node_features_labels
from stoker.core import devices as core_devices
from stoker.core import health_evaluation
from stoker.core.hardware import (
    CudaCheck,
    CudaCheckResult,
    DiscoverySource,
    DriverFiles,
    GPUInfo,
    Inventory,
    PciGPU,
)
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.nvml_results import (
    OPTIONAL_FUNCTIONS,
    NvmlCallResult,
    NvmlFunction,
    NvmlOutcome,
    NvmlReport,
)
from stoker.core.reasons import Reason
from stoker.node.labels import build_node_labels
from tests.support.factories import (
    GPU_LOST_CALL,
    UNSUPPORTED_CALL,
    make_hardware,
    make_health_result,
    make_node_state,
    make_nvml_gpu,
    make_nvml_results,
    make_pci_address,
)

MISMATCH = NvmlReport(
    make_nvml_results(init=NvmlCallResult(NvmlOutcome.ERROR, code=18)), failure="Mismatch."
)
HANGS = NvmlReport(failure="NVML hangs.")


def get_reasons(diagnostics):
    return [diagnostic.reason for diagnostic in diagnostics]


def get_blocker_reasons(result):
    return [device.blocker and device.blocker.reason for device in result.devices]


def list_degradations(snapshot, **options):
    return degradation.list_degradations(snapshot, make_health_result(snapshot, **options).devices)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"module_version": None}, Reason.DriverNotFound),
        ({"files": None}, Reason.DriverLibrariesNotFound),
        ({"files": DriverFiles("590.1", {})}, Reason.DriverVersionMismatch),
        ({"nvml": MISMATCH}, Reason.DriverVersionMismatch),
        ({"uvm_loaded": False}, Reason.UVMMissing),
        ({"device_nodes": {"/dev/nvidiactl": "195:255"}}, Reason.UVMMissing),
        ({"device_nodes": {"/dev/nvidia-uvm": "511:0"}}, Reason.DeviceNodeMissing),
    ],
)
def test_driver_fault_blocks_all_gpus_with_one_diagnostic(change, reason):
    assert get_reasons(
        core_devices.list_blockers(make_health_result(make_hardware(**change)).devices)
    ) == [reason]


def test_gpu_fault_blocks_only_that_gpu():
    actual = make_node_state(gpus=[make_nvml_gpu(0), make_nvml_gpu(1, mig=1)])

    assert [device.info.uuid for device in actual.get_advertised_gpus(Phase.DEGRADED)] == ["GPU-0"]
    assert get_reasons(actual.status.degradations) == [Reason.MIGUnsupported]
    assert actual.status.degradations[0].message.startswith("GPU 0000:01:00.0: ")


def test_fabric_change_triggers_recheck_without_fault():
    fabric = {"status": 0, "cluster": "0-0", "clique": 0}
    up, down = (
        make_health_result(
            make_hardware([make_nvml_gpu(0), make_nvml_gpu(1, fabric=fabric | {"state": state})])
        )
        for state in (3, 2)
    )

    before, after = (
        health_evaluation.compute_fingerprints(up.devices),
        health_evaluation.compute_fingerprints(down.devices),
    )
    assert [uuid for uuid in before if before[uuid] != after[uuid]] == ["GPU-1"]
    assert get_blocker_reasons(down) == [None, None]


@pytest.mark.parametrize(
    "snapshot",
    [
        make_hardware([make_nvml_gpu(0)]),
        make_hardware([make_nvml_gpu(0), make_nvml_results(handle=GPU_LOST_CALL)]),
        make_hardware([make_nvml_gpu(0), make_nvml_gpu(1, memory=GPU_LOST_CALL)]),
        make_hardware(
            nvml=HANGS,
            pci=(PciGPU(make_pci_address(0), 0), PciGPU(make_pci_address(1), 0, is_off_bus=True)),
        ),
    ],
)
def test_lost_gpu_keeps_its_uuid(snapshot):
    result = make_health_result(snapshot, inventory=make_health_result(make_hardware()).inventory)

    assert get_blocker_reasons(result) == [None, Reason.GPULost]
    assert result.devices[1].info.uuid == "GPU-1"


def test_unresponsive_gpu_is_not_mistaken_for_lost_gpu():
    snapshot = make_hardware(
        [
            make_nvml_results(handle=GPU_LOST_CALL),
            make_nvml_results(handle=NvmlCallResult(NvmlOutcome.HANG)),
        ]
    )

    assert get_blocker_reasons(
        make_health_result(snapshot, inventory=make_health_result(make_hardware()).inventory)
    ) == [
        None,
        None,
    ]


def test_reboot_action_after_gpu_loss_keeps_other_gpus_healthy():
    inventory = make_health_result(make_hardware()).inventory
    after_a_loss = make_hardware(
        [make_nvml_gpu(0, recovery_action=2), make_nvml_results(handle=GPU_LOST_CALL)]
    )

    assert get_blocker_reasons(make_health_result(after_a_loss, inventory=inventory)) == [
        None,
        Reason.GPULost,
    ]
    assert Reason.RebootRequired in get_reasons(
        list_degradations(after_a_loss, inventory=inventory)
    )
    assert (
        get_blocker_reasons(
            make_health_result(
                make_hardware([make_nvml_gpu(0, recovery_action=2), make_nvml_gpu(1)])
            )
        )[0]
        is Reason.RebootRequired
    )


@pytest.mark.parametrize("result", [*sorted(set(CudaCheckResult) - {CudaCheckResult.PASSED}), None])
def test_gpu_is_blocked_without_passed_check(result):
    assert all(
        get_blocker_reasons(make_health_result(make_hardware(), check=result and CudaCheck(result)))
    )


def test_gpus_are_identified_from_inventory_procfs_and_cuda_without_nvml():
    fallback_inventories = {
        DiscoverySource.PROCFS: Inventory(
            (GPUInfo(make_pci_address(1), minor=2), GPUInfo(make_pci_address(2), minor=3))
        ),
        DiscoverySource.CUDA: Inventory((GPUInfo(make_pci_address(1), "GPU-1", memory_mib=15000),)),
    }
    snapshot = make_hardware(
        [make_nvml_gpu(0), make_nvml_gpu(1), make_nvml_gpu(2)],
        nvml=HANGS,
        fallback_inventories=fallback_inventories,
    )

    result = make_health_result(
        snapshot, inventory=make_health_result(make_hardware([make_nvml_gpu(0)])).inventory
    )

    assert get_blocker_reasons(result) == [None, None, Reason.NVMLUnavailable]
    assert [device.info.sources for device in result.devices[:2]] == [
        {},
        {"minor": "procfs", "uuid": "CUDA", "memory_mib": "CUDA"},
    ]
    assert (
        make_health_result(make_hardware(), inventory=result.inventory).devices[1].info.sources
        == {}
    )


def test_unusable_gpu_has_unknown_health_and_does_not_count_as_lost():
    cards = (*make_hardware().pci, PciGPU(make_pci_address(2), 0x0300, driver="nouveau"))
    result = make_health_result(
        make_hardware(
            [make_nvml_gpu(0, recovery_action=2), make_nvml_gpu(1, compute_mode=2)], pci=cards
        )
    )

    assert get_blocker_reasons(result) == [
        Reason.RebootRequired,
        Reason.ComputeProhibited,
        Reason.OtherDriver,
    ]
    assert [device.healthy for device in result.devices] == [False, None, None]
    passed_through = make_hardware([make_nvml_gpu(0)], reserved_addresses=(make_pci_address(1),))
    assert get_blocker_reasons(make_health_result(passed_through, inventory=result.inventory)) == [
        None
    ]


def test_gpu_missing_after_reboot_is_lost_until_restored_or_moved():
    before = make_health_result(
        make_hardware([make_nvml_gpu(0), make_nvml_gpu(1), make_nvml_gpu(2, recovery_action=2)])
    )
    after = make_hardware([make_nvml_gpu(0)])
    inventory = health_evaluation.get_missing_gpus(before.inventory, before.histories, after)
    moved = make_hardware([make_nvml_gpu(0, uuid="GPU-2")])

    assert get_blocker_reasons(make_health_result(after, inventory=inventory)) == [
        None,
        Reason.GPULost,
    ]
    assert get_blocker_reasons(
        make_health_result(
            after, inventory=inventory, overrides=AdminOverrides(restore={"GPU-2": "1"})
        )
    ) == [None]
    assert get_blocker_reasons(make_health_result(moved, inventory=inventory)) == [None]


def test_architecture_table_explains_but_never_causes_failure():
    blackwell = {
        "pci": (PciGPU(make_pci_address(0), 0x0300, device_id=0x2B85),),
        "open_modules": False,
    }

    (refused,) = make_health_result(make_hardware([], **blackwell)).devices
    assert refused.blocker.reason is Reason.DriverUnsuitable
    assert "open" in refused.blocker.message
    assert get_blocker_reasons(
        make_health_result(make_hardware([make_nvml_gpu(0)], **blackwell))
    ) == [None]


@pytest.mark.parametrize("outcome", sorted(set(NvmlOutcome) - {NvmlOutcome.ANSWERED}))
@pytest.mark.parametrize("function", sorted(OPTIONAL_FUNCTIONS))
def test_only_unsupported_optional_function_is_not_a_degradation(function, outcome):
    normal = outcome in (NvmlOutcome.NOT_SUPPORTED, NvmlOutcome.MISSING_SYMBOL)
    actual = list_degradations(
        make_hardware([make_nvml_gpu(0) | {function: NvmlCallResult(outcome)}])
    )

    assert get_reasons(actual) == ([] if normal else [Reason.NVMLPartial])


@pytest.mark.parametrize(("log", "source"), [(True, "KernelLog"), (False, "None")])
def test_xid_source_is_reported_without_nvml_events(log, source):
    snapshot = make_hardware([make_nvml_gpu(0, register=UNSUPPORTED_CALL)])
    (device,) = make_health_result(snapshot).devices
    (diagnostic,) = degradation.list_degradations(snapshot, [device], kernel_log=log)

    assert degradation.get_xid_source(device, snapshot, kernel_log=log) == source
    assert NvmlFunction.REGISTER in diagnostic.message
    assert ("Xids are not detected" in diagnostic.message) is not log


@pytest.mark.parametrize(
    ("integrated", "memory", "reason"),
    [
        (True, (122548, "System"), Reason.UnifiedMemory),
        (False, (15000, "CUDA"), Reason.NVMLPartial),
    ],
)
def test_unified_memory_is_detected_by_cuda_not_by_name(integrated, memory, reason):
    cuda = Inventory((GPUInfo(make_pci_address(0), memory_mib=15000, integrated=integrated),))
    snapshot = make_hardware([make_nvml_gpu(0, name="NVIDIA GB10", memory=UNSUPPORTED_CALL)])
    snapshot = replace(snapshot, fallback_inventories={DiscoverySource.CUDA: cuda})

    assert make_health_result(snapshot).devices[0].get_memory(snapshot) == memory
    assert get_reasons(list_degradations(snapshot)) == [reason]


@pytest.mark.parametrize("response", ["Withdraw", "Report", "Ignore"])
@pytest.mark.parametrize(
    ("field", "before", "after", "reason"),
    [
        ("ecc", {"ecc": 2}, {"ecc": 3}, Reason.ECCError),
        ("rowRemapping", {}, {"remapped_rows": {"failed": 1}}, Reason.RowRemapFailed),
        ("nvlink", {"nvlinks": [1, 1, 0]}, {"nvlinks": [1, 0, 0]}, Reason.NVLinkDown),
        ("driverVerdict", {"recovery_action": 0}, {"recovery_action": 4}, Reason.ResetRequired),
    ],
)
def test_nvml_reading_triggers_configured_response(field, before, after, reason, response):
    spec = GPUNodeSpec.model_validate({"health": {field: response}})
    first = make_health_result(make_hardware([make_nvml_gpu(0, **before)]), spec=spec)
    snapshot, previous = (
        make_hardware([make_nvml_gpu(0, **after)]),
        {"histories": first.histories, "spec": spec},
    )

    assert get_blocker_reasons(first) == [None]
    assert get_blocker_reasons(make_health_result(snapshot, **previous)) == [
        reason if response == "Withdraw" else None
    ]
    assert get_reasons(list_degradations(snapshot, **previous)) == (
        [] if response == "Ignore" else [reason]
    )


def test_override_for_unknown_gpu_is_reported():
    overrides = AdminOverrides(withdraw={"GPU-1": "fan noise", "GPU-typo": ""})
    result = make_health_result(make_hardware(), overrides=overrides)
    (unknown,) = health_evaluation.find_unknown_overrides(overrides, result.devices)

    assert get_blocker_reasons(result) == [None, Reason.WithdrawnByAdmin]
    assert "fan noise" in result.devices[1].blocker.message
    assert (unknown.reason, unknown.message[:9]) == (Reason.UnknownGPU, "GPU-typo:")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (None, True),
        ("580", True),
        ("580.95", True),
        ("580.95.05", True),
        ("580.9", False),
        ("570", False),
    ],
)
def test_driver_version_is_matched_by_whole_components(version, expected):
    assert (
        core_devices.check_driver_version(make_hardware(), Driver(version=version)) is None
    ) is expected


@given(st.text() | st.text("-_. aZ9()/", min_size=60))
def test_any_text_becomes_a_valid_label_value(text):
    value = node_features_labels.format_label_value(text)

    assert re.fullmatch(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?", value)
    assert node_features_labels.format_label_value(value) == value


def test_mixed_node_is_labelled_with_most_common_model():
    big = {"name": "NVIDIA L40S (rev. 2)", "memory": 46068, "capability": [8, 9]}
    state = make_node_state(
        gpus=[make_nvml_gpu(0), make_nvml_gpu(1, **big), make_nvml_gpu(2, **big)]
    )
    labels = build_node_labels(state, Phase.READY)

    assert [
        labels[f"nvidia.com/gpu.{key}"] for key in ("product", "count", "memory", "family")
    ] == [*("NVIDIA-L40S-rev.-2", "2", "46068", "ada-lovelace")]
