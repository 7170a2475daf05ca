import pytest
import yaml

from stoker import __version__
from stoker.api import crds
from tests.support.cluster import ROOT
from tools import generate


def iter_undescribed_fields(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from iter_undescribed_fields(field, f"{path}.{name}")


@pytest.mark.parametrize(
    "crd", [crds.build_cluster_policy_crd(), crds.build_gpu_node_crd()], ids=["policy", "node"]
)
def test_every_field_has_a_description(crd):
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]

    assert set(iter_undescribed_fields(schema, "")) == {".apiVersion", ".kind", ".metadata"}


def test_stale_file_check_detects_an_edit(tmp_path, capsys):
    generate.main(check=False, root=tmp_path)
    assert generate.main(check=True, root=tmp_path) == 0

    (tmp_path / "crds/gpunodes.stoker.dev.yaml").write_text("edited")

    assert generate.main(check=True, root=tmp_path) == 1
    assert "crds/gpunodes.stoker.dev.yaml is stale" in capsys.readouterr().out


def test_chart_version_equals_package_version():
    chart = yaml.safe_load((ROOT / "deploy/helm/stoker/Chart.yaml").read_text())

    assert chart["version"] == chart["appVersion"] == __version__
