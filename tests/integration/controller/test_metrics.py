"""The controller's own metrics."""

import subprocess

from prometheus_client.parser import text_string_to_metric_families

from stoker.controller.metrics import definitions as metrics_definitions
from stoker_lab.programs import program
from tests.support.cluster import make_policy
from tests.support.exposition import parse_series
from tests.support.waiting import wait_until


def test_metrics_track_fleet_and_pass_promtool(cluster, controller):
    def assert_metrics(expected):
        text = controller.fetch("/metrics")
        assert {name: parse_series(text).get(name) for name in expected} == expected
        return text

    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    gone = 'stoker_agent_gone{hostname="gpu",reason="AgentUnavailable"}'
    ready = 'stoker_policy_condition{reason="Schedulable",status="True",type="Ready"}'
    up = {'stoker_nodes{phase="Ready"}': 1, "stoker_allocatable_gpus": 2, ready: 1, gone: None}
    wait_until(lambda: assert_metrics(up))

    cluster.stop_agent("gpu")

    down = {'stoker_nodes{phase="Ready"}': 0, "stoker_allocatable_gpus": 0, ready: None, gone: 1}
    text = wait_until(lambda: assert_metrics(down))
    samples = parse_series(text)
    for queue in ("nodes", "policies", "monitors"):
        assert samples[f'stoker_reconcile_duration_seconds_count{{queue="{queue}"}}'] > 0
        assert samples[f'stoker_reconcile_errors_total{{queue="{queue}"}}'] == 0
    assert samples['stoker_api_requests_total{code="201",verb="PATCH"}'] > 0
    assert samples['stoker_api_requests_total{code="200",verb="WATCH"}'] > 0
    families = {
        (family.type, family.documentation) for family in text_string_to_metric_families(text)
    }
    assert families == {(family.type, family.help) for family in metrics_definitions.ALL}
    lint = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (lint.returncode, lint.stdout, lint.stderr) == (0, "", "")

    cluster.start_agent("gpu")
    cluster.report_status("gpu")
    wait_until(lambda: assert_metrics(up))
