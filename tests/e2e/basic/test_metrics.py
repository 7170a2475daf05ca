"""Agent metrics with real pods and a real Prometheus."""

import json
import re
import subprocess

import pytest
import yaml

from stoker.components.monitoring.metric_definitions import AgentMetric
from stoker_lab.programs import program
from tests.support.cluster import ROOT
from tests.support.metrics import MIB, read_default_counters
from tests.support.waiting import wait_until

FAST_POLLING = {"intervalSeconds": 1}
TEMPERATURE, MEMORY_USED = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_FB_USED"
GPU_INDEXES = range(8)
H100 = {
    "temperature_c": [60 + n for n in GPU_INDEXES],
    "power_draw_w": [400.5 + n for n in GPU_INDEXES],
    "sm_clock_mhz": [1500 + n for n in GPU_INDEXES],
    "gpu_percent": [10 * n for n in GPU_INDEXES],
    "tensor_percent": [5 * n + 1 for n in GPU_INDEXES],
}
GB10 = {"temperature_c": [48], "power_draw_w": [31.25], "sm_clock_mhz": [2405], "gpu_percent": [0]}


def wait_for_scrape(cluster, node, check):
    return wait_until(lambda: check(actual := cluster.scrape_metrics(node)) and actual)


@pytest.fixture
def prometheus(cluster):
    """A Prometheus with the scrape config and the rules that Stoker ships."""
    config = ROOT / "config/monitoring"
    jobs = yaml.safe_load((config / "scrape.yaml").read_text())["scrape_configs"]
    jobs = [job | {"scrape_interval": "2s"} for job in jobs]
    with cluster.lab.prometheus(jobs, [config / "rules.yaml"], interval="2s") as server:
        yield server


@pytest.fixture
def loaded_gpus(cluster):
    """Give each GPU of hgx and spark distinct readings, and each node a pod. Return both."""
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING})
    cluster.restart_agent("hgx")  # Earlier tests' Xids are counted until then.
    readings_by_name = {}
    for node, readings in (("hgx", H100), ("spark", GB10)):
        for name, values in readings.items():
            readings_by_name.setdefault(name, {}).update(
                {(node, str(n)): value for n, value in enumerate(values)}
            )
        for index in range(len(values)):
            cluster.set_readings(
                node, index, **{name: value[index] for name, value in readings.items()}
            )
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING})
    pods = {
        "hgx": cluster.start_allocating_pod("hgx", 4700, percent=35),
        "spark": cluster.start_allocating_pod("spark", 9700, limit="16Gi"),
    }
    (uuid,) = cluster.get_pod_gpus(pods["hgx"])
    index = next(gpu.index for gpu in cluster.lab.host("hgx").gpus if gpu.uuid == uuid)
    readings_by_name["used_mib"] = dict.fromkeys(readings_by_name["gpu_percent"], 0)
    readings_by_name["used_mib"] |= {("hgx", str(index)): 5000, ("spark", "0"): 10000}
    return readings_by_name, pods


def query_values(prometheus, expression, *labels):
    return {
        tuple(item.labels[label] for label in labels): item.value
        for item in prometheus.query(expression)
    }


def scale_values(values, factor):
    return {key: value * factor for key, value in values.items()}


def iter_queries(dashboard, **variables):
    for panel in dashboard["panels"]:
        for number, target in enumerate(panel.get("targets", ())):
            expression = target["expr"]
            for name, value in variables.items():
                expression = expression.replace(f"${name}", value)
            yield (panel["title"], number), expression


def test_dcgm_exporter_dashboard_shows_simulated_readings(shared_data, loaded_gpus, prometheus):
    readings_by_name, _ = loaded_gpus
    dashboard = json.loads((shared_data / "metrics/dcgm-exporter-dashboard.json").read_text())
    temperatures, power = readings_by_name["temperature_c"], readings_by_name["power_draw_w"]
    expected = [
        temperatures,
        {(): sum(temperatures.values()) / len(temperatures)},
        power,
        {(): sum(power.values())},
        scale_values(readings_by_name["sm_clock_mhz"], 10**6),
        readings_by_name["gpu_percent"],
        readings_by_name["used_mib"],
        scale_values(
            readings_by_name["tensor_percent"], 0.01
        ),  # Of the H100s alone: GB10 has none.
    ]
    actual = iter_queries(dashboard, instance="hgx|spark", gpu=".*")

    for (_, expression), values in zip(actual, expected, strict=True):
        labels = () if () in values else ("instance", "gpu")

        def check_panel(expression=expression, labels=labels, values=values):
            assert query_values(prometheus, expression, *labels) == pytest.approx(values), (
                expression
            )
            return True

        wait_until(check_panel)
    assert {"hgx", "spark"} <= set(prometheus.label_values("instance", TEMPERATURE))
    assert prometheus.label_values("gpu", TEMPERATURE) == list(map(str, GPU_INDEXES))


