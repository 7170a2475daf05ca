"""The harness can fail: each of these bugs is planted in a copy of the source, and caught."""

import shutil
from pathlib import Path

import pytest

import stoker
from tests.e2e.chaos import mixed_fleet, scenarios
from tests.e2e.chaos.harness import InvariantViolationError
from tests.e2e.chaos.proxy import FREQUENT_FAULTS

pytestmark = pytest.mark.long

# Each edit is a path, a text that occurs once in that file, and its replacement.
BUGS = {
    "the rollout ignores nodes that are already disrupted": (
        "fleet/rollout/decision.py",
        "for name in pool.disrupted_nodes:",
        "for name in ():",
        "the budget is exceeded",
    ),
    "the device plugin always allocates the first GPU": (
        "components/device_plugin/agent/component.py",
        "allocation = self._allocate_gpus(uuids)",
        "allocation = self._allocate_gpus([min(self._sharing)])",
        "a device is allocated twice",
    ),
    "the agent reports Ready while it releases its driver": (
        "node/status.py",
        "    if phase in SCHEDULABLE_PHASES:\n        ready",
        "    if phase in (*SCHEDULABLE_PHASES, Phase.RELEASING):\n        ready",
        "Ready is untrue",
    ),
}
NO_STATE_RECOVERY = [
    (
        "agent/state_recovery.py",
        "return self._is_checkpoint_lost or self._is_device_state_lost",
        "return False",
    )
]
SELECTION_ON_MODIFIED_LABELS = [
    (
        "core/effective_policy.py",
        "return UnmodifiedLabels(labels, sets_features=self.spec.node_features.enabled)",
        "return labels",
    )
]
# Each of the three checks would reject the driver by itself.
VALIDATION_WITHOUT_INSTANCES = [
    ("components/health/agent/cuda_checker.py", "    if targets:\n", "    if True:\n"),
    ("fleet/rollout/node.py", "bool(gpu.healthy) and not is_empty", "bool(gpu.healthy)"),
    ("fleet/rollout/verification.py", "if spec.step != InstallerStep.VERIFY:", "if True:"),
]


def plant_bug(harness, output_directory, *edits):
    """Install a copy of the source with `edits` applied."""
    package = shutil.copytree(Path(stoker.__file__).parent, output_directory / "stoker")
    for path, original, replacement in edits:
        source = (package / path).read_text()
        assert source.count(original) == 1, (path, original)
        (package / path).write_text(source.replace(original, replacement))
    harness.install_package(package)


@pytest.mark.parametrize("bug", BUGS)
def test_planted_bug_is_caught(harness, tmp_path, bug):
    *edit, expected_violation = BUGS[bug]
    plant_bug(harness, tmp_path, edit)

    def install_and_upgrade():
        scenarios.install_policy(harness)
        scenarios.upgrade_driver(harness)

    with (
        harness.inject_api_faults(FREQUENT_FAULTS),
        pytest.raises(InvariantViolationError, match=expected_violation),
    ):
        install_and_upgrade()


def test_missing_state_recovery_is_caught(harness, tmp_path):
    plant_bug(harness, tmp_path, *NO_STATE_RECOVERY)

    with pytest.raises(InvariantViolationError, match="invariant 4: a device is advertised twice"):
        scenarios.lose_state_files(harness)


def test_pool_selection_on_modified_labels_is_caught(mixed_harness, tmp_path):
    plant_bug(mixed_harness, tmp_path, *SELECTION_ON_MODIFIED_LABELS)
    mixed_harness.apply_settings()

    with pytest.raises(InvariantViolationError, match="invariant 5: a pool is unstable: home"):
        mixed_harness.wait_until(lambda: False)


def test_validation_without_mig_instances_is_caught(mixed_harness, tmp_path):
    plant_bug(mixed_harness, tmp_path, *VALIDATION_WITHOUT_INSTANCES)
    mixed_harness.apply_settings()
    mixed_harness.wait_for_convergence()

    with pytest.raises(
        InvariantViolationError, match="invariant 3: a failed change is not stopped"
    ):
        mixed_fleet.run_step(mixed_harness, 1, mixed_fleet.roll_out_bad_driver_to_both_pools)
