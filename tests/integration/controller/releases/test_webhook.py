"""The conversion webhook's certificates and request validation."""

import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from stoker.controller.webhook import certificates, server
from stoker.kube.resources import CRDS, POLICIES, SECRETS
from tests.support import v1alpha1_release
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

HOST = "stoker-webhook.stoker.svc"


def get_served_certificate(port):
    return ssl.get_server_certificate(("127.0.0.1", port)).encode()


def put_secret(cluster, files):
    data = {name: b64encode(content).decode() for name, content in files.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "data": data}
    cluster.apply(secret | {"metadata": {"name": "stoker-webhook", "namespace": "stoker"}})


def is_conversion_working(cluster):
    return cluster.apply(v1alpha1_release.POLICY, "--dry-run=server", check=False).returncode == 0


def test_due_certificate_is_rotated_without_restart(cluster, install_chart):
    controller = install_chart()
    wait_until(lambda: controller.fetch("/readyz") is not None)
    wait_until(lambda: is_conversion_working(cluster))
    due = certificates.rotate_certificates(
        {}, HOST, datetime.now(UTC) - certificates.ROTATION_PERIOD
    )

    put_secret(cluster, due)

    wait_until(lambda: get_served_certificate(install_chart.port) == due["next.crt"])

    def is_trusted():
        webhook = cluster.read(CRDS, POLICIES.crd_name)["spec"]["conversion"]["webhook"]
        return due["next.crt"] in b64decode(webhook["clientConfig"]["caBundle"])

    wait_until(is_trusted)
    wait_until(lambda: is_conversion_working(cluster))
    assert "v1alpha1 ClusterPolicy is deprecated" in cluster.apply(v1alpha1_release.POLICY).stderr


def test_cert_manager_secret_is_loaded_and_not_written(cluster, install_chart):
    controller = install_chart("webhook.certificates=CertManager")
    wait_until(lambda: cluster.apply(make_policy(), check=False).returncode == 0)

    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady", "False", "WebhookUnavailable")
    assert (
        controller.fetch("/readyz"),
        cluster.read(SECRETS.in_namespace("stoker"), "stoker-webhook"),
    ) == (None, None)

    for _ in ("issued", "renewed"):
        pair = certificates.KeyPair.issue(HOST, datetime.now(UTC))
        put_secret(
            cluster, {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": pair.certificate}
        )
        cluster.wait_for_condition("gpupolicy", "default", "CRDsReady")
        wait_until(lambda: get_served_certificate(install_chart.port) == pair.certificate)  # noqa: B023
        wait_until(lambda: is_conversion_working(cluster))
    wait_until(lambda: controller.fetch("/readyz") is not None)


def test_webhook_rejects_invalid_requests(cluster, install_chart):
    controller = install_chart()
    wait_until(lambda: controller.fetch("/readyz") is not None)
    tls = ssl.create_default_context(cadata=get_served_certificate(install_chart.port).decode())
    tls.check_hostname = False
    bodies = {
        b"{": 400,
        b"[" * 99999: 400,
        b'{"request": 7}': 400,
        bytes(server.MAX_REQUEST_BYTES + 1): 413,
    }

    for body, status in bodies.items():
        with pytest.raises(HTTPError, match=str(status)):
            urlopen(f"https://127.0.0.1:{install_chart.port}/convert", body, context=tls)