def test_each_controller_replica_has_its_own_series(cluster, prometheus):
    def check_leader_series():
        names = [pod["metadata"]["name"] for pod in cluster.list_stoker_pods("controller")]
        expected = {(name,): name == cluster.get_leader_name() for name in names}
        assert query_values(prometheus, "stoker_leader", "instance") == expected
        return len(expected) == 2

    wait_until(check_leader_series)
    assert query_values(prometheus, 'count(stoker_nodes{phase="Ready"})') == {(): 1}


def test_dashboard_counts_a_shared_gpu_once(cluster, prometheus):
    dashboard = json.loads((ROOT / "config/monitoring/dashboard.json").read_text())
    for node in ("hgx", "cdi-off", "rhel"):
        cluster.set_readings(node, gpu_percent=0, power_draw_w=100)
    cluster.set_readings("spark", gpu_percent=90, power_draw_w=50)
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING, "sharing": {"replicas": 2}})
    for _ in range(2):
        cluster.start_job("spark")
    actual = dict(iter_queries(dashboard))

    wait_until(lambda: len(prometheus.query(f'{TEMPERATURE}{{hostname="spark", pod!=""}}')) == 2)

    for panel, value in {"Total power": 1450, "Mean utilisation": 6, "Allocated GPUs": 1}.items():
        expected = pytest.approx({(): value})
        wait_until(
            lambda panel=panel, expected=expected: (
                query_values(prometheus, actual[panel, 0]) == expected
            )
        )


def test_dashboard_shows_simulated_readings(cluster, loaded_gpus, prometheus):
    readings_by_name, pods = loaded_gpus
    dashboard = json.loads((ROOT / "config/monitoring/dashboard.json").read_text())
    others = {"cdi-off": 4, "rhel": 2}
    for node in others:
        cluster.set_readings(node, gpu_percent=50, power_draw_w=40)
    faulty_index = next(
        int(gpu) for (node, gpu), size in readings_by_name["used_mib"].items() if not size
    )
    cluster.inject_fault("hgx", "xid=13", gpu=faulty_index)
    cluster.inject_fault("hgx", "row-remap-failed", gpu=faulty_index)
    bus = cluster.lab.host("hgx").gpus[faulty_index].pci_address.upper().rjust(16, "0")
    hgx, spark = (pods["hgx"],), (pods["spark"],)
    free = {key: 81559 - 480 - size for key, size in readings_by_name["used_mib"].items()}
    free["spark", "0"] = int(122548.3 * 0.95) - 10000
    gpu, pod = ("hostname", "gpu"), ("pod",)
    # The check's own buffers, the pod's working set, and rounding.
    tolerances = {"Memory": 2, "Unified memory left": 2 * MIB, "Pod unified memory": 50 * MIB}
    tolerances["Pod GPU memory"] = MIB
    expected = {
        ("Allocatable GPUs", 0): ((), {(): 14}),
        ("Allocated GPUs", 0): ((), {(): 2}),
        ("Idle allocated GPUs", 0): ((), {(): 0}),
        ("Unhealthy GPUs", 0): ((), {(): 1}),
        ("Mean utilisation", 0): (
            (),
            {(): (sum(readings_by_name["gpu_percent"].values()) + 6 * 50) / 15},
        ),
        ("Total power", 0): ((), {(): sum(readings_by_name["power_draw_w"].values()) + 6 * 40}),
        ("Nodes by phase", 0): (("phase",), {("Ready",): 2, ("Degraded",): 2}),
        ("Driver rollout", 0): (("pool",), {}),  # These drivers are the hosts' own.
        ("Unallocatable GPUs", 0): (("pci_bus_id", "reason"), {(bus, "RowRemapFailed"): 1}),
        ("Utilisation", 0): (gpu, readings_by_name["gpu_percent"]),
        ("Memory", 0): (gpu, readings_by_name["used_mib"]),
        ("Memory", 1): (gpu, free),
        ("Tensor activity", 0): (gpu, scale_values(readings_by_name["tensor_percent"], 0.01)),
        ("Temperature", 0): (gpu, readings_by_name["temperature_c"]),
        ("Power", 0): (gpu, readings_by_name["power_draw_w"]),
        ("SM clock", 0): (gpu, readings_by_name["sm_clock_mhz"]),
        ("Xid errors", 0): (("pci_bus_id", "xid"), {(bus, "13"): 1}),
        ("Unified memory left", 0): (("hostname",), {("spark",): free["spark", "0"] * MIB}),
        ("Unified memory left", 1): (("hostname",), {("spark",): 4096 * MIB}),
        ("Pod GPU utilisation", 0): (pod, {hgx: 0.35, spark: 0}),
        ("Pod GPU memory", 0): (pod, {hgx: 5000 * MIB, spark: 10000 * MIB}),
        ("Pod unified memory", 0): (pod, {spark: 10000 * MIB}),
        ("Pod unified memory", 1): (pod, {spark: 16384 * MIB}),
    }
    actual = dict(iter_queries(dashboard, node="hgx|spark", namespace="default", pod=".*"))
    idle_time = actual.pop(("Pod idle time", 0))
    assert actual.keys() == expected.keys()

    for panel, (labels, values) in expected.items():

        def check_panel(panel=panel, labels=labels, values=values):
            approximate = pytest.approx(values, abs=tolerances.get(panel[0], 1e-6))
            assert query_values(prometheus, actual[panel], *labels) == approximate, panel
            return True

        wait_until(check_panel)
    wait_until(lambda: query_values(prometheus, idle_time, "pod")[spark] > 0)
    assert prometheus.label_values("pod", "stoker_gpu_allocated") == sorted(pods.values())
    alerts = prometheus.api("alerts")["alerts"]
    assert not [item for item in alerts if item["labels"].get("hostname") == "spark"]


