"""The Services, the ServiceMonitor and the PrometheusRule."""

import json
import socket

import pytest

from tests.integration.controller.fake_nodes import PROMETHEUS_CRDS
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")

SERVICES = {"service/stoker-agent", "service/stoker-controller"}
ALL_OBJECTS = SERVICES | {"servicemonitor/stoker", "prometheusrule/stoker"}
RELEASE = {"release": "prometheus"}


def list_monitoring_objects(cluster):
    return {
        f"{kind}/{item['metadata']['name']}"
        for kind in ("service", "servicemonitor", "prometheusrule")
        for item in cluster.list_objects(kind, "stoker")
    }


def install_crds(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "List", "items": PROMETHEUS_CRDS})


def test_objects_are_created_with_their_crds_and_deleted_when_disabled(cluster):
    def apply_and_expect(prometheus, expected, **spec):
        cluster.apply(make_policy({"prometheus": prometheus, **spec}))
        wait_until(lambda: list_monitoring_objects(cluster) == expected)

    apply_and_expect({}, SERVICES)
    agents = cluster.get("service", "stoker-agent", "stoker")
    assert (agents["spec"]["clusterIP"], agents["spec"]["publishNotReadyAddresses"]) == (
        "None",
        True,
    )

    install_crds(cluster)

    wait_until(lambda: list_monitoring_objects(cluster) == ALL_OBJECTS)
    selector_labels = cluster.get("servicemonitor", "stoker", "stoker")["spec"]["selector"][
        "matchLabels"
    ]
    for kind, name in (("daemonset", "stoker-agent"), ("deployment", "stoker-controller")):
        service = cluster.get("service", name, "stoker")
        pod = cluster.get(kind, name, "stoker")["spec"]["template"]
        ports = {item["name"] for item in pod["spec"]["containers"][0]["ports"]}
        assert selector_labels.items() <= service["metadata"]["labels"].items()
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert service["spec"]["ports"][0]["targetPort"] in ports

    apply_and_expect(
        {"serviceMonitor": {"enabled": False}}, ALL_OBJECTS - {"servicemonitor/stoker"}
    )
    apply_and_expect(
        {"prometheusRule": {"enabled": False}}, ALL_OBJECTS - {"prometheusrule/stoker"}
    )
    apply_and_expect({}, set(), monitoring={"enabled": False})
    pool = {"name": "a", "nodeSelector": {"a": "b"}, "monitoring": {"enabled": True}}
    apply_and_expect({}, ALL_OBJECTS, monitoring={"enabled": False}, pools=[pool])

    cluster.kubectl("delete", "gpupolicy", "default", "--timeout=150s")
    assert list_monitoring_objects(cluster) == set()


def test_settings_change_only_monitoring_objects_and_edits_are_reverted(cluster, controller):
    rule = {
        "labels": RELEASE,
        "alertLabels": {"team": "gpu"},
        "disabledAlerts": ["StokerNodeUnusable"],
        "runbookUrl": "https://wiki.example.com/alerts",
    }
    monitor = {"labels": RELEASE, "interval": "1m"}
    install_crds(cluster)
    cluster.add_node("gpu")
    cluster.apply(make_policy({"prometheus": {"serviceMonitor": monitor, "prometheusRule": rule}}))
    cluster.make_node_ready("gpu")
    wait_until(lambda: list_monitoring_objects(cluster) == ALL_OBJECTS)

    def get_state(kind, name="stoker"):
        item = cluster.get(kind, name, "stoker")
        return item["metadata"]["labels"], item["spec"]

    labels, spec = get_state("prometheusrule")
    first = spec["groups"][0]["rules"][0]
    assert RELEASE.items() <= labels.items()
    assert first["labels"] == {"team": "gpu", "severity": "critical"}
    assert first["annotations"]["runbook_url"] == f"{rule['runbookUrl']}#stokerrebootrequired"
    assert get_state("servicemonitor")[1]["endpoints"][0]["interval"] == "1m"
    assert set(cluster.get("gpunode", "gpu")["spec"]["monitoring"]) == {"memoryGuard"}

    edits = [
        ("servicemonitor", "stoker", {"spec": {"sampleLimit": 1}}),
        ("servicemonitor", "stoker", {"metadata": {"labels": {"release": None}}}),
        ("prometheusrule", "stoker", {"spec": {"groups": []}}),
        ("service", "stoker-agent", {"spec": {"selector": {"a": "b"}}}),
    ]
    for kind, name, edit in edits:
        original = get_state(kind, name)
        cluster.kubectl("patch", kind, name, "-nstoker", "--type=merge", "-p", json.dumps(edit))
        wait_until(lambda kind=kind, name=name, was=original: get_state(kind, name) == was)
    wait_until(lambda: len(cluster.list_events("default", "EditReverted")) == len(edits))

    def list_monitoring_writes():
        return [
            entry for entry in cluster.list_writes() if "/services/" in entry or "coreos" in entry
        ]

    controller.stop()
    before = list_monitoring_writes()
    cluster.kubectl("delete", "service", "stoker-controller", "-nstoker")
    controller.start()
    wait_until(lambda: len(list_monitoring_writes()) > len(before))
    cluster.apply(make_policy(name="sentinel"))
    cluster.wait_for_condition("gpupolicy", "sentinel", "Stalled")
    assert list_monitoring_writes()[len(before) :] == [
        "patch /api/v1/namespaces/stoker/services/stoker-controller"
    ]


@pytest.fixture
def broken_webhook(cluster):
    """A webhook for PrometheusRules that refuses connections, or hangs after `listen`."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["prometheusrules"]}
        hook = {
            "name": "rules.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.getsockname()[1]}"},
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = "ValidatingWebhookConfiguration"
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
        cluster.apply(head | {"metadata": {"name": "rules"}, "webhooks": [hook]})
        install_crds(cluster)
        probe = {"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule"}
        probe["metadata"] = {"name": "probe"}
        wait_until(
            lambda: hook["name"] in cluster.apply(probe, "--dry-run=server", check=False).stderr
        )
        yield server
        cluster.kubectl("delete", kind, "rules", "--ignore-not-found")


def test_unavailable_webhook_is_reported_and_blocks_nothing_else(cluster, broken_webhook):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")

    stored_policy = cluster.wait_for_condition(
        "gpupolicy", "default", "MonitoringReady", "False", "MonitorRejected"
    )
    cluster.wait_for_condition("gpupolicy", "default", "Stalled", "False")
    assert "rules.example.com" in json.dumps(stored_policy["status"])
    wait_until(lambda: cluster.list_events("default", "MonitorRejected"))
    wait_until(lambda: list_monitoring_objects(cluster) == ALL_OBJECTS - {"prometheusrule/stoker"})

    broken_webhook.listen()
    changed = {"prometheusRule": {"labels": RELEASE}, "serviceMonitor": {"enabled": False}}
    cluster.apply(make_policy({"prometheus": changed, "rollout": {"maxUnavailable": 7}}))
    with broken_webhook.accept()[0]:
        wait_until(lambda: list_monitoring_objects(cluster) == SERVICES)
        cluster.wait_for_condition("gpupolicy", "default", "Ready")
        assert (
            cluster.get_agent_daemon_set()["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"]
            == 7
        )
        cluster.kubectl("delete", "validatingwebhookconfiguration", "rules")
    broken_webhook.close()

    wait_until(lambda: "prometheusrule/stoker" in list_monitoring_objects(cluster))
    wait_until(lambda: "MonitorRejected" not in json.dumps(cluster.get("gpupolicy", "default")))
