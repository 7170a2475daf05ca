"""Resolving an allocated claim and its opaque configs to devices."""

from dataclasses import replace

import pytest

from stoker.core.claims import PrepareError, RetryablePrepareError, resolve_claim
from stoker.core.mps import ComputeSettings, MPSLimits
from stoker.core.reasons import Diagnostic, Reason
from tests.support import gpus
from tests.support.claims import (
    make_allocated_claim,
    make_mps_parameters,
    make_opaque_config,
    make_parameters,
    make_time_slicing_parameters,
)

FIRST, SECOND, INSTANCE = "gpu-0000-00-00", "gpu-0000-01-00", "gpu-0000-02-00-mig-3g40gb-9-4"
CONFIG_PATH = "spec.devices.config[1].opaque.parameters"


@pytest.fixture
def groups():
    return [
        gpus.make_device_group(),
        gpus.make_device_group(index=1),
        gpus.make_device_group(gpus.make_geometry("h100"), 2, on_demand=True),
    ]


@pytest.fixture
def resolve_devices(groups):
    def resolve(*configs, devices=(FIRST, SECOND), **options):
        return resolve_claim(
            make_allocated_claim(*devices, configs=configs, **options), "node", groups, {}
        ).devices

    return resolve


@pytest.mark.parametrize(
    ("configs", "time_slices"),
    [
        ([], [0, 0]),
        ([make_opaque_config(make_time_slicing_parameters("Short"), source="FromClass")], [1, 1]),
        (
            [
                make_opaque_config(make_time_slicing_parameters("Long"), "r1"),
                make_opaque_config(make_time_slicing_parameters("Short"), source="FromClass"),
            ],
            [1, 3],
        ),
        (
            [
                make_opaque_config(make_time_slicing_parameters("Short")),
                make_opaque_config(make_time_slicing_parameters("Long"), "r0"),
            ],
            [3, 1],
        ),
        (
            [
                make_opaque_config(make_time_slicing_parameters("Long"), "r0"),
                make_opaque_config(make_time_slicing_parameters("Medium")),
            ],
            [2, 2],
        ),
        (
            [
                make_opaque_config(make_time_slicing_parameters("Long")),
                make_opaque_config(make_parameters(), "r0"),
            ],
            [0, 3],
        ),
        (
            [
                make_opaque_config(make_time_slicing_parameters("Long")),
                make_opaque_config(make_parameters("MigDeviceConfig")),
            ],
            [3, 3],
        ),
        ([make_opaque_config({"any": 1}, driver="gpu.intel.com")], [0, 0]),
    ],
)
def test_last_applicable_config_wins_and_claim_overrides_class(
    resolve_devices, configs, time_slices
):
    assert [device.compute_settings for device in resolve_devices(*configs)] == [
        ComputeSettings(False, value) for value in time_slices
    ]


@pytest.mark.parametrize(
    ("request_name", "number"), [("any", 3), ("any/large", 3), ("any/small", 0)]
)
def test_config_matches_request_or_selected_subrequest(resolve_devices, request_name, number):
    (device,) = resolve_devices(
        make_opaque_config(make_time_slicing_parameters("Long"), request_name),
        devices=[FIRST],
        request="any/large",
    )

    assert (device.request, device.time_slice) == ("any", number)


def test_each_config_of_each_claim_gets_own_mps_daemon(resolve_devices):
    configs, devices = (
        (
            make_opaque_config(make_mps_parameters()),
            make_opaque_config(make_mps_parameters("MigDeviceConfig")),
        ),
        (FIRST, SECOND, INSTANCE),
    )

    first, second, instance = resolve_devices(*configs, devices=devices)

    assert first.daemon == second.daemon == resolve_devices(*configs)[0].daemon
    assert (
        len({None, first.daemon, instance.daemon, resolve_devices(*configs, uid="other")[0].daemon})
        == 4
    )
    assert (first.compute_settings, instance.compute_settings) == (
        ComputeSettings(exclusive=True),
        ComputeSettings(),
    )


@pytest.mark.parametrize(
    ("device_limits", "sizes"),
    [({}, [512, 512]), ({"1": "2G"}, [512, 1907]), ({"0": "1Gi", "GPU-0": 2**31}, [2048, 512])],
)
def test_per_device_memory_limit_overrides_default(resolve_devices, device_limits, sizes):
    limits = make_mps_parameters(
        defaultActiveThreadPercentage=50,
        defaultPinnedDeviceMemoryLimit=".5Gi",
        defaultPerDevicePinnedMemoryLimit=device_limits,
    )

    assert [device.limits for device in resolve_devices(make_opaque_config(limits))] == [
        MPSLimits(50, value) for value in sizes
    ]


@pytest.mark.parametrize(
    ("invalid_config", "expected_message"),
    [
        (
            make_opaque_config(make_time_slicing_parameters("long")),
            f"{CONFIG_PATH}.sharing.timeSlicingConfig.interval: must be",
        ),
        (
            make_opaque_config(make_parameters(shareing={})),
            f"{CONFIG_PATH}.shareing: unknown field",
        ),
        (make_opaque_config([]), f"{CONFIG_PATH}: must be a section"),
        (
            make_opaque_config(make_parameters("MigDeviceConfig"), "r0"),
            f"{CONFIG_PATH}.kind: must be GpuConfig",
        ),
        (
            make_opaque_config(make_parameters(), "r1"),
            f"{CONFIG_PATH}.kind: must be MigDeviceConfig",
        ),
        (
            make_opaque_config(make_mps_parameters(defaultPerDevicePinnedMemoryLimit={"1": "1Gi"})),
            f"{CONFIG_PATH}.sharing.mpsConfig.defaultPerDevicePinnedMemoryLimit: '1' is neither",
        ),
        (
            make_opaque_config({}, source="FromClass"),
            "DeviceClass's spec.config[0].opaque.parameters.apiVersion: is missing",
        ),
    ],
)
def test_invalid_config_fails_permanently_and_names_field(
    resolve_devices, invalid_config, expected_message
):
    with pytest.raises(PrepareError) as error:
        resolve_devices(
            make_opaque_config({}, driver="gpu.intel.com"),
            invalid_config,
            devices=(FIRST, INSTANCE),
        )

    assert (error.type, expected_message in str(error.value)) == (PrepareError, True)


def test_admin_access_allows_busy_or_faulty_gpu_but_no_reconfiguration(groups, resolve_devices):
    others = {"user": resolve_claim(make_allocated_claim(FIRST), "node", groups, {})}
    faulty = [replace(groups[0], blocker=Diagnostic(Reason.XidError), is_faulty=True)]

    assert resolve_claim(
        make_allocated_claim(FIRST, adminAccess=True), "node", faulty, others
    ).needs_no_setup
    with pytest.raises(RetryablePrepareError, match="is not available"):
        resolve_claim(make_allocated_claim(FIRST), "node", faulty, {})
    with pytest.raises(PrepareError, match="adminAccess must not change"):
        resolve_devices(make_opaque_config(make_mps_parameters()), adminAccess=True)
    with pytest.raises(PrepareError, match="is created on demand"):
        resolve_devices(devices=[INSTANCE], adminAccess=True)


def test_device_of_other_node_or_missing_device_is_rejected(resolve_devices):
    with pytest.raises(PrepareError, match="has not been allocated"):
        resolve_devices(pool="another")
    with pytest.raises(RetryablePrepareError, match="no longer has gpu-gone"):
        resolve_devices(devices=["gpu-gone"])
