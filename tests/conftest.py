"""Markers, worker groups and skip rules for the whole suite."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests under one prefix share a lab or a server, so they run on one worker. Longest first.
WORKER_GROUPS = (
    "e2e/drivers/test_preconditions",
    "e2e/basic/",
    "e2e/drivers/",
    "e2e/api_upgrade/",
    "e2e/chaos/",
    "e2e/partitioning/",
    "e2e/mixed_vendors/",
    "e2e/adoption/",
    "e2e/docs/",
    "lab/hardware/",
    "integration/controller/releases/",
    "integration/controller/",
    "lab/images/",
    "lab/cluster/",
)
MARKERS_BY_PREFIX = {
    "e2e/adoption/": "lab",
    "e2e/basic/": "lab",
    "e2e/chaos/": "lab",
    "e2e/drivers/": "lab",
    "e2e/mixed_vendors/": "lab",
    "e2e/partitioning/": "lab",
    "integration/controller/": "downloads",
    "lab/sim/": "slow",
}
NO_SHARED_DATA = "recordings of real hardware are read from ../shared/data, which is absent"


@pytest.fixture(scope="session")
def shared_data():
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return path


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        for prefix, marker in MARKERS_BY_PREFIX.items():
            if _get_test_path(item).startswith(prefix):
                item.add_marker(marker)
    if os.environ.get("STOKER_CHAOS") != "all":
        long_items = [item for item in items if item.get_closest_marker("long")]
        config.hook.pytest_deselected(items=long_items)
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    if hasattr(config, "workerinput"):
        _assign_worker_groups(items)


def _get_test_path(item):
    return item.nodeid.removeprefix("tests/").partition("::")[0]


def _get_worker_group(item):
    path = _get_test_path(item)
    return next((prefix for prefix in WORKER_GROUPS if path.startswith(prefix)), path)


def _assign_worker_groups(items):
    """Mark `items` with their xdist groups, and sort them in the order of WORKER_GROUPS."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_get_worker_group(item)))
    order = {group: index for index, group in enumerate(WORKER_GROUPS)}
    items.sort(key=lambda item: order.get(_get_worker_group(item), len(order)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and os.geteuid() != 0:
        pytest.skip("lab tests need root: run `sudo make test`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skipped test is a failure: a green run means that the lab really ran."""
    report = yield
    if os.environ.get("CI") and report.skipped and NO_SHARED_DATA not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