def test_default_fields_match_dcgm_exporter(shared_data, cluster):
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING})
    expected_types = read_default_counters(shared_data)
    assert expected_types.pop("DCGM_FI_DRIVER_VERSION") == "label"
    gpu = cluster.lab.host("hgx").gpus[3]

    actual = wait_for_scrape(
        cluster, "hgx", lambda actual: actual.dcgm_names == expected_types.keys()
    )

    assert {name: actual.types[name] for name in expected_types} == expected_types
    assert all(len(actual.list_series(name)) == 8 for name in expected_types)
    assert actual.list_series(TEMPERATURE, gpu="3")[0].labels == {
        "gpu": "3",
        "UUID": gpu.uuid,
        "pci_bus_id": f"0000{gpu.pci_address.upper()}",
        "device": f"nvidia{gpu.minor}",
        "modelName": "NVIDIA H100 80GB HBM3",
        "hostname": "hgx",
        "DCGM_FI_DRIVER_VERSION": "580.105.08",
    }


def test_stoker_metrics_pass_promtool(cluster):
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING})
    cluster.start_allocating_pod("spark", 100, limit="1Gi")
    cluster.inject_fault("spark", "xid=13")
    cluster.inject_fault("spark", "error=nvmlDeviceGetPowerUsage")

    actual = wait_for_scrape(
        cluster,
        "spark",
        lambda scrape: {metric.metric_name for metric in AgentMetric} <= scrape.types.keys(),
    )

    stoker_text = "".join(
        line for line in actual.text.splitlines(True) if not re.match("(# .... )?DCGM_", line)
    )
    check = [program("promtool"), "check", "metrics"]
    result = subprocess.run(check, input=stoker_text, text=True, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    for metric in AgentMetric:
        assert actual.list_series(metric.metric_name)[0].labels.keys() <= {
            "hostname",
            *metric.labels,
        }


def test_label_values_are_escaped_and_finished_pod_series_are_removed(cluster, prometheus):
    name = 'H100 "x"} 1 \\n{a="b'
    labels = {"app.kubernetes.io/name": "a.b-c_D", "gpu": "7up", "3d": "yes", "private": "no"}
    chosen = {"podLabels": [*list(labels)[:3], "absent"], "legacyHostname": True}
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING | chosen})
    cluster.set_readings("hgx", name=name)
    pod = cluster.start_allocating_pod("hgx", 700, labels=labels)
    (uuid,) = cluster.get_pod_gpus(pod)

    def check_series():
        (series,) = prometheus.query(f'{MEMORY_USED}{{UUID="{uuid}"}}') or [None]
        assert series
        assert (series.value, series.labels["modelName"]) == (1000, name)
        assert series.labels.items() >= {
            *{"namespace": "default", "pod": pod, "container": "main", "Hostname": "hgx"}.items(),
            *{"app_kubernetes_io_name": "a.b-c_D", "pod_label_gpu": "7up"}.items(),
            ("pod_label_3d", "yes"),
        }
        return series

    assert {"private", "absent"}.isdisjoint(wait_until(check_series).labels)
    wait_until(lambda: prometheus.query('stoker_pod_gpu_memory_bytes{pod_label_gpu="7up"}'))

    cluster.kubectl("exec", pod, "--", "sh", "-c", "kill 1", check=False)
    cluster.wait_for_pod_phase(pod, "Succeeded", "Failed")
    wait_until(lambda: not prometheus.query(f'{{pod="{pod}"}}'))
    assert query_values(prometheus, f'{MEMORY_USED}{{UUID="{uuid}", pod=""}}') == {(): 0}

    # A model name with a newline does not corrupt the exposition.
    cluster.set_readings("hgx", name="H100\n# TYPE x", temperature_c=77)
    wait_until(
        lambda: list(query_values(prometheus, f'{TEMPERATURE}{{UUID="{uuid}"}}').values()) == [77]
    )
    assert query_values(prometheus, 'up{instance="hgx"}') == {(): 1}


