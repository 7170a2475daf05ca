import pytest

from stoker_lab.cluster import Lab
from tests.e2e.api_upgrade.scenario import GPU_HOSTS, MANIFEST, NODES, UpgradeScenario
from tests.support import v1alpha1_release
from tests.support.cluster import KUBERNETES
from tests.support.lab import FAST_RESTART_OPTIONS


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """A lab with the v1alpha1 release. Each module gets its own: an upgrade is irreversible."""
    old_checkout = v1alpha1_release.check_out_release(tmp_path_factory.mktemp("previous"))
    directory = tmp_path_factory.mktemp("upgrade")
    with Lab.up(NODES, directory, KUBERNETES, node_status_seconds=2, **FAST_RESTART_OPTIONS) as lab:
        scenario = UpgradeScenario(lab, old_checkout)
        lab.import_image(scenario.old_image)
        lab.import_image(scenario.new_image, ["cpu"])
        lab.kubectl("label", "nodes", *GPU_HOSTS, "gpus=yes")
        scenario.install_release(scenario.old_image, "--wait")
        scenario.apply(MANIFEST)
        scenario.wait_for_rollout(scenario.old_image, "v1alpha1")
        scenario.jobs = [scenario.start_job(node) for node in GPU_HOSTS]
        yield scenario
