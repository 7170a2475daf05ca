"""The controller is killed before and after each of its writes."""

import pytest

from tests.e2e.chaos import scenarios

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "step", ["install_policy", "upgrade_driver", "change_mig", "remove_policy"]
)
def test_converges_when_controller_crashes_at_every_write(harness, step):
    if step == "install_policy":
        harness.remove_policy()
    else:
        if not harness.get("gpupolicy", "default"):  # The previous step failed, or was deselected.
            harness.apply_spec({} if step == "upgrade_driver" else scenarios.NEWER_DRIVER)
        harness.wait_for_convergence()
        harness.start_deployments()
    if step == "remove_policy":
        scenarios.undo_mig(harness)

    with harness.crash_controller_at_writes() as crashes:
        getattr(scenarios, step)(harness)

    print(f"{len(crashes)} crashes:", *crashes, sep="\n")
    assert sum("gpunodes" in crash for crash in crashes) >= 4
