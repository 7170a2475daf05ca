"""Leader election between several controller processes."""

import signal
import socket

import pytest

from stoker.kube.client import Client, NotLeaderError
from stoker.kube.kubeconfig import load_connection
from stoker.kube.leader_election import LeaderElector
from stoker.kube.lease_state import LeaseState
from stoker.kube.resources import NODES
from tests.support.cluster import make_policy
from tests.support.exposition import parse_series
from tests.support.metrics import Scrape
from tests.support.waiting import TIMEOUT_SECONDS, wait_until

SHORT_LEASE = {"STOKER_LEASE_SECONDS": "6"}
LONG_LEASE = {"STOKER_LEASE_SECONDS": "600"}


def get_leader_gauge(controller):
    return parse_series(controller.fetch("/metrics")).get("stoker_leader")


def test_standby_is_ready_and_takes_over_when_leader_releases_lease(cluster, replica):
    first = replica("first", LONG_LEASE)
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    second = replica("second", SHORT_LEASE)
    wait_until(lambda: second.fetch("/readyz") is not None)

    assert (get_leader_gauge(first), get_leader_gauge(second), cluster.get_leader_name()) == (
        1,
        0,
        "first",
    )
    idle = Scrape(second.fetch("/metrics"))
    assert idle.get_label_values("stoker_api_requests_total", "verb") == {"GET", "WATCH"}
    assert not idle.list_series("stoker_nodes")

    first.process.send_signal(signal.SIGTERM)

    assert first.process.wait() == 0
    cluster.kubectl("label", "node", "gpu", "nvidia.com/gpu.count-")
    wait_until(lambda: "nvidia.com/gpu.count" in cluster.get_labels("gpu"))
    spec = cluster.get("lease", "stoker-controller", "stoker")["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"], get_leader_gauge(second)) == (
        "second",
        1,
        1,
    )


def test_restarted_container_reacquires_own_lease_immediately(cluster, replica):
    controller = replica("only", LONG_LEASE)
    wait_until(cluster.get_leader_name)

    controller.stop()
    cluster.apply(make_policy())
    controller.start()

    wait_until(cluster.get_agent_daemon_set)


def test_leader_steps_down_when_lease_has_other_holder(cluster, replica):
    controller = replica("only", SHORT_LEASE)
    wait_until(lambda: get_leader_gauge(controller))
    other_holder = {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 600}}

    cluster.patch("lease", "stoker-controller", other_holder, namespace="stoker")

    wait_until(lambda: get_leader_gauge(controller) == 0)
    assert "stoker_queue_depth{" not in controller.fetch("/metrics")
    controller.process.send_signal(signal.SIGTERM)
    assert (controller.process.wait(), cluster.get_leader_name()) == (0, "other")


@pytest.fixture
def add_broken_webhook(cluster):
    """Return a function that adds a webhook that refuses connections or never responds."""

    def add_webhook(group, resource, *, hangs=False):
        if hangs:
            server.listen()
            server.settimeout(TIMEOUT_SECONDS)
        rule = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}
        hook = {
            "name": "dead.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.getsockname()[1]}"},
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "stoker"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        cluster.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "dead"},
                "webhooks": [hook],
            }
        )
        return server

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield add_webhook
        cluster.kubectl("delete", "validatingwebhookconfiguration", "--all")


def test_leader_keeps_lease_on_exit_while_write_is_in_flight(cluster, replica, add_broken_webhook):
    server = add_broken_webhook("apps", "daemonsets", hangs=True)
    controller = replica("only", LONG_LEASE)
    cluster.apply(make_policy())

    with server.accept()[0]:
        controller.process.send_signal(signal.SIGTERM)

        assert (controller.process.wait(), cluster.get_leader_name()) == (0, "only")


def test_leader_writes_nothing_while_renewal_fails(cluster, replica, add_broken_webhook):
    def count_rejections():
        return (
            Scrape(controller.fetch("/metrics")).get_value("stoker_api_requests_total", code="500")
            or 0
        )

    controller = replica("only", SHORT_LEASE)
    wait_until(lambda: get_leader_gauge(controller))

    add_broken_webhook("coordination.k8s.io", "leases")
    wait_until(lambda: get_leader_gauge(controller) == 0)
    cluster.apply(make_policy())
    before = count_rejections()

    wait_until(lambda: count_rejections() > before + 2)
    assert (cluster.get_agent_daemon_set(), controller.fetch("/healthz")) == (None, "")
    assert controller.log.read_text().count("dead.example.com") == 1
    cluster.kubectl("delete", "validatingwebhookconfiguration", "dead")
    wait_until(cluster.get_agent_daemon_set)


async def test_non_leader_reads_but_sends_no_write(cluster):
    cluster.add_node("gpu")
    connection = load_connection(str(cluster.client.kubeconfig))

    elector = LeaderElector(None, "stoker", "stoker-controller", LeaseState("standby", 15))

    async with Client(connection, fence=elector.fence_write) as client:
        node = await client.get(NODES, "gpu")
        for write in (
            client.annotate(NODES, "gpu", {"late": "yes"}),
            client.create(NODES, {"metadata": {"name": "late"}}),
            client.delete(NODES, "gpu", node["metadata"]["uid"]),
        ):
            with pytest.raises(NotLeaderError):
                await write

    assert [item["metadata"] for item in cluster.list_objects("node")] == [node["metadata"]]