def test_scrapes_and_pods_succeed_while_nvml_hangs(cluster):
    cluster.apply_policy_and_wait({"monitoring": FAST_POLLING})
    wait_for_scrape(cluster, "hgx", lambda actual: actual.list_series(TEMPERATURE))
    cluster.inject_fault("hgx", "nvml-hang")

    # The hang lasts until the test is over, so a scrape that waited for NVML would never return.
    wait_for_scrape(
        cluster,
        "hgx",
        lambda item: (
            item.get_value("stoker_collection_up") == 0 and not item.list_series(TEMPERATURE)
        ),
    )
    job = cluster.start_job("hgx")
    actual = wait_for_scrape(
        cluster, "hgx", lambda actual: actual.list_series("stoker_gpu_allocated", pod=job)
    )

    assert not actual.list_series(TEMPERATURE)
    assert cluster.wait_for_condition(
        "gpunode", "hgx", "MonitoringReady", "False", "MetricsUnavailable"
    )
    cluster.clear_faults()
    wait_for_scrape(cluster, "hgx", lambda actual: actual.list_series(TEMPERATURE, pod=job))


def test_counters_file_is_reloaded_and_invalid_edit_keeps_previous_fields(cluster):
    def write_counters(text):
        metadata = {"name": "counters", "namespace": "stoker"}
        data = {"dcgm-metrics.csv": text, "README": "Not this one."}
        cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    def wait_for_message(kind, status, reason):
        conditions = cluster.wait_for_condition("gpupolicy", "default", kind, status, reason)[
            "status"
        ]["conditions"]
        return next(item["message"] for item in conditions if item["type"] == kind)

    cluster.apply_policy_and_wait(
        {"monitoring": FAST_POLLING | {"counters": {"configMap": "counters"}}}
    )
    assert "stoker/counters does not exist" in wait_for_message(
        "Stalled", "True", "CountersInvalid"
    )
    assert MEMORY_USED in cluster.scrape_metrics("hgx").dcgm_names

    write_counters(
        f'{TEMPERATURE}, gauge, Heat \\ "C"\n'
        "DCGM_FI_DEV_BRAND, label, Brand\nDCGM_EXP_P2P_STATUS, gauge, P2P"
    )
    assert "DCGM_EXP_P2P_STATUS" in wait_for_message("MonitoringReady", "True", "FieldsUnsupported")
    actual = wait_for_scrape(
        cluster,
        "hgx",
        lambda item: item.get_label_values(TEMPERATURE, "DCGM_FI_DEV_BRAND") == {"NVIDIA"},
    )
    assert actual.dcgm_names == {TEMPERATURE}
    assert f'# HELP {TEMPERATURE} Heat \\\\ "C"\n' in actual.text
    assert actual.get_label_values("stoker_field_unavailable", "field") == {"DCGM_EXP_P2P_STATUS"}

    write_counters(f"{TEMPERATURE}, gauge, Heat\n{MEMORY_USED} gauge")
    assert "dcgm-metrics.csv: line 2 must be" in wait_for_message(
        "Stalled", "True", "CountersInvalid"
    )
    assert cluster.scrape_metrics("hgx").dcgm_names == {TEMPERATURE}
    assert cluster.get_allocatable("hgx") == 8
    cluster.kubectl("delete", "configmap", "counters", "-nstoker")
