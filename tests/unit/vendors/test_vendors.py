"""What is derived from a vendor module, and when a node is inspected again for its devices."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stoker
from stoker.api.base import ConditionType
from stoker.api.errors import InvalidSpec
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.parse import parse_spec
from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.components.accelerators.plan import AcceleratorSnapshot
from stoker.components.node_features.manifests import build_node_feature_rule
from stoker.core.effective_policy import NFD_KERNEL_LABEL, EffectivePolicy
from stoker.core.views import NodeView
from stoker.fleet import desired_node
from stoker.fleet.desired_node import ManagedNode
from stoker.node.phases import evaluate_discovery
from stoker.node.state import NodeState
from stoker.vendors.base import DeviceDescription, DriverBind, VendorPciFunction
from tests.support.cluster import ROOT
from tests.support.factories import NOW
from tests.unit.vendors import acme, print_derived_objects

LINUX = {"kubernetes.io/os": "linux"}


def make_policy(*drivers, nfd=False):
    return EffectivePolicy(
        parse_spec({"accelerators": {"drivers": list(drivers)}}), nfd_installed=nfd
    )


def test_new_vendor_needs_only_one_module(tmp_path):
    shutil.copytree(Path(stoker.__file__).parent, tmp_path / "stoker")
    shutil.copy(acme.__file__, tmp_path / "stoker/vendors")
    device = tmp_path / "host/sys/bus/pci/devices/0000:01:00.0"
    device.mkdir(parents=True)
    for name, text in {"vendor": "0x1234", "class": "0x120000", "device": "0x0001"}.items():
        (device / name).write_text(text)
    (device / "driver").symlink_to("../../drivers/acme")

    command = [sys.executable, "-m", print_derived_objects.__name__, tmp_path / "host"]
    derived = json.loads(subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": ROOT}))

    assert derived["slices"][0]["devices"][0]["attributes"]["fast"] == {"bool": True}
    assert "1234" in json.dumps(derived["rule"])
    assert derived["labels"]["metadata"]["labels"] == {"stoker.dev/npu.acme.example": "1"}
    assert json.dumps(derived["chart"]).count("npu.acme.example") == 2


def test_unknown_driver_is_rejected_with_allowed_values():
    with pytest.raises(InvalidSpec, match=r"drivers\[0\]: must be gaudi.intel.com or gpu.intel"):
        make_policy("intel")


def test_nfd_rule_matches_intel_and_schedules_agent_only_if_enabled():
    _, rule = build_node_feature_rule(["gpu.intel.com"])["spec"]["rules"]
    labels = LINUX | {NFD_KERNEL_LABEL: "6"} | rule["labels"]

    assert rule["labels"]["intel.feature.node.kubernetes.io/gpu"] == "true"
    assert rule["matchFeatures"][0]["matchExpressions"] == {
        "vendor": {"op": "In", "value": ["8086"]},
        "class": {"op": "In", "value": ["0300", "0380"]},
    }
    assert make_policy("gpu.intel.com", nfd=True).runs_agent_on(labels)
    assert not make_policy(nfd=True).runs_agent_on(labels)


@pytest.mark.parametrize(
    ("inspection_key", "drivers", "is_valid"),
    [
        ("boot", (), True),
        ("boot", ("qat.intel.com",), False),
        ("boot,gpu.intel.com,qat.intel.com", ("qat.intel.com", "gpu.intel.com"), True),
        ("earlier,qat.intel.com", ("qat.intel.com",), False),
    ],
)
def test_no_gpu_result_is_valid_for_one_boot_and_driver_set(inspection_key, drivers, is_valid):
    node = NodeView("cpu", labels=LINUX, gpuless_boot_id=inspection_key, boot_id="boot")

    plan = desired_node.plan_desired_state(
        make_policy(*drivers), ManagedNode(node), NOW, agents_deployed=True
    )

    assert plan.metadata.gpuless_boot_id == (inspection_key if is_valid else None)


def test_node_with_only_unbound_virtual_functions_reports_preparing():
    function = VendorPciFunction("0000:6b:00.1", 0x4941, parent="0000:6b:00.0")
    description = DeviceDescription("qatvf", "Intel QAT 4xxx", setup_action=DriverBind("vfio-pci"))
    accelerators = AcceleratorSnapshot((AcceleratorDevice("qat.intel.com", function, description),))

    _, state = evaluate_discovery(NodeState(spec=GPUNodeSpec(), accelerators=accelerators))

    assert state.status.conditions[ConditionType.DRIVER].reason == "PreparingAccelerator"
