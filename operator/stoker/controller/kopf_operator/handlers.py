"""kopf's login and event handlers."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import kopf

from stoker.api.base import GROUP, Object
from stoker.kube.connection import Connection
from stoker.kube.resources import Resource

type EventCallback = Callable[[Resource, str, Object], None]


def create_registry(
    connection: Connection,
    middleware: aiohttp.ClientMiddlewareType,
    sessions: AsyncExitStack,
    resources: Iterable[Resource],
    on_event: EventCallback,
) -> kopf.OperatorRegistry:
    """Return the handlers for one run of kopf. `sessions` closes the sessions of its logins.

    Unlike kopf's other handlers, `on.event` needs no annotation or finalizer on the object.
    """
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        session = await sessions.enter_async_context(connection.create_session(middleware))
        return kopf.AiohttpSession(server=connection.server, aiohttp_session=session)

    async def handle_event(**arguments: Any) -> None:
        event, resource = arguments["event"], arguments["param"]
        if event["type"] is not None:  # None is an item of a list, which the store already has.
            on_event(resource, event["type"], event["object"])

    for resource in resources:
        selector = GROUP, resource.version, resource.plural
        kopf.on.event(*selector, param=resource, registry=registry)(handle_event)
    return registry
