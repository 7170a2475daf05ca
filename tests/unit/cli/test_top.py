import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from stoker.api.gpunode import GPU, GPUNodeSpec, GPUNodeStatus
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.cli.main import main
from stoker.cli.top import render
from stoker.cli.top.report import NodeScrape, build_report
from stoker.cli.top.samples import Samples, Series
from stoker.core.views import GPUNodeView

GIB = 2**30
TRAIN = {"namespace": "ml", "pod": "train", "container": "main"}
WEB = {"namespace": "shop", "pod": "web", "container": "main"}
COUNTERS = {"monitoring": {"counters": {"configMap": "mine"}}}


def format_sample(name, value, index=None, **labels):
    if index is not None:
        labels |= {"UUID": f"GPU-{index}", "pci_bus_id": f"00000000:{index}A:00.0"}
    pairs = ",".join(f'{key}="{text}"' for key, text in {"hostname": "a", **labels}.items())
    return f"{name}{{{pairs}}} {value}\n"


def format_gpu_info(index, state="Serving", **reason):
    info = format_sample("stoker_gpu_info", 1, index, gpu=index, model="NVIDIA H100")
    return info + format_sample("stoker_gpu_state", 1, index, state=state, **reason)


def format_gpu_metrics(index, util=0, mib=0, temp=30, power=70.4, **pod):
    values = {"GPU_UTIL": util, "FB_USED": mib, "GPU_TEMP": temp, "POWER_USAGE": power}
    return format_gpu_info(index) + "".join(
        format_sample(f"DCGM_FI_DEV_{name}", value, index, **pod)
        for name, value in values.items()
        if value is not None
    )


def format_allocation(index, idle=0, **pod):
    allocated = format_sample("stoker_gpu_allocated", 1, index, **pod)
    return allocated + (
        format_sample("stoker_gpu_idle_seconds", idle, index, **pod) * (idle is not None)
    )


def format_pod_usage(index, gib, ratio, **pod):
    memory = format_sample("stoker_pod_gpu_memory_bytes", float(gib * GIB), index, **pod)
    return memory + format_sample("stoker_pod_gpu_utilization_ratio", ratio, index, **pod)


def format_unified_memory(container, gib, limit=None):
    labels, values = TRAIN | {"container": container}, {"used": gib}
    if limit:
        values |= {"limit": limit, "excess": max(gib - limit, 0)}
    return "".join(
        format_sample(f"stoker_unified_memory_{name}_bytes", value * GIB, **labels)
        for name, value in values.items()
    )


def make_gpu_node(count=1, spec=None, **fields):
    defaults = {"name": "NVIDIA H100", "memory_mib": 81920, "state": "Serving", "schedulable": True}
    gpus = [
        GPU(pci_address=f"0000:{index}a:00.0", uuid=f"GPU-{index}", **defaults | fields)
        for index in range(count)
    ]
    return GPUNodeView("", 1, GPUNodeSpec.model_validate(spec or {}), GPUNodeStatus(gpus=gpus))


def make_scrape(*metrics, node="a", up=1, **gpu_node_fields):
    text = "".join(metrics) + format_sample("stoker_collection_up", up) * (up is not None)
    return NodeScrape(node, make_gpu_node(**gpu_node_fields), Samples.parse(text.encode()))


def render_top(*scrapes, by_pod=False, matching=None, **options):
    return render.render_report(
        build_report(scrapes, matching or len(scrapes), **options), by_pod=by_pod
    )


def render_rows(*scrapes, **options):
    rows = render_top(*scrapes, **options).partition("\n\n")[0].splitlines()[1:]
    return ["|".join(re.split(r" {3,}", row)) for row in rows]


def render_text(*scrapes, **options):
    return " ".join(render_top(*scrapes, **options).split())


BUSY = make_scrape(
    format_gpu_metrics(0, 90, 40960, 71, 612.6, **TRAIN)
    + format_allocation(0, **TRAIN)
    + format_pod_usage(0, 39, 0.9, **TRAIN),
    format_gpu_metrics(1, **TRAIN) + format_allocation(1, 500, **TRAIN),
    format_gpu_metrics(2, 0, 1024, 35, **WEB)
    + format_allocation(2, 3 * 3600, **WEB)
    + format_pod_usage(2, 1, 0, **WEB),
    format_gpu_metrics(3, temp=None, power=None),
    format_gpu_info(4, "Withdrawn", reason="GPULost"),
    count=5,
)


