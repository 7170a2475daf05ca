"""Sets the Pod Security label that admits the agent's pods to Stoker's namespace."""

from collections.abc import Callable

import structlog

from stoker.api.base import Object
from stoker.core.installation import InstallationSettings
from stoker.kube.client import FIELD_MANAGER, ApiError, Client
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import NAMESPACES

log = structlog.get_logger(__name__)

ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"


class NamespaceReconciler:
    """Helm cannot label a namespace that it did not create. A level that an admin set is kept."""

    def __init__(
        self, client: Client, installation: InstallationSettings, on_change: Callable[[], None]
    ) -> None:
        self._client = client
        self._is_enabled = installation.label_namespace
        self._name = name = installation.namespace
        self._informer = Informer(
            client, NAMESPACES, _get_label_owner, lambda *_: on_change(), select_by_name(name)
        )
        self._rejected_version: str | None = None

    async def run(self) -> None:
        await self._informer.run()

    async def wait_until_synced(self) -> None:
        await self._informer.synced.wait()

    async def reconcile(self, *, is_label_desired: bool) -> None:
        """Add or remove the label.

        A rejection, as on Rancher, is only logged: pods may not need it.
        """
        if not self._is_enabled or self._informer.get(self._name) != (
            "unset" if is_label_desired else "stoker"
        ):
            return
        if (version := self._informer.get_version(self._name)) == self._rejected_version:
            return
        patch = {
            "metadata": {"labels": {ENFORCE_LABEL: "privileged" if is_label_desired else None}}
        }
        try:
            self._informer.record_write(
                await self._client.merge_patch(NAMESPACES, self._name, patch, version)
            )
        except ApiError as error:
            if not error.is_permanent:
                raise
            self._rejected_version = version
            log.warning("namespace label rejected", label=ENFORCE_LABEL, error=str(error))


def _get_label_owner(namespace: Object) -> str:
    metadata = namespace["metadata"]
    if ENFORCE_LABEL not in metadata.get("labels", {}):
        return "unset"
    managers = {
        entry["manager"]
        for entry in metadata.get("managedFields", ())
        if f"f:{ENFORCE_LABEL}"
        in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:labels", {})
    }
    return "stoker" if managers == {FIELD_MANAGER} else "external"
