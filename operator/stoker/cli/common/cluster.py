"""Connection handling and object lookups for the commands that use a cluster."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from stoker.api.base import Object
from stoker.cli.common.errors import CommandError, InputError
from stoker.cli.common.formatting import format_suggestion
from stoker.kube.client import API_ERRORS, ApiError, Client, Query
from stoker.kube.kubeconfig import KubeconfigError, load_connection
from stoker.kube.resources import NODES, Resource

NON_TERMINAL_POD_FIELDS = ("status.phase!=Succeeded", "status.phase!=Failed")

_NAME_PATTERN = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")


def run_with_client[T](
    kubeconfig: str | None, context: str | None, operation: Callable[[Client], Awaitable[T]]
) -> T:
    """Run `operation` with an API client and return its result.

    Raises InputError if no cluster is configured, and CommandError if a request fails.
    """
    try:
        connection = load_connection(kubeconfig, context)
    except KubeconfigError as error:
        raise InputError(
            f"no cluster is configured ({error}). Set KUBECONFIG or pass "
            "--kubeconfig; on K3s the file is /etc/rancher/k3s/k3s.yaml."
        ) from None

    async def connect_and_run() -> T:
        async with Client(connection) as client:
            return await operation(client)

    try:
        return asyncio.run(connect_and_run())
    except API_ERRORS as error:
        raise CommandError(_format_api_error(error, connection.server)) from None


def _format_api_error(error: Exception, server: str) -> str:
    if not isinstance(error, ApiError):
        return f"cannot reach {server}: {str(error) or 'no response'}. Does `kubectl version` work?"
    if error.status == HTTPStatus.NOT_FOUND:
        return (
            f"Stoker is not installed on {server}, or is older than this command. "
            "Use `make deploy`, or `stoker-lab install`."
        )
    return f"{server} rejected the request: {error}"


def build_field_query(*requirements: str) -> Query:
    return {"fieldSelector": ",".join(requirements)}


def get_name(item: Object) -> str:
    return str(item["metadata"]["name"])


async def list_names(client: Client, resource: Resource) -> list[str]:
    return [get_name(item) async for item in client.iter_objects(resource)]


def is_valid_name(name: str) -> bool:
    """Return whether `name` is safe in a URL or a field selector, which ".." is not."""
    return _NAME_PATTERN.fullmatch(name) is not None


def check_namespace(name: str) -> None:
    if not is_valid_name(name):
        raise InputError(f"{name} is not the name of a namespace. See `kubectl get namespaces`.")


async def find_node(client: Client, name: str) -> Object:
    if is_valid_name(name) and (node := await client.get(NODES, name)):
        return node
    hint = format_suggestion(name, await list_names(client, NODES), "See `kubectl get nodes`.")
    raise InputError(f"there is no node {name}. {hint}")