def test_gpu_rows_distinguish_zero_from_unknown():
    assert render_rows(BUSY) == [
        "a|0|H100|90%|40.0/80.0 GiB|71 C|613 W|Serving|0s|ml/train",
        "a|1|H100|0%|0.0/80.0 GiB|30 C|70 W|Serving|8m|ml/train",
        "a|2|H100|0%|1.0/80.0 GiB|35 C|70 W|Serving|3h|shop/web",
        "a|3|H100|0%|0.0/80.0 GiB|-|-|Serving|-|-",
        "a|4|H100|-|-/80.0 GiB|-|-|GPULost|-|-",
    ]


def test_json_omits_unknown_values():
    report = json.loads(json.dumps(build_report([BUSY], 1).to_wire()))

    assert (report["usable"], report["gaps"]) == (True, [])
    assert report["gpus"][0]["memoryUsedBytes"] == 40 * GIB
    assert report["gpus"][3]["utilizationPercent"] == 0
    assert not {"powerWatts", "temperatureCelsius"} & set(report["gpus"][3])


def test_pod_row_aggregates_over_its_gpus():
    assert render_rows(BUSY, by_pod=True) == [
        "ml|train|a|0,1|45%|39.0 GiB|0s",
        "shop|web|a|2|0%|1.0 GiB|3h",
    ]


def test_gpu_shared_by_two_containers_is_counted_once():
    helper = TRAIN | {"container": "helper"}
    both = make_scrape(
        *(
            format_gpu_metrics(0, 50, 2048, **labels)
            + format_allocation(0, **labels)
            + format_pod_usage(0, 1, 0.25, **labels)
            for labels in (TRAIN, helper)
        )
    )

    assert render_rows(both) == ["a|0|H100|50%|2.0/80.0 GiB|30 C|70 W|Serving|0s|ml/train"]
    assert render_rows(both, by_pod=True) == ["ml|train|a|0|50%|2.0 GiB|0s"]


def test_usage_without_allocation_is_marked():
    scrape = make_scrape(
        format_gpu_metrics(0), format_pod_usage(0, 2, 0.5, **WEB), format_pod_usage(0, 1, 0.1)
    )

    assert render_rows(scrape)[0].endswith("|shop/web (unallocated), (host)")
    assert render_rows(scrape, by_pod=True) == ["shop|web|a|0 (unallocated)|50%|2.0 GiB|-"]


@pytest.mark.parametrize(
    ("containers", "expected_cell"),
    [
        (format_unified_memory("main", 6, 8), "6.0/8.0 GiB"),
        (format_unified_memory("main", 30, 8), "30.0/8.0 GiB OVER"),
        (format_unified_memory("main", 30), "30.0 GiB, no limit"),
        (
            format_unified_memory("main", 3, 2) + format_unified_memory("side", 1, 8),
            "4.0/10.0 GiB OVER",
        ),
        (
            format_unified_memory("main", 1, 2) + format_unified_memory("side", 9),
            "10.0 GiB, no limit",
        ),
    ],
)
def test_unified_memory_is_compared_with_limit(containers, expected_cell):
    spark = make_scrape(
        format_gpu_metrics(0, mib=5120) + format_allocation(0, **TRAIN) + containers,
        format_sample("stoker_unified_memory_available_bytes", 70 * GIB),
        format_sample("stoker_unified_memory_reserve_bytes", 4 * GIB),
        memory_source="System",
    )

    assert "|5.0/80.0 GiB shared|" in render_rows(spark)[0]
    assert render_rows(spark, by_pod=True)[0].endswith(f"|{expected_cell}")
    assert "a: 70.0 GiB available; the host's reserve is 4.0 GiB." in render_text(spark)


def test_gpu_and_pod_rows_remain_when_nvml_hangs():
    hung = make_scrape(format_gpu_info(0), format_allocation(0, None, **TRAIN), up=0, spec=COUNTERS)

    assert render_rows(hung) == ["a|0|H100|-|-/80.0 GiB|-|-|Serving|-|ml/train"]
    assert render_rows(hung, by_pod=True) == ["ml|train|a|0|-|-|-"]
    assert render_text(hung).endswith(
        "a: NVML returns no current samples; see `stoker explain NODE`"
    )


def test_node_without_metrics_reports_its_phase():
    scrape = make_scrape(format_sample("stoker_node_phase", 1, phase="InstallingDriver"), up=None)

    assert "a: the agent reads no GPU in the phase InstallingDriver" in render_text(scrape)


def test_gpus_come_from_gpunode_when_scrape_fails():
    failed = [
        NodeScrape(name, make_gpu_node(reason="NodeNotReady"), failure="no answer") for name in "bc"
    ]

    assert render_rows(*failed)[0] == "b|0000:0a:00.0|H100|-|-/80.0 GiB|-|-|NodeNotReady|-|-"
    assert render_text(*failed).endswith("Not read: b, c: no answer")
    assert not build_report(failed, 2).usable
    assert build_report([BUSY, *failed], 3).usable


