"""The NodeFeatureRule with which NFD labels the nodes that have a GPU or another accelerator."""

from collections.abc import Sequence

from stoker.api import names
from stoker.api.base import Object
from stoker.vendors import load_families
from stoker.vendors.base import DeviceFamily


def build_node_feature_rule(accelerators: Sequence[str] = ()) -> Object:
    gpu_matcher = {
        "feature": "pci.device",
        "matchExpressions": {
            "vendor": {"op": "In", "value": ["10de"]},
            # VGA and 3D controllers. NVIDIA also makes bridges, audio devices and NVSwitches.
            "class": {"op": "In", "value": ["0300", "0302"]},
        },
    }
    rule = {
        "name": "nvidia-gpu",
        "labels": {names.NFD_LABEL: "true"},
        "matchFeatures": [gpu_matcher],
    }
    return {
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeatureRule",
        "metadata": {"name": names.NFD_RULE, "labels": names.MANAGED},
        "spec": {
            "rules": [
                rule,
                *(_build_accelerator_rule(load_families()[driver]) for driver in accelerators),
            ]
        },
    }


def _build_accelerator_rule(family: DeviceFamily) -> Object:
    ids = {"vendor": [family.vendor], "class": family.classes, "device": family.device_ids}
    expressions = {
        name: {"op": "In", "value": [f"{value:04x}" for value in values]}
        for name, values in ids.items()
        if values
    }
    return {
        "name": family.driver,
        "labels": {names.NFD_ACCELERATOR_LABEL: "true", family.nfd_label: "true"},
        "matchFeatures": [{"feature": "pci.device", "matchExpressions": expressions}],
    }
