"""Stored files, annotations, API objects and JSON reports keep the keys and values of a release.

Each file in released/ was serialized by the models of commit b9f90a6, with every field set that
the validation rules allow together. Do not regenerate one: add a file for a new format.
"""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from stoker.api import compute_domain, gpunode, installer, policy
from stoker.cli import validate, withdraw
from stoker.cli.adopt import report as adopt_report
from stoker.cli.bundle.command import BundleReport
from stoker.cli.doctor import report as doctor_report
from stoker.cli.doctor.recording import Recording
from stoker.cli.explain.node import NodeExplanation
from stoker.cli.explain.pod import PodExplanation
from stoker.cli.plan.report import Plan
from stoker.cli.top import report as top_report
from stoker.components import checkpoint, device_state
from stoker.core import imex, mps
from stoker.fleet.adoption import migration
from stoker.host.runtimes import journal

SAMPLE_DIRECTORY = Path(__file__).with_name("released")
MODELS = {
    "annotation-adopted": migration.RollbackState,
    "annotation-build": installer.DriverBuild,
    "annotation-handover": migration.NodeMigration,
    "checkpoint": checkpoint.Checkpoint,
    "clique": compute_domain.Clique,
    "devices": device_state.DeviceState,
    "domain-spec": compute_domain.ComputeDomainSpec,
    "domain-status": compute_domain.ComputeDomainStatus,
    "gpunode-status": gpunode.GPUNodeStatus,
    "hardware": Recording,
    "imex-order": imex.IMEXSpec,
    "imex-report": imex.IMEXStatus,
    "member-spec": compute_domain.MemberStatus,
    "mps-order": mps.MPSDaemonSpec,
    "policy-spec": policy.ClusterPolicySpec,
    "policy-status": policy.ClusterPolicyStatus,
    "report-adopt": adopt_report.AdoptReport,
    "report-bundle": BundleReport,
    "report-doctor": doctor_report.DoctorReport,
    "report-explain-node": NodeExplanation,
    "report-explain-pod": PodExplanation,
    "report-plan": Plan,
    "report-top": top_report.TopReport,
    "report-validate": validate.ValidationReport,
    "report-withdraw": withdraw.WithdrawRequest,
    "runtime": journal.JournalState,
}


def flatten_values(value, path=""):
    """Return each scalar in the JSON `value`, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        child_path: scalar
        for key, child in children
        for child_path, scalar in flatten_values(child, f"{path}/{key}").items()
    }


@pytest.mark.parametrize(
    "path", sorted(SAMPLE_DIRECTORY.glob("*.json")), ids=lambda path: path.stem
)
def test_released_sample_round_trips(path):
    adapter = TypeAdapter(MODELS[path.stem])
    expected = flatten_values(json.loads(path.read_text()))

    loaded = adapter.validate_json(path.read_text())

    actual = flatten_values(adapter.dump_python(loaded, mode="json", by_alias=True))
    assert {key: actual.get(key, "<absent>") for key in expected} == expected
