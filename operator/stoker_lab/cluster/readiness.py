"""Readiness checks for a starting lab, and detection of services that exited."""

import base64
import json
import select
import socket
import ssl
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

import yaml

from stoker_lab.cluster.state import LabConfig, LabDirectory, SupervisorDirectory
from stoker_lab.cluster.supervisor import send_command
from stoker_lab.cluster.waiting import build_error_with_logs


class ReadinessClient:
    """A minimal API client. Polling with kubectl would slow down the start that it waits for."""

    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        ca_data = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._context = ssl.create_default_context(cadata=ca_data)
        self._address = cluster["server"].removeprefix("https://")
        self._headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}

    def is_ready(self) -> bool:
        return self._get("/readyz") is not None

    def can_admit_pods(self) -> bool:
        """Whether the controller manager has created the sources of every pod's token volume."""
        return all(
            self._get(f"/api/v1/namespaces/default/{path}")
            for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt")
        )

    def get_ready_boot_id(self, name: str) -> str | None:
        """Return the boot ID of node `name` if it is Ready, without not-ready or unreachable
        taints.
        """
        body = self._get(f"/api/v1/nodes/{name}")
        if body is None:
            return None
        node: dict[str, Any] = json.loads(body)
        conditions = {c["type"]: c["status"] for c in node["status"].get("conditions", [])}
        taints = {taint["key"] for taint in node["spec"].get("taints", [])}
        not_ready_taints = taints & {
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
        }
        if not_ready_taints or conditions.get("Ready") != "True":
            return None
        return str(node["status"]["nodeInfo"]["bootID"])

    def _get(self, path: str) -> bytes | None:
        try:
            with closing(HTTPSConnection(self._address, timeout=5, context=self._context)) as api:
                api.request("GET", path, headers=self._headers)
                response = api.getresponse()
                return response.read() if response.status == 200 else None
        except OSError, HTTPException:
            return None


def check_no_service_exited(
    lab: LabDirectory, config: LabConfig, keepalive_socket: socket.socket
) -> None:
    """Raise LabError if a service exited while the lab starts, since a restart would fail too."""
    poller = select.poll()
    poller.register(keepalive_socket, select.POLLIN)
    if poller.poll(0):
        raise build_error_with_logs("the lab could not start.", lab.get_log_path("init"))
    directories: dict[str, SupervisorDirectory] = {
        f" on node {node.name}": lab.get_node_directory(node.name) for node in config.nodes
    }
    for location, directory in ({"": lab} | directories).items():
        for service in send_command(directory, "status") or ():
            raise build_error_with_logs(
                f"{service}{location} exited while the lab started.",
                directory.get_log_path(service),
            )
