"""Print as JSON what Stoker derives from acme.py, for the host root in the first argument."""

import json
import sys
from pathlib import Path

from stoker.api.parse import parse_spec
from stoker.components.accelerators.agent.discovery import AcceleratorScanner
from stoker.components.accelerators.dra_devices import build_accelerator_group
from stoker.components.dra.slices import FeatureGates, build_slice_contents
from stoker.components.node_features.manifests import build_node_feature_rule
from stoker.core.views import NodeView
from stoker.fleet.node_metadata import NodeMetadata, build_node_patch
from stoker.host.filesystem import HostFilesystem
from stoker.vendors import load_families
from tools import generate

if __name__ == "__main__":
    drivers = parse_spec({"accelerators": {"drivers": ["npu.acme.example"]}}).accelerators.drivers
    scanner = AcceleratorScanner(HostFilesystem(Path(sys.argv[1])))
    devices = scanner.scan([load_families()[driver] for driver in drivers])
    groups = list(map(build_accelerator_group, devices))
    metadata = NodeMetadata({"stoker.dev/npu.acme.example": "1"})
    derived = {
        "slices": build_slice_contents(groups, FeatureGates()),
        "rule": build_node_feature_rule(drivers)["spec"]["rules"][-1],
        "labels": build_node_patch(NodeView("n"), metadata),
        "chart": generate._render_chart_names(),
    }
    print(json.dumps(derived))
