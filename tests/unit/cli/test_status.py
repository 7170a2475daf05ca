"""The output of `stoker status`."""

import json
import socket
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus
from stoker.api.policy import ClusterPolicyStatus
from stoker.cli.main import main
from stoker.cli.status.render import StatusReport
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import GPUNodeView
from stoker.fleet import crd_versions
from stoker.fleet.active_policy import PolicyView
from tests.support.gpu_status import (
    LARGE_PROFILE,
    SMALL_PROFILE,
    make_gpu,
    make_mig_gpu,
    make_node_status,
)
from tests.support.rollout_simulation import BAD, OLD, make_fleet


def test_status_reports_missing_or_unreachable_cluster(tmp_path):
    config = tmp_path / "kubeconfig"
    missing = CliRunner().invoke(main, ["status", "--kubeconfig", str(config)])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        clusters = [{"name": "c", "cluster": {"server": server}}]
        contexts = [{"name": "c", "context": {"cluster": "c"}}]
        config.write_text(
            json.dumps({"clusters": clusters, "contexts": contexts, "current-context": "c"})
        )
        down = CliRunner().invoke(main, ["status", "--kubeconfig", str(config)])

    assert (missing.exit_code, down.exit_code) == (2, 1)
    assert "Set KUBECONFIG" in missing.stderr
    assert f"cannot reach {server}" in down.stderr


@pytest.mark.parametrize("observed", [1, None], ids=["reconciled", "before the first pass"])
@pytest.mark.parametrize("reason", [Reason.WebhookUnavailable, Reason.CRDsCurrent])
def test_status_shows_crd_condition_only_on_failure(reason, observed):
    status = ClusterPolicyStatus(observed_generation=observed)
    status = crd_versions.add_crd_condition(status, Diagnostic(reason), status, datetime.now(UTC))

    text = StatusReport([PolicyView("p", "", 1, "1", "", False, (), {}, status)], {}).to_text()

    is_shown = Diagnostic(reason).message in " ".join(text.split())
    assert is_shown == (reason is Reason.WebhookUnavailable)


@pytest.mark.parametrize(
    ("report", "cell"),
    [
        (make_node_status(make_gpu(), make_gpu()), "2/2"),
        (make_node_status(make_mig_gpu(*[SMALL_PROFILE] * 7), make_gpu()), "2/2, 7 MIG instances"),
        (
            make_node_status(make_mig_gpu(SMALL_PROFILE, LARGE_PROFILE, replicas=2)),
            "1/1, 2 MIG instances, 4 replicas",
        ),
        (
            make_node_status(make_gpu(replicas=4), labels={"stoker.dev/mps": "true"}),
            "1/1, 4 MPS replicas",
        ),
        (make_node_status(make_gpu(), dra=True), "1/1, DRA"),
    ],
)
def test_status_shows_mig_replica_and_dra_counts(report, cell):
    assert f"   {cell}   " in StatusReport([], {"a": GPUNodeView("", 1, None, report)}).to_text()


@pytest.mark.parametrize("stage", ["WaitingForTurn", "Draining"])
def test_status_shows_pending_layout_change_once(stage):
    report = make_node_status(make_gpu(schedulable=stage != "Draining"), rearrangement=stage)

    text = StatusReport([], {"a": GPUNodeView("", 1, None, report)}).to_text()

    assert text.count("a: ChangingLayout\n  To all-balanced.") == 1


def test_status_shows_canary_upgrade_and_rollback():
    world, reports = make_fleet(3), []
    world.set_policy(BAD)

    def stopped():
        status = ClusterPolicyStatus(pools=world.pools)
        nodes = {
            name: GPUNodeView("", 1, GPUNodeSpec(installer=item.spec), GPUNodeStatus())
            for name, item in world.nodes.items()
        }
        reports.append(
            StatusReport([PolicyView("p", "", 1, "1", "", False, (), {}, status)], nodes)
        )
        return world.pool.stage == "Stopped" and not world.decision.needs_polling

    world.run_until(stopped)

    texts = [" ".join(item.to_text().split()) for item in reports]
    image = "nvcr.io/nvidia/driver:{}-ubuntu24.04".format
    expected_lines = [
        f"n0: Still serving; queued for {image(BAD)}.",
        f"Pool default: Canary, 0/3 nodes on driver {BAD} Changing n0.",
        f"n0: Unloading the driver, changing to {image(BAD)}.",
        f"n0: Installing and validating the driver, changing to {image(BAD)}.",
        f"n0: Draining GPU pods, rolling back to {image(OLD)}.",
    ]
    indexes = [
        min(index for index, text in enumerate(texts) if line in text) for line in expected_lines
    ]
    assert indexes == sorted(indexes)
    assert f"Stopped, 0/3 nodes on driver {BAD}, 1 failed The canary n0 failed." in texts[-1]
    assert "Driver changes" not in texts[-1]
    assert reports[indexes[2]].to_json()["nodes"][0]["step"] == "Unload"