def test_only_fields_missing_from_counters_file_are_reported():
    metrics = (
        format_gpu_metrics(0, temp=None, power=None),
        format_sample("stoker_field_unavailable", 1, field=Series.POWER, reason="NotSupported"),
    )

    assert render_text(make_scrape(*metrics, spec=COUNTERS)).endswith(
        "mine omits DCGM_FI_DEV_GPU_TEMP"
    )
    assert "Not read" not in render_text(make_scrape(*metrics))


def test_field_declared_as_counter_keeps_its_name():
    text = "# TYPE DCGM_FI_DEV_GPU_UTIL counter\n" + format_sample("DCGM_FI_DEV_GPU_UTIL", 7, 0)

    assert "|7%|" in render_rows(make_scrape(text, format_gpu_info(0)))[0]


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-Inf", "1e308", "9" * 400])
def test_non_finite_or_huge_value_is_shown_as_unknown(value):
    assert "|H100|-|-/80.0 GiB|" in render_rows(make_scrape(format_gpu_metrics(0, value, value)))[0]


@pytest.mark.parametrize(
    ("sort", "order"),
    [("name", "01234"), ("memory", "02134"), ("idle", "21034"), ("temp", "02134")],
)
def test_rows_sort_descending_with_unknown_last(sort, order):
    assert "".join(row[2] for row in render_rows(BUSY, sort=sort)) == order


def test_pod_rows_sort_only_by_pod_fields():
    assert [row[:2] for row in render_rows(BUSY, by_pod=True, sort="idle")] == ["sh", "ml"]
    result = CliRunner().invoke(main, ["top", "--pods", "--sort=power"])
    assert (result.exit_code, "a pod has no power" in result.output) == (2, True)


def test_namespace_filter_keeps_its_pods_and_gpus():
    assert [row[2] for row in render_rows(BUSY, namespace="shop")] == ["2"]
    assert [row[:4] for row in render_rows(BUSY, namespace="shop", by_pod=True)] == ["shop"]
    assert render_text(namespace="hr") == "No pod of the namespace hr has a GPU."
    assert build_report([], 0, "hr").usable
    assert not build_report([], 0).usable


def test_report_counts_nodes_beyond_max_nodes():
    assert "Only the first 1 of 5000 nodes were read." in render_text(BUSY, matching=5000)
    assert "Only" not in render_text(BUSY)


@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n\r\x1b\u2028{},=#'), min_size=1)
)
def test_any_label_value_round_trips_and_is_escaped(name):
    registry = CollectorRegistry()
    for series, labels in {
        Series.INFO: {"model": name, "gpu": name},
        Series.STATE: {"state": name},
        Series.ALLOCATED: {"namespace": name, "pod": name},
    }.items():
        gauge = Gauge(series.value, "", ["pci_bus_id", *labels], registry=registry)
        gauge.labels(pci_bus_id="00000000:0A:00.0", **labels).set(1)
    scrape = make_scrape(generate_latest(registry).decode())

    (gpu,) = build_report([scrape], 1).gpus
    assert (gpu.model, gpu.pods[0].name) == (name, name)
    for by_pod in (False, True):
        assert [row.isprintable() for row in render_top(scrape, by_pod=by_pod).split("\n")] == [
            True
        ] * 2


@given(st.sampled_from(Series), st.sampled_from("{ "), st.text('{}"\\,= a1e.-_#\t'))
def test_malformed_line_fails_only_its_scrape(series, separator, rest):
    try:
        samples = Samples.parse(f"{series}{separator}{rest}".encode())
    except DataUnavailableError as error:
        assert "not in Prometheus's text format" in str(error)  # noqa: PT017
    else:
        assert render_top(NodeScrape("a", make_gpu_node(), samples)).startswith("NODE")


def test_mps_pod_is_excluded_only_in_stoker_namespace():
    mps_pod, other_pod = (
        {"namespace": namespace, "pod": "stoker-mps-x"} for namespace in ("stoker", "ml")
    )
    scrape = make_scrape(
        format_gpu_info(0),
        format_allocation(0, **TRAIN),
        format_pod_usage(0, 1, 0, **mps_pod),
        format_pod_usage(0, 1, 0, **other_pod),
    )

    (row,) = render_rows(NodeScrape("a", scrape.gpu_node, scrape.samples.exclude_mps("stoker")))

    assert row.endswith("|ml/stoker-mps-x (unallocated), ml/train")
