"""The controller when a newer release has written the CRDs."""

import pytest

from stoker.api import crds, names
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until


@pytest.fixture
def newer_release(cluster):
    def set_revision(revision):
        annotation = f"{names.REVISION_ANNOTATION}={revision}"
        cluster.kubectl("annotate", "--overwrite", "crd/gpunodes.stoker.dev", annotation)

    yield lambda: set_revision(crds.REVISION + 1)
    set_revision(crds.REVISION)


def test_controller_exits_at_start_without_writing(cluster, newer_release, replica):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    newer_release()
    before = cluster.list_writes()

    old = replica("old", {})

    assert old.process.wait() == 1
    assert f"gpunodes.stoker.dev is at revision {crds.REVISION + 1}" in old.log.read_text()
    assert (cluster.list_writes(), cluster.get_leader_name()) == (before, None)


def test_leader_exits_and_releases_lease(cluster, newer_release, controller):
    # A leader with a write in flight lets its Lease expire instead.
    wait_until(lambda: "CRDsCurrent" in controller.log.read_text())
    assert cluster.get_leader_name() == "controller"

    newer_release()

    assert controller.process.wait() == 1
    assert cluster.get_leader_name() is None
