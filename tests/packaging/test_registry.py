import pytest
import yaml

from stoker import __version__
from stoker_lab.cluster.client import Client
from stoker_lab.programs import DEFAULT_KUBERNETES
from tests.support.oci import publish_chart, run_registry

pytestmark = pytest.mark.downloads


def test_chart_round_trips_through_registry(tmp_path):
    client = Client(tmp_path, DEFAULT_KUBERNETES)
    with run_registry(tmp_path / "registry") as address:
        chart = publish_chart(client, address, tmp_path / "package")
        client.helm("pull", chart, "--plain-http", "--untar", "--destination", tmp_path)

    pulled = yaml.safe_load((tmp_path / "stoker/Chart.yaml").read_text())
    assert (pulled["name"], pulled["version"]) == ("stoker", __version__)
