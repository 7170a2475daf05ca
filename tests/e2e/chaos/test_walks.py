"""After any sequence of edits, the state equals that of a fresh installation of the last spec."""

import random

import pytest

from tests.e2e.chaos.harness import GPU_NODES
from tests.e2e.chaos.proxy import FREQUENT_FAULTS
from tests.e2e.chaos.scenarios import MIG_POOL
from tests.support.cluster import MINOR

pytestmark = [pytest.mark.long, pytest.mark.seeded, pytest.mark.xdist_group("seeded")]
EDIT_COUNT = 8
CHOICES = {
    "driver": [{"version": version} for version in ("580.95.05", "580.105.08")],
    "sharing": [{}, {"replicas": 3}, {"replicas": 2, "strategy": "MPS"}],
    "dra": [{}, {"enabled": MINOR >= 34}],
    "toolkit": [{}, {"enabled": False}],
    "fallback": [{}, {"mode": "Taint"}],
    "nodeFeatures": [{}, {"enabled": False}],
    "monitoring": [{}, {"enabled": False}, {"intervalSeconds": 2}],
    "startupTaint": [{}, {"enabled": True}],
    "computeDomains": [{}, {"enabled": MINOR >= 34}],
    "pools": [
        [MIG_POOL | {"mig": {"strategy": strategy, "layout": layout}}]
        for strategy, layout in (
            ("single", "all-disabled"),
            ("single", "all-3g.40gb"),
            ("mixed", "all-balanced"),
        )
    ],
}
SECTIONS_WITHOUT_DRAIN = CHOICES.keys() - {"driver", "sharing", "dra", "pools"}
INITIAL_SPEC = {section: choices[0] for section, choices in CHOICES.items()}


def generate_specs(generator, sections):
    spec = INITIAL_SPEC
    for _ in range(EDIT_COUNT):
        for section in generator.sample(sorted(sections), 3):
            spec = spec | {section: generator.choice(CHOICES[section])}
        # DRA requires CDI, so a node that has CDI keeps it, while a fresh node would have none.
        yield spec | ({"toolkit": {}} if spec["dra"] else {})


def run_walk(harness, generator, sections):
    """Apply random edits to `sections` under API faults, and return the last spec."""
    with harness.inject_api_faults(FREQUENT_FAULTS):
        for spec in generate_specs(generator, sections):
            print(spec)
            harness.apply_spec(spec)
            if generator.random() < 0.3:
                harness.wait_for_convergence()
            else:  # The next edit comes while this one is under way.
                before, more = harness.proxy.write_count, generator.randrange(12)
                harness.wait_until(
                    lambda enough=before + more: (
                        harness.proxy.write_count >= enough or has_converged(harness)
                    )
                )
    harness.wait_for_convergence()
    return spec


def test_random_walk_ends_in_the_state_of_a_fresh_install(harness, seed):
    harness.proxy.set_seed(seed)
    spec = run_walk(harness, random.Random(f"{seed} 0"), CHOICES)
    walked = harness.wait_for_idle_state()

    harness.remove_policy()
    harness.apply_spec_and_wait(spec)

    assert harness.wait_for_idle_state() == walked
    harness.apply_spec_and_wait(spec | {"pools": CHOICES["pools"][0]})
    harness.remove_policy()


def test_random_walk_without_drains_keeps_gpu_pods_running(harness, seed):
    def list_running_uids():
        return {
            item["metadata"]["uid"]
            for item in harness.list_objects("pod", fields="status.phase=Running")
        }

    harness.proxy.set_seed(seed)
    harness.apply_spec_and_wait(INITIAL_SPEC)
    harness.start_deployments()
    harness.wait_until(
        lambda: (
            len(list_running_uids()) == sum(len(harness.lab.host(item).gpus) for item in GPU_NODES)
        )
    )
    before = list_running_uids()

    run_walk(harness, random.Random(seed), SECTIONS_WITHOUT_DRAIN)
    harness.wait_for_idle_state()

    assert list_running_uids() == before
    harness.remove_policy()


def has_converged(harness):
    try:
        return harness.has_converged()
    except AssertionError:
        return False
