"""Watches the ClusterPolicy and GPUNode CRDs, on every replica."""

import asyncio
from collections.abc import Callable

from stoker.fleet.crd_versions import CRDView, check_supported
from stoker.kube.client import Client
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import CRDS, GPU_NODES, POLICIES


class UnsupportedCRDVersionError(Exception):
    """A newer release has written the CRDs, and this one would drop unknown fields."""


class CRDWatcher:
    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        # RBAC with resourceNames allows a list only for a single name.
        self._informers = [
            Informer(
                client,
                CRDS,
                CRDView.from_object,
                self._on_crd_change,
                select_by_name(resource.crd_name),
            )
            for resource in (POLICIES, GPU_NODES)
        ]

    async def run(self) -> None:
        """Raises UnsupportedCRDVersionError as soon as a CRD is newer than this release."""
        await asyncio.gather(*(informer.run() for informer in self._informers))

    async def wait_until_synced(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()

    @property
    def has_all_crds(self) -> bool:
        return all(informer.values() for informer in self._informers)

    def is_bundle_trusted(self, bundle: str) -> bool:
        """Return whether `bundle` is the caBundle of each CRD that has a conversion webhook."""
        crds = (crd for informer in self._informers for crd in informer.values())
        return all(not crd.webhook or crd.webhook.get("caBundle") == bundle for crd in crds)

    def _on_crd_change(self, _: str, __: CRDView | None, new: CRDView | None) -> None:
        if new and (message := check_supported(new)):
            raise UnsupportedCRDVersionError(message)
        self._on_change()
