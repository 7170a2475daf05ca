"""An API server of its own, as these tests change and delete the CRDs."""

import socket
from uuid import uuid4

import pytest
import yaml

from stoker.kube.resources import CRDS
from stoker_lab.cluster import ControlPlane
from tests.integration.controller.fake_nodes import FakeNodes
from tests.support import v1alpha1_release
from tests.support.cluster import KUBERNETES, ROOT
from tests.support.waiting import wait_until

CHART = ROOT / "deploy/helm/stoker"


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("releases"), KUBERNETES) as plane:
        plane.kubectl("create", "namespace", "stoker")
        yield plane


@pytest.fixture(scope="package")
def old_checkout(tmp_path_factory):
    return v1alpha1_release.check_out_release(tmp_path_factory.mktemp("previous"))


@pytest.fixture
def cluster(plane):
    cluster = FakeNodes(plane)
    yield cluster
    cluster.kubectl("delete", "secret", "stoker-webhook", "-nstoker", "--ignore-not-found")
    cluster.kubectl("delete", "nodes,leases,daemonsets,services", "--all", "-nstoker")
    plane.forget("/registry/stoker.dev/")
    cluster.kubectl("delete", "crd", "--all", "--wait=false")

    def are_crds_deleted():
        """The server's finalizer can miss a retry, and then waits 5 minutes or for an edit."""
        remaining_crds = cluster.read(CRDS)["items"]
        if remaining_crds:
            cluster.kubectl(
                "annotate", "crd", "--all", "--overwrite", f"try={uuid4()}", check=False
            )
        return not remaining_crds

    wait_until(are_crds_deleted, interval=0.5)


@pytest.fixture
def install_chart(cluster, replica):
    """Render the chart, with the webhook's Service leading to this machine, and start a replica."""
    with socket.create_server(("", 0)) as free:
        port = free.getsockname()[1]

    def start(*values, reachable=True):
        options = [f"--set={item}" for item in (f"webhook.port={port}", *values)]
        options.append(f"--kube-version={cluster.client.kubernetes}")
        text = cluster.client.helm("template", "stoker", CHART, "-nstoker", *options).stdout
        objects = [
            item for item in yaml.safe_load_all(text) if "cert-manager" not in item["apiVersion"]
        ]
        for item in objects:
            if item["kind"] == "Service":
                item["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        cluster.apply({"apiVersion": "v1", "kind": "List", "items": objects})
        return replica(
            f"only/{len(cluster.list_requests())}",
            {"POD_NAME": "only", "STOKER_WEBHOOK_PORT": str(port * reachable)},
        )

    start.port = port
    return start
