"""Requests are rejected, responses lost, and watch events dropped, delayed and replayed."""

import pytest

from tests.e2e.chaos import scenarios
from tests.e2e.chaos.proxy import FREQUENT_FAULTS

pytestmark = [pytest.mark.long, pytest.mark.seeded, pytest.mark.xdist_group("seeded")]


def test_install_upgrade_layout_and_removal_converge_under_api_faults(harness, seed):
    harness.proxy.set_seed(seed)
    with harness.inject_api_faults(FREQUENT_FAULTS):
        for step in ("install_policy", "upgrade_driver", "change_mig", "undo_mig", "remove_policy"):
            getattr(scenarios, step)(harness)

    assert all(harness.proxy.fault_counts[fault] for fault in vars(FREQUENT_FAULTS)), (
        harness.proxy.fault_counts
    )
