"""A real OCI registry, with no TLS and no accounts."""

import re
from contextlib import contextmanager

import yaml

from stoker_lab import project
from stoker_lab.cluster.server_process import run_server
from stoker_lab.programs import program

CHART = project.get_root() / "deploy/helm/stoker"


@contextmanager
def run_registry(directory):
    """Yields "127.0.0.1:PORT", in the caller's network namespace."""
    directory.mkdir(parents=True, exist_ok=True)
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "registry-data"}},
        # The server chooses the port, so nobody can take it first.
        "http": {"addr": "127.0.0.1:0"},
    }
    (directory / "registry.yaml").write_text(yaml.safe_dump(settings))
    log = directory / "registry.log"

    def find_listen_address():
        return re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text())

    with run_server(
        [str(program("docker-registry")), "serve", "registry.yaml"], log, find_listen_address
    ):
        yield find_listen_address()[1]


def publish_chart(client, address, directory) -> str:
    """Package the chart into `directory` and push it. Helm needs --plain-http to pull it."""
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    client.helm("package", CHART, "--destination", directory)
    charts = f"oci://{address}/charts"
    client.helm("push", directory / f"stoker-{version}.tgz", charts, "--plain-http")
    return f"{charts}/stoker"
