"""A rollout continues after a leader change."""

from itertools import groupby

import pytest

from tests.support.waiting import wait_until

NODES = ("hgx", "quadro", "spark")


@pytest.fixture
def replicated_cluster(cluster):
    cluster.scale_controller(2)
    yield cluster
    cluster.scale_controller(1)


@pytest.mark.long
def test_rollout_keeps_its_budget_when_leaders_are_killed_and_suspended(replicated_cluster):
    cluster = replicated_cluster
    (version, _), before = cluster.list_other_versions(), cluster.get_loaded_drivers()
    # Each node's drain lasts until its job is deleted.
    jobs = {node: cluster.start_batch_job(node) for node in NODES}

    def wait_for_draining_node():
        (node,) = wait_until(
            lambda: [name for name in jobs if cluster.get_installer_spec(name)["step"] == "Drain"]
        )
        cluster.wait_for_node(node, "Drain", "Draining", "WaitingForJobs")
        return node

    def finish_job(node):
        cluster.kubectl("delete", "pod", jobs.pop(node))
        wait_until(lambda: cluster.get_installer_spec(node)["step"] != "Drain")

    with cluster.record_outages() as outages:
        cluster.set_driver_version(version)
        node, killed = wait_for_draining_node(), cluster.wait_for_leader_pod()
        cluster.send_signal(killed, "SIGSTOP")  # It must not release the Lease.
        cluster.kubectl("delete", "pod", "-nstoker", killed["metadata"]["name"], "--grace-period=1")
        finish_job(node)

        node, frozen = wait_for_draining_node(), cluster.wait_for_leader_pod()
        cluster.send_signal(frozen, "SIGSTOP")
        finish_job(node)
        cluster.send_signal(frozen, "SIGCONT")
        log = ("logs", "-nstoker", frozen["metadata"]["name"])
        wait_until(lambda: "no longer leading" in cluster.kubectl(*log).stdout)

        finish_job(wait_for_draining_node())
        cluster.wait_for_rollout()

    leaders = [pod["metadata"]["name"] for pod in (killed, frozen, cluster.wait_for_leader_pod())]
    terms = groupby(name for name in cluster.list_writer_pods() if name in leaders)
    assert [name for name, _ in terms] == leaders
    assert (set().union(*outages), max(map(len, outages))) == (set(NODES), 1)
    assert cluster.get_loaded_drivers() == before | {
        node: (version, before[node][1] + 1) for node in NODES
    }
