"""Installation settings, which the chart passes to the controller. They are not in the policy."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from stoker.api import names
from stoker.api.base import Model


class CRDs(Model):
    manage: bool = True


class Webhook(Model):
    port: int = names.WEBHOOK_PORT
    certificates: Literal["Stoker", "CertManager"] = "Stoker"


class Paths(Model):
    """Directories on the nodes. The agent detects any that is empty."""

    kubelet: str = ""
    cdi_static: str = ""
    cdi_dynamic: str = ""


class InstallationSettings(Model):
    model_config = ConfigDict(extra="forbid")

    namespace: str
    image: str
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: list[dict[str, str]] = Field(default_factory=list)
    log_level: str = "info"
    service_account: str = "stoker-agent"
    priority_class_name: str = ""
    resources: dict[str, Any] = Field(default_factory=dict)
    tolerations: list[dict[str, Any]] = Field(default_factory=list)
    label_namespace: bool = True
    crds: CRDs = CRDs()
    webhook: Webhook = Webhook()
    paths: Paths = Paths()
