"""Write the generated files or, with --check, fail if any is stale."""

import json
import sys
import tempfile
from pathlib import Path

import yaml
from grpc_tools import protoc

from stoker.api import crds, names
from stoker.vendors import load_families
from tools import prometheus, reference

ROOT = Path(__file__).resolve().parents[1]
_HEADER = "# Generated from operator/stoker/api by `make generate`.\n"
_CRD_DIRECTORIES = ("crds", "deploy/helm/stoker/crds")


def _dump_yaml(value: object) -> str:
    """Round-trip through JSON, or equal parts would become YAML anchors."""
    return yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False, width=100)


def _render_crds() -> dict[str, str]:
    return {
        f"{directory}/{crd['metadata']['name']}.yaml": _HEADER + _dump_yaml(crd)
        for crd in crds.build_all_crds()
        for directory in _CRD_DIRECTORIES
    }


def _render_chart_names() -> dict[str, str]:
    """Return the names to which the chart's RBAC and admission policies are limited."""
    others = sorted(load_families())
    listed = {
        "crds": [crd["metadata"]["name"] for crd in crds.build_all_crds()],
        "draDrivers": [names.DRA_DRIVER, names.CHANNEL_DRIVER, *others],
        "deviceClasses": [*names.DEVICE_CLASSES, names.CHANNEL_CLASS, *others],
    }
    return {"deploy/helm/stoker/files/names.yaml": _HEADER + _dump_yaml(listed)}


def _compile_protobuf() -> dict[str, str]:
    source = ROOT / "operator"
    with tempfile.TemporaryDirectory() as output_directory:
        protos = map(str, sorted(source.rglob("*.proto")))
        if protoc.main(
            [
                "",
                f"-I{source}",
                f"--python_out={output_directory}",
                f"--pyi_out={output_directory}",
                *protos,
            ]
        ):
            sys.exit("protoc failed")
        paths = Path(output_directory).rglob("*_pb2.py*")
        return {
            f"operator/{path.relative_to(output_directory)}": path.read_text() for path in paths
        }


def main(check: bool, root: Path = ROOT) -> int:
    stale = 0
    files = (
        _render_crds()
        | _render_chart_names()
        | _compile_protobuf()
        | reference.render_pages()
        | prometheus.render_files()
    )
    for name, content in files.items():
        path = root / name
        if path.exists() and path.read_text() == content:
            continue
        if check:
            print(f"{name} is stale: run `make generate`")
            stale = 1
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
            print(f"wrote {name}")
    return stale


if __name__ == "__main__":
    sys.exit(main(check="--check" in sys.argv[1:]))
