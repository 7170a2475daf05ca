"""A real Prometheus that scrapes the lab's pods."""

import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import yaml

from stoker_lab.cluster import http_client, network
from stoker_lab.cluster.server_process import run_server
from stoker_lab.cluster.state import LabDirectory
from stoker_lab.errors import LabError
from stoker_lab.programs import program

_DISCOVERY_KEY = "kubernetes_sd_configs"


class Sample(NamedTuple):
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class Prometheus:
    """A client for the server that `Lab.prometheus` starts. A rejected query raises LabError."""

    _lab: LabDirectory
    _address: str
    log: Path

    def query(self, expression: str) -> list[Sample]:
        """Evaluate `expression` at the current time. A scalar is one sample with no labels."""
        data = self.api("query", query=expression)
        if data["resultType"] == "scalar":
            return [Sample({}, float(data["result"][1]))]
        if data["resultType"] != "vector":
            raise LabError(f"{expression} returns a {data['resultType']}. Query it with `api`.")
        return [Sample(series["metric"], float(series["value"][1])) for series in data["result"]]

    def label_values(self, label: str, match: str | None = None) -> list[str]:
        """Like Grafana's label_values(match, label), which includes stale series."""
        selector = {"match[]": match} if match else {}
        return list(self.api(f"label/{quote(label)}/values", **selector))

    def api(self, path: str, **parameters: str) -> Any:
        """Return the data of an endpoint under /api/v1, such as `targets`, `alerts` or `rules`."""
        return json.loads(self._get(f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def is_ready(self) -> bool:
        try:
            return bool(self._get("/-/ready"))
        except OSError, LabError:
            return False

    def _get(self, path: str) -> str:
        with network.enter_network_namespace(self._lab.lock):
            return http_client.get_text(f"http://{self._address}{path}")


@contextmanager
def run_prometheus(
    lab: LabDirectory,
    scrape_configs: Sequence[Mapping[str, Any]],
    rule_files: Sequence[Path],
    interval: str,
) -> Iterator[Prometheus]:
    server = program("prometheus")  # Download it before entering the isolated network.
    settings = {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [str(Path(path).resolve(strict=True)) for path in rule_files],
        "scrape_configs": [
            _add_credentials(job, lab.controllers_kubeconfig) for job in scrape_configs
        ],
    }
    with ExitStack() as stack:
        directory = Path(
            stack.enter_context(TemporaryDirectory(prefix="prometheus-", dir=lab.path))
        )
        (directory / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        with network.enter_network_namespace(lab.lock):
            address = _find_free_address()
            prometheus = Prometheus(lab, address, directory / "prometheus.log")
            command = [
                str(server),
                "--config.file=prometheus.yaml",
                "--storage.tsdb.path=data",
                f"--web.listen-address={address}",
                "--scrape.discovery-reload-interval=1s",
            ]
            stack.enter_context(run_server(command, prometheus.log, prometheus.is_ready))
        yield prometheus


def _add_credentials(job: Mapping[str, Any], kubeconfig: Path) -> dict[str, Any]:
    """Return `job` with `kubeconfig` added to each Kubernetes service discovery config."""
    credentials = {"kubeconfig_file": str(kubeconfig)}
    return {
        **job,
        _DISCOVERY_KEY: [discovery | credentials for discovery in job.get(_DISCOVERY_KEY, ())],
    }


def _find_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return "{}:{}".format(*probe.getsockname())
