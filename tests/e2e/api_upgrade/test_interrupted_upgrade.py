"""`helm upgrade` from the last v1alpha1 release, with the controller killed repeatedly."""

from contextlib import suppress

import pytest

from stoker_lab.errors import LabError
from tests.e2e.api_upgrade.scenario import GPU_HOSTS, V1
from tests.support import api_upgrade
from tests.support.api_upgrade import get_stored_versions
from tests.support.cluster import MINOR
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab


@pytest.mark.long
@pytest.mark.skipif(MINOR < 30, reason="it blocks each step with an admission policy")
def test_helm_upgrade_with_the_controller_killed_at_each_step(scenario):
    def find_blocked_pod(step):
        for pod in scenario.list_stoker_pods("controller"):
            log = scenario.kubectl("logs", "-nstoker", pod["metadata"]["name"], check=False).stdout
            if f"blocked at {step}." in log:
                return scenario.get("pod", pod["metadata"]["name"], "stoker")
        return None

    def kill_blocked_controller(step):
        pod = find_blocked_pod(step)
        assert pod
        assert "running" in pod["status"].get("containerStatuses", [{}])[0].get("state", {})
        with suppress(LabError):  # The status can still be of the container that was killed last.
            scenario.kill_pod(pod)
            return True
        return False

    scenario.lab.import_image(scenario.new_image, GPU_HOSTS)
    steps = list(api_upgrade.STEPS)
    scenario.kubectl("delete", "secret", "stoker-webhook", "-nstoker", "--ignore-not-found")
    api_upgrade.block_migration(scenario, steps)
    scenario.install_release(scenario.new_image, "--set=controller.replicas=1")
    while steps:
        wait_until(lambda: kill_blocked_controller(steps[0]), interval=0.5)
        assert get_stored_versions(scenario) != V1
        steps.pop(0)
        api_upgrade.block_migration(scenario, steps)

    scenario.assert_upgraded()
