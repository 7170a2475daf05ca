"""The effect of the ServiceMonitor's relabelings on an agent's series, in a real Prometheus."""

import json
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server
from pydantic.alias_generators import to_snake

from stoker.api.parse import parse_spec
from stoker.components.monitoring import manifests as monitoring_manifests
from stoker.core.effective_policy import EffectivePolicy
from stoker_lab.programs import program
from tests.support.cluster import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.downloads

POD = {"namespace": "ml", "pod": "train", "container": "main"}
DISCOVERED = {
    "__meta_kubernetes_pod_node_name": "a",
    "__meta_kubernetes_pod_label_app_kubernetes_io_component": "agent",
    # prometheus-operator sets these before a ServiceMonitor's own relabelings run.
    "namespace": "stoker",
    "pod": "stoker-agent-x",
    "container": "agent",
    "service": "stoker-agent",
    "endpoint": "metrics",
}


@pytest.fixture
def agent():
    registry = CollectorRegistry()
    gauge = Gauge("util", "", ["gpu", *POD], registry=registry)
    gauge.labels(gpu="0", **POD)
    gauge.labels(gpu="1", **dict.fromkeys(POD, ""))
    server, _ = start_http_server(0, "127.0.0.1", registry)
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def build_scrape_job(name, target, settings):
    policy = EffectivePolicy(parse_spec({"prometheus": {"serviceMonitor": settings}}))
    (monitor,) = (
        item
        for item in monitoring_manifests.build_prometheus_objects(policy, "stoker")
        if item["kind"] == "ServiceMonitor"
    )
    (endpoint,) = monitor["spec"]["endpoints"]

    def convert_relabelings(field):
        return [{to_snake(key): value for key, value in step.items()} for step in endpoint[field]]

    return {
        "job_name": name,
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target], "labels": DISCOVERED}],
        "relabel_configs": convert_relabelings("relabelings"),
        "metric_relabel_configs": convert_relabelings("metricRelabelings"),
    }


def test_pod_label_names_workload_and_exported_labels_copy_it(agent, tmp_path):
    legacy_settings = {
        "exportedLabels": True,
        "relabelings": [{"targetLabel": "cluster", "replacement": "west"}],
        "metricRelabelings": [{"action": "labeldrop", "regex": "exported_container"}],
    }
    config = tmp_path / "config.yaml"
    jobs = [build_scrape_job("default", agent, {}), build_scrape_job("old", agent, legacy_settings)]
    config.write_text(yaml.safe_dump({"scrape_configs": jobs}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def query_series():
        url = f"http://{address}/api/v1/query?query=util"
        with suppress(OSError), urllib.request.urlopen(url) as response:
            series = [result["metric"] for result in json.load(response)["data"]["result"]]
            return len(series) == 4 and sorted(
                series, key=lambda labels: (labels["job"], labels["gpu"])
            )

    command = [program("prometheus"), f"--config.file={config}", f"--web.listen-address={address}"]
    with subprocess.Popen([*command, f"--storage.tsdb.path={tmp_path}/data"]) as server:
        try:
            series = wait_until(query_series)
        finally:
            server.kill()

    default = {"__name__": "util", "instance": "a", "job": "default"}
    changed = default | {"job": "old", "cluster": "west"}
    assert series == [
        default | {"gpu": "0"} | POD,
        default | {"gpu": "1"},
        changed | {"gpu": "0", "exported_namespace": "ml", "exported_pod": "train"} | POD,
        changed | {"gpu": "1"},
    ]


def test_promtool_accepts_plain_scrape_config():
    command = [program("promtool"), "check", "config", ROOT / "config/monitoring/scrape.yaml"]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
