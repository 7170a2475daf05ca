"""`helm upgrade` from the last v1alpha1 release, and a rollback to it."""

import pytest

from stoker.components import checkpoint
from tests.e2e.api_upgrade.scenario import GPU_HOSTS, MANIFEST, V1
from tests.support.api_upgrade import get_stored_versions
from tests.support.cluster import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab


def test_helm_upgrade_migrates_storage_while_old_agents_work(scenario):
    early_upgrade = ("upgrade", "stoker", ROOT / "deploy/helm/stoker", "--set=policy.create=true")
    assert "Upgrade once with" in scenario.lab.helm(*early_upgrade, "-nstoker", check=False).stderr

    scenario.install_release(scenario.new_image, "--wait")
    scenario.kubectl("wait", "--for=condition=CRDsReady", "gpupolicy/default", "--timeout=150s")

    # The GPU nodes lack the new image, so one pod stays pending and uses the whole budget.
    assert get_stored_versions(scenario) == V1
    stuck, working = (scenario.new_image.reference, False), (scenario.old_image.reference, True)
    wait_until(lambda: set(scenario.get_agent_states().values()) == {stuck, working})
    (node,) = (name for name, agent in scenario.get_agent_states().items() if agent == working)
    uuid = scenario.wait_for_gpu(node, 0, state="Serving")["uuid"]
    assert scenario.run_stoker("withdraw", uuid).returncode == 0
    scenario.wait_for_gpu(node, 0, state="Withdrawn")
    assert scenario.run_stoker("restore", uuid).returncode == 0
    scenario.wait_for_gpu(node, 0, state="Serving")
    assert scenario.get_agent_states()[node] == working

    scenario.lab.import_image(scenario.new_image, GPU_HOSTS)

    scenario.assert_upgraded()
    assert "is deprecated" in scenario.apply(MANIFEST).stderr
    assert '"format":2' in scenario.lab.exec("hgx", "cat", checkpoint.PATH).stdout


def test_older_controller_exits_after_rollback(scenario):
    def get_termination_messages():
        statuses = (
            pod["status"].get("containerStatuses", ())
            for pod in scenario.list_stoker_pods("controller")
        )
        states = (
            item[key]
            for pod_statuses in statuses
            for item in pod_statuses
            for key in ("state", "lastState")
        )
        return "".join(state.get("terminated", {}).get("message", "") for state in states)

    scenario.lab.helm("rollback", "stoker", "1", "-nstoker")

    wait_until(lambda: "has objects stored as v1" in get_termination_messages())
    assert get_stored_versions(scenario) == V1
    assert set(scenario.get_agent_states().values()) == {(scenario.new_image.reference, True)}
    assert scenario.run_pod("hgx")[0] == "Succeeded"
