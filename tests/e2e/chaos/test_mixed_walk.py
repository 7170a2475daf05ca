"""Every change and every fault, paired at random, on a mixed fleet with a pod on each device."""

import time

import pytest

from tests.e2e.chaos.mixed_fleet import REPLICA_COUNTS, plan_walk, run_step

pytestmark = [pytest.mark.long, pytest.mark.seeded, pytest.mark.xdist_group("mixed")]


def test_invariants_hold_through_random_walk_on_mixed_fleet(mixed_harness, seed):
    mixed_harness.needs_reset = True  # The next seed must not depend on where this one ends.
    mixed_harness.settings.replica_count = REPLICA_COUNTS[(seed + 1) % 2]
    mixed_harness.proxy.set_seed(seed)
    mixed_harness.apply_settings()
    mixed_harness.wait_for_convergence()
    mixed_harness.start_workloads()

    for change, fault in plan_walk(seed):
        print(time.strftime("%X"), change.__name__, "with", fault.__name__, flush=True)
        run_step(mixed_harness, seed, change, fault)

    mixed_harness.check_invariants()
