"""The controller's Deployment, as the owner of the controller's Lease and Secret."""

import time
from math import inf

from stoker.api import names
from stoker.api.base import Object
from stoker.kube.client import Client
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import DEPLOYMENTS

# A deleted Deployment remains the owner while its pods stop, so that objects created in that time
# are garbage-collected. The time is limited, because orphaned pods would keep losing their Lease.
_GRACE_SECONDS = 10


class DeploymentOwner:
    """With this owner, Kubernetes deletes the Lease and the Secret after any uninstall."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._owners: list[Object] = []
        self._expires_at = inf
        deployments = DEPLOYMENTS.in_namespace(namespace)
        self._informer = Informer(
            client,
            deployments,
            _build_owner_reference,
            self._on_change,
            select_by_name(names.CONTROLLER),
        )

    async def run(self) -> None:
        await self._informer.run()

    async def wait_until_synced(self) -> None:
        await self._informer.synced.wait()

    def get_owner_references(self) -> list[Object]:
        return self._owners if time.monotonic() < self._expires_at else []

    def _on_change(self, _: str, __: Object | None, new: Object | None) -> None:
        if new:
            self._owners, self._expires_at = [new], inf
        else:
            self._expires_at = time.monotonic() + _GRACE_SECONDS


def _build_owner_reference(deployment: Object) -> Object:
    identity = {key: deployment["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": DEPLOYMENTS.api_version, "kind": DEPLOYMENTS.kind, **identity}
