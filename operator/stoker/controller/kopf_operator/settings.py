"""kopf's settings, which keep it from storing any state in the cluster."""

import logging
from collections.abc import Iterator

import kopf

from stoker.api.base import GROUP
from stoker.kube import client, informer
from stoker.kube.connection import CONNECT_TIMEOUT_SECONDS
from stoker.process.backoff import iter_backoff_delays

FINALIZER = f"{GROUP}/kopf"
"""No handler needs a finalizer, so kopf removes this one. The default is other operators' too."""


class _EndlessBackoff:
    """kopf iterates over this once for each request."""

    def __iter__(self) -> Iterator[float]:
        return iter_backoff_delays(informer.MIN_BACKOFF_SECONDS, informer.MAX_BACKOFF_SECONDS)


class _NoDiffBase(kopf.DiffBaseStorage):
    """The default parses an annotation that any user can set, and fails if it is not JSON."""

    def fetch(self, *, body: kopf.Body) -> None:
        return None

    def store(self, *, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        return None


def create_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None  # It would send SIGKILL to the process.
    settings.peering.standalone = True  # The Lease elects the leader.
    settings.scanning.disabled = True  # It would need RBAC to list and watch all CRDs.
    settings.posting.enabled = False
    settings.persistence.finalizer = FINALIZER
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.networking.error_backoffs = _EndlessBackoff()
    settings.networking.connect_timeout = CONNECT_TIMEOUT_SECONDS
    settings.networking.request_timeout = client.REQUEST_TIMEOUT_SECONDS
    settings.watching.server_timeout = watch_seconds = min(informer.WATCH_SECONDS)
    settings.watching.client_timeout = watch_seconds + client.WATCH_GRACE_SECONDS
    settings.watching.chunk_size = None  # KopfMiddleware needs each list in one response.
    return settings


def configure_logging() -> None:
    """Enable kopf's log only at the debug level.

    It has a traceback for each routine restart, and KopfMiddleware and KopfOperator log the causes.
    """
    is_debug = logging.getLogger("stoker").isEnabledFor(logging.DEBUG)
    logging.getLogger("kopf").setLevel(logging.INFO if is_debug else logging.CRITICAL)
