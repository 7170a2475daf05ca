"""stoker status: print the state of the cluster once, or on every change."""

import asyncio
import json
import sys
from contextlib import suppress
from dataclasses import replace

import click
import structlog

from stoker.api.base import Object
from stoker.cli.status.render import StatusReport
from stoker.core.views import GPUNodeView
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.adoption.migration import Direction, MigratingNode
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import GPU_NODES, NODES, POLICIES

_REDRAW_INTERVAL_SECONDS = 0.2
_CORDONED_QUERY = {"fieldSelector": "spec.unschedulable=true"}


async def show_status(client: Client, output: str, *, watch: bool) -> bool:
    """Print the status and return whether the policy is Ready.

    With `watch`, run until cancelled.
    """
    report = await fetch_status(client)
    migrations = await _fetch_migrations(client)
    if watch:
        await _watch_status(client, output, with_nodes=migrations is not None)
    report = replace(report, migrations=migrations or {})
    click.echo(_render_status(report, output, indent=2))
    return report.is_ready


async def fetch_status(client: Client) -> StatusReport:
    policies = [PolicyView.from_object(item) async for item in client.iter_objects(POLICIES)]
    nodes = {
        item["metadata"]["name"]: GPUNodeView.from_object(item)
        async for item in client.iter_objects(GPU_NODES)
    }
    return StatusReport(policies, nodes)


async def _fetch_migrations(client: Client) -> dict[str, Direction] | None:
    """Return each migrating node's direction, or None if the user may not list Nodes."""
    with suppress(ApiError):
        return {
            node["metadata"]["name"]: direction
            async for node in client.iter_objects(NODES, _CORDONED_QUERY)
            if (direction := _get_migration_direction(node))
        }
    return None


def _get_migration_direction(node: Object) -> Direction | None:
    migration = MigratingNode.from_object(node).migration
    return migration.direction if migration else None


async def _watch_status(client: Client, output: str, *, with_nodes: bool) -> None:
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    changed = asyncio.Event()
    policies = Informer(
        client, POLICIES, PolicyView.from_object, lambda *_: changed.set(), optional=True
    )
    nodes = Informer(
        client, GPU_NODES, GPUNodeView.from_object, lambda *_: changed.set(), optional=True
    )
    migrations = Informer(
        client, NODES, _get_migration_direction, lambda *_: changed.set(), _CORDONED_QUERY
    )
    caches = (policies, nodes, migrations) if with_nodes else (policies, nodes)
    cache_tasks = asyncio.gather(*(cache.run() for cache in caches))
    # Retrieve the exception, or asyncio logs a traceback for it after Ctrl-C.
    cache_tasks.add_done_callback(lambda done: done.cancelled() or done.exception())
    for cache in caches:
        await cache.synced.wait()
    last_text = None
    while not cache_tasks.done():
        changed.clear()
        if not (policies.is_served and nodes.is_served):
            raise click.ClickException("Stoker has been uninstalled.")
        report = StatusReport(
            list(policies.values()), dict(nodes.items()), dict(migrations.items())
        )
        text = _render_status(report, output)
        if text != last_text and output == "json":
            click.echo(text)
        elif text != last_text:
            click.clear()
            click.echo(f"{text}\n")
        last_text = text
        await changed.wait()
        await asyncio.sleep(_REDRAW_INTERVAL_SECONDS)
    await cache_tasks


def _render_status(report: StatusReport, output: str, indent: int | None = None) -> str:
    return json.dumps(report.to_json(), indent=indent) if output == "json" else report.to_text()
