"""The scheduling of CUDA checks, with a stub CUDA client."""

import asyncio

import pytest

from stoker.components.health.agent.cuda_checker import CudaChecker
from stoker.core.hardware import CudaCheck, CudaCheckResult
from stoker.process.timeouts import Timing
from tests.support.factories import PASSED_CHECK, make_hardware, make_health_result
from tests.support.waiting import async_wait_until


@pytest.mark.parametrize(
    "other_result", [PASSED_CHECK, CudaCheck(CudaCheckResult.FAILED)], ids=["rechecked", "failing"]
)
async def test_repeated_checks_of_one_gpu_do_not_starve_another(host, other_result):
    checked = []

    class CudaStub:
        async def check_devices(self, uuids, **_):
            (uuid,) = uuids
            checked.append(uuid)
            if uuid == "GPU-0":
                return PASSED_CHECK
            if other_result.passed:
                asyncio.get_running_loop().call_later(0.03, checker.request_recheck, [uuid])
            return other_result

    timing = Timing(initial_backoff=0.01, max_backoff=0.01)
    checker = CudaChecker(host, CudaStub(), asyncio.Lock(), timing, {}, lambda: None)
    checker.set_target(make_health_result(make_hardware()).devices, interval=0.2)
    task = asyncio.create_task(checker.run())

    assert await async_wait_until(lambda: checked.count("GPU-0") >= 3)
    task.cancel()


@pytest.mark.parametrize(
    ("listing_delay", "expected_count"), [(3600, 1), (0, 2)], ids=["recent", "old"]
)
async def test_unlisted_allocated_gpu_is_rechecked_unless_allocation_is_recent(
    host, listing_delay, expected_count
):
    checked, listings = [], asyncio.Queue()

    class CudaAndKubeletStub:
        async def check_devices(self, uuids, **_):
            checked.extend(uuids)
            return PASSED_CHECK

        async def wait_for_next_listing(self, timeout_seconds):
            return await listings.get()

        async def list_pods_by_gpu(self):
            return {}

    stub = CudaAndKubeletStub()
    checker = CudaChecker(
        host, stub, asyncio.Lock(), Timing(initial_backoff=listing_delay), {}, lambda: None, stub
    )
    checker.set_target(make_health_result(make_hardware()).devices)
    task = asyncio.create_task(checker.run())
    await async_wait_until(lambda: "GPU-0" in checked and "GPU-1" in checked)

    checker.record_allocation(["GPU-0"])
    for _ in range(3):
        listings.put_nowait({})
    await async_wait_until(listings.empty)
    checker.request_recheck(["GPU-1"])  # Any recheck of GPU-0 runs before this one.
    await async_wait_until(lambda: checked.count("GPU-1") == 2)

    assert checked.count("GPU-0") == expected_count
    task.cancel()
