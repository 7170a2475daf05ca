"""Metric labels, text encoding and Xid counts."""

import re
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import Metric, generate_latest

from stoker.components.monitoring.exposition import encode_metrics
from stoker.components.monitoring.labels import sanitize_pod_label_keys
from stoker.core.xids import Xid, XidCounter

GPU = ("0000:01:00.0", "GPU-1")


def test_pod_label_names_match_dcgm_exporter_unless_they_collide():
    keys = ("app.kubernetes.io/name", "gpu", "job", "3d", "a.b", "a-b")

    assert list(sanitize_pod_label_keys(keys).values()) == [
        *("app_kubernetes_io_name", "pod_label_gpu", "pod_label_job", "pod_label_3d"),
        *("a_b", "pod_label_a_b"),
    ]


@given(st.lists(st.from_regex(r"(pod|pod.label.pod|[a1][-._/a1]{0,2})", fullmatch=True)))
def test_pod_label_names_are_unique_and_valid(keys):
    names = sanitize_pod_label_keys(tuple(keys))

    assert len(set(names.values()) - {"pod"}) == len(set(keys))
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in names.values())


TEXT = st.text(st.sampled_from('a é"\\\n{},=') | st.characters(codec="utf-8"))


@given(TEXT, st.lists(st.tuples(TEXT, TEXT, st.floats() | st.integers(0, 2**63) | st.booleans())))
def test_gauge_encoding_matches_prometheus_client(help_text, samples):
    metric = Metric("a_gauge", help_text, "gauge")
    for pod, model, value in samples:
        metric.add_sample(metric.name, {"pod": pod, "modelName": model}, value)

    assert encode_metrics([metric]) == generate_latest(SimpleNamespace(collect=lambda: [metric]))


def test_xid_reported_by_both_sources_counts_once():
    counter = XidCounter()
    for logged, codes in ((False, [13, 13, 79]), (True, [13, 13, 79, 79, 154])):
        for code in codes:
            counter.add(Xid(GPU[logged], code), from_kernel_log=logged)
    counter.add(Xid("0000:02:00.0", 48), from_kernel_log=True)

    assert counter.get_counts(GPU) == {13: 2, 79: 1, 154: 1}
    assert (counter.get_last_xid(GPU), counter.get_last_xid(["GPU-3"])) == (79, None)
