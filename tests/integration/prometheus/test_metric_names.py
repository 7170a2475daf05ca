"""Metric names in queries and docs. Prometheus returns no error for an unknown metric."""

import re

import pytest

from stoker.components.monitoring import counters_file
from stoker.components.monitoring.metric_definitions import AgentMetric
from stoker.controller.metrics import definitions as metrics_definitions
from tests.support.cluster import ROOT

EXPORTED = {
    *(metric.metric_name for metric in AgentMetric),
    *(metric.name for metric in counters_file.DEFAULT_SELECTION.counters),
    *(metric.name + "_count" * (metric.type == "histogram") for metric in metrics_definitions.ALL),
}


@pytest.mark.parametrize(
    "path", ["config/monitoring/rules.yaml", "config/monitoring/dashboard.json", "docs/alerts.md"]
)
def test_referenced_metrics_are_exported_by_default(path):
    referenced = set(re.findall(r"\b(?:stoker_|DCGM_FI_)\w+", (ROOT / path).read_text()))

    assert referenced
    assert referenced - EXPORTED == set()
