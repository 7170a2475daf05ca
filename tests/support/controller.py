"""Runs the controller as a local process, without a pod."""

import json
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.request import urlopen

import yaml

from stoker.core.installation import InstallationSettings
from tests.support.cluster import ROOT


class Controller:
    """The controller's process, with the chart's settings and its service account's rights."""

    def __init__(self, cluster, directory, settings):
        directory.mkdir(parents=True)
        config = yaml.safe_load(cluster.client.kubeconfig.read_text())
        token = cluster.kubectl("create", "token", "stoker-controller", "-nstoker").stdout
        self.directory, self.token = directory, token.strip()
        self.server = config["clusters"][0]["cluster"]["server"]
        config["users"][0]["user"] = {"token": self.token}
        (directory / "kubeconfig").write_text(json.dumps(config))
        pod = cluster.get("deployment", "stoker-controller", "stoker")["spec"]["template"]["spec"]
        self.environment = {
            variable["name"]: variable["value"]
            for variable in pod["containers"][0]["env"]
            if "value" in variable
        }
        self.environment["KUBECONFIG"] = str(directory / "kubeconfig")
        self.environment |= {"POD_NAME": directory.name, **settings}
        self.log = directory / "log"
        self.start()

    @property
    def installation(self):
        provided = json.loads(self.environment["STOKER_INSTALLATION"])
        return InstallationSettings.model_validate(
            provided | {"image": self.environment["STOKER_IMAGE"]}
        )

    def get_command(self):
        return [sys.executable, "-m", "stoker.controller"]

    def start(self):
        with socket.create_server(("", 0)) as one, socket.create_server(("", 0)) as other:
            self.port, self.metrics_port = one.getsockname()[1], other.getsockname()[1]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.get_command(),
                env={"STOKER_WEBHOOK_PORT": "0"}
                | self.environment
                | {"STOKER_HEALTH_PORT": str(self.port)}
                | {"STOKER_METRICS_PORT": str(self.metrics_port)},
                stderr=log,
            )

    def fetch(self, path):
        """Return the response body.

        On an error, return "" for /metrics and None for other paths.
        """
        port = self.metrics_port if path == "/metrics" else self.port
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()
        return "" if path == "/metrics" else None

    def stop(self):
        self.process.kill()
        self.process.wait()


def install_chart_with_local_webhook(plane):
    """Install the chart with the webhook's Service pointing to a free local port.

    Return the port.
    """
    with socket.create_server(("", 0)) as listener:
        port = listener.getsockname()[1]
    chart, values = ROOT / "deploy/helm/stoker", f"--set=webhook.port={port}"
    plane.helm("install", "stoker", chart, "--namespace=stoker", "--create-namespace", values)
    service_patch = {
        "op": "add",
        "path": "/spec",
        "value": {"type": "ExternalName", "externalName": "localhost"},
    }
    plane.kubectl(
        "patch",
        "service/stoker-webhook",
        "-nstoker",
        "--type=json",
        "-p",
        json.dumps([service_patch]),
    )
    return port
