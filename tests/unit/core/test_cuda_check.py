"""The CUDA check never disturbs a GPU in use, and a busy GPU does not count as failed."""

from dataclasses import replace

import pytest

from stoker.core import cuda_check
from stoker.core.cuda_check import GPUUsage
from stoker.core.gpu_state_machine import HealthHistory, Incident
from stoker.core.hardware import CudaCheck, CudaCheckResult, GPUProcess
from tests.support.factories import (
    PASSED_CHECK,
    UNSUPPORTED_CALL,
    make_hardware,
    make_health_result,
    make_nvml_gpu,
)

JOB, DESKTOP = GPUProcess(7, "python", "uid", computing=True), GPUProcess(8, "Xorg")
LIGHT = CudaCheck(CudaCheckResult.PASSED, ran_kernel=False)
BUSY, FAILED = CudaCheck(CudaCheckResult.BUSY), CudaCheck(CudaCheckResult.FAILED)


def make_device(check=None, **nvml_results):
    return make_health_result(make_hardware([make_nvml_gpu(0, **nvml_results)]), check).devices[0]


@pytest.mark.parametrize(
    ("gpu_device", "usage", "expected"),
    [
        (make_device(), GPUUsage(), True),
        (make_device(), GPUUsage([DESKTOP]), True),
        (make_device(processes=1), GPUUsage([JOB]), False),
        (make_device(processes=UNSUPPORTED_CALL), GPUUsage([JOB]), False),
        (make_device(processes=0, compute_mode=0), GPUUsage([JOB]), True),
        (make_device(processes=0, compute_mode=3), GPUUsage([JOB]), False),
        (make_device(PASSED_CHECK, processes=0, compute_mode=0), GPUUsage([JOB]), False),
        (make_device(), GPUUsage(pods=["ml/starting"]), False),
        (make_device(compute_mode=0), GPUUsage(pods=["ml/starting"]), True),
        (make_device(compute_mode=3), GPUUsage(pods=["ml/starting"]), False),
        (make_device(PASSED_CHECK), GPUUsage(), True),
        (make_device(PASSED_CHECK, compute_mode=0), GPUUsage(pods=["ml/starting"]), False),
        (make_device(PASSED_CHECK), GPUUsage(pods=None), True),
        (make_device(PASSED_CHECK, compute_mode=3), GPUUsage(pods=None), False),
    ],
)
def test_kernel_runs_only_when_it_cannot_disturb_users(gpu_device, usage, expected):
    assert cuda_check.can_run_kernel(gpu_device, usage) is expected


@pytest.mark.parametrize(
    ("result", "expected"), [(BUSY, PASSED_CHECK), (LIGHT, PASSED_CHECK), (FAILED, FAILED)]
)
def test_only_failed_check_invalidates_gpu(result, expected):
    assert (
        cuda_check.interpret_check(make_device(PASSED_CHECK), GPUUsage([JOB]), result) == expected
    )


def test_context_failure_counts_as_busy_only_if_gpu_is_in_use():
    refused = CudaCheck(CudaCheckResult.REFUSED)

    assert (
        cuda_check.interpret_check(make_device(PASSED_CHECK), GPUUsage([JOB]), refused)
        == PASSED_CHECK
    )
    assert (
        cuda_check.interpret_check(make_device(PASSED_CHECK), GPUUsage([DESKTOP]), refused)
        == FAILED
    )


def test_workload_validates_gpu_unless_incident_is_open():
    recovering = replace(make_device(), history=HealthHistory(incident=Incident("XidError")))

    assert cuda_check.interpret_check(make_device(), GPUUsage([JOB]), LIGHT) == LIGHT
    assert (
        cuda_check.interpret_check(make_device(), GPUUsage(pods=["ml/idle"]), LIGHT).result
        is CudaCheckResult.BUSY
    )
    waiting = cuda_check.interpret_check(recovering, GPUUsage([JOB, DESKTOP]), LIGHT)
    assert waiting.result is CudaCheckResult.BUSY
    assert waiting.detail.endswith("in use by python in pod uid.")
