"""Reads the settings that the chart passes to the controller's pods as environment variables."""

import json
import os
import sys

from stoker.api import names
from stoker.controller.manager import Ports
from stoker.core.installation import InstallationSettings
from stoker.kube.connection import Connection
from stoker.kube.lease_state import LeaseState


def get_connection() -> Connection:
    if "KUBECONFIG" not in os.environ:
        return Connection.from_service_account()
    from stoker.kube.kubeconfig import load_connection  # Imports the large official client.

    return load_connection()


def get_installation() -> InstallationSettings:
    """Return the chart's settings. The image has its own variable, so that kustomize can set it."""
    provided = json.loads(os.environ["STOKER_INSTALLATION"])
    settings = InstallationSettings.model_validate(provided | {"image": os.environ["STOKER_IMAGE"]})
    if (pod_namespace := os.environ.get("POD_NAMESPACE", settings.namespace)) != settings.namespace:
        sys.exit(
            f"These manifests were rendered for the namespace {settings.namespace}, and run in "
            f"{pod_namespace}. Render them with `helm template --namespace {pod_namespace}`."
        )
    return settings


def create_lease_state() -> LeaseState:
    # The identity is the pod's name, so a restarted container reacquires its Lease immediately.
    return LeaseState(os.environ["POD_NAME"], int(os.environ["STOKER_LEASE_SECONDS"]))


def get_ports(installation: InstallationSettings) -> Ports:
    return Ports(
        int(os.environ.get("STOKER_HEALTH_PORT", names.HEALTH_PORT)),
        int(os.environ.get("STOKER_METRICS_PORT", names.METRICS_PORT)),
        int(os.environ.get("STOKER_WEBHOOK_PORT", installation.webhook.port)),
    )
