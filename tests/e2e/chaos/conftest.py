import os

import pytest

from tests.e2e.chaos.harness import ChaosHarness, start_harness
from tests.e2e.chaos.mixed_fleet import MixedFleetHarness

SEEDS = [int(seed) for seed in os.environ.get("STOKER_CHAOS_SEEDS", "").split()] or [1]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Reset the lab of a failed test, so that one failure does not cause the next."""
    try:
        return (yield)
    except BaseException:
        for value in item.funcargs.values():
            if isinstance(value, ChaosHarness):
                value.needs_reset = True
        raise


@pytest.fixture(scope="package")
def installed_harness(tmp_path_factory):
    with start_harness(ChaosHarness, tmp_path_factory.mktemp("chaos")) as started:
        yield started


@pytest.fixture(scope="package")
def installed_mixed_harness(tmp_path_factory):
    with start_harness(MixedFleetHarness, tmp_path_factory.mktemp("mixed")) as started:
        yield started


@pytest.fixture
def harness(installed_harness):
    installed_harness.prepare_test()
    yield installed_harness
    if not installed_harness.needs_reset:
        installed_harness.check_invariants()
        installed_harness.delete_deployments()


@pytest.fixture
def mixed_harness(installed_mixed_harness):
    installed_mixed_harness.prepare_test()
    return installed_mixed_harness


@pytest.fixture(params=SEEDS, ids="seed{}".format)
def seed(request):
    return request.param
