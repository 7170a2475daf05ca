"""Kubernetes Events, for `kubectl describe`."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Literal

import structlog

from stoker.api import names
from stoker.kube.client import API_ERRORS, ApiError, Client
from stoker.kube.resources import EVENTS, Resource

log = structlog.get_logger(__name__)

_MAX_MESSAGE_LENGTH = 1024


async def record_event(
    client: Client,
    resource: Resource,
    name: str,
    uid: str,
    reason: str,
    message: str,
    *,
    warning: bool = False,
    deduplication_key: str | None = None,
) -> Literal["created", "exists", "failed"]:
    """Create an Event for the object `name`. A failure is only logged: the status is authoritative.

    Calls with the same `deduplication_key`, such as a UID, create one Event.
    """
    log.info(message, kind=resource.kind, name=name, reason=reason)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    prefix = f"{name[:200].rstrip('.-')}-"
    event = {
        "metadata": {"name": prefix + deduplication_key}
        if deduplication_key
        else {"generateName": prefix},
        "involvedObject": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": name,
            "namespace": resource.namespace,
            "uid": uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MAX_MESSAGE_LENGTH],
        "source": {"component": names.CONTROLLER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        # Events about cluster-scoped objects live in the default namespace.
        await client.create(EVENTS.in_namespace(resource.namespace or "default"), event)
    except API_ERRORS as error:
        if isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT:
            return "exists"
        log.warning("event not recorded", error=repr(error))
        return "failed"
    return "created"
