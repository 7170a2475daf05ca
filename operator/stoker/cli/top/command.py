"""stoker top: print the report once, or periodically."""

import asyncio
import json
import time
from contextlib import suppress

import click

from stoker.cli.top import fetch as top_fetch
from stoker.cli.top import render, report
from stoker.cli.top.fetch import NodeSelection
from stoker.cli.top.options import DisplayOptions, NodeFilter
from stoker.cli.top.report import TopReport
from stoker.kube.client import API_ERRORS, Client

_REFRESH_INTERVAL_SECONDS = 5
_RELIST_DELAY_MULTIPLIER = 10


async def show_top(
    client: Client, node_filter: NodeFilter, display: DisplayOptions, *, watch: bool
) -> bool:
    """Print the report and return whether it is usable. With `watch`, run until cancelled."""
    await top_fetch.validate_filter(client, node_filter)
    if watch:
        await _watch_top(client, node_filter, display)
    top_report = await _fetch_report(
        await top_fetch.select_nodes(client, node_filter), node_filter, display
    )
    click.echo(_format_output(top_report, display, indent=2))
    return top_report.usable


async def _watch_top(client: Client, node_filter: NodeFilter, display: DisplayOptions) -> None:
    selection, relist_at = await _select_with_expiry(client, node_filter)
    while True:
        text = _format_output(await _fetch_report(selection, node_filter, display), display)
        if display.output == "json":
            click.echo(text)
        else:
            click.clear()
            click.echo(f"{text}\n")
        await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)
        if time.monotonic() > relist_at:
            # Keep the old selection during an API outage. The report shows the failed scrapes.
            with suppress(*API_ERRORS):
                selection, relist_at = await _select_with_expiry(client, node_filter)


async def _select_with_expiry(
    client: Client, node_filter: NodeFilter
) -> tuple[NodeSelection, float]:
    """Return the node selection and when to refresh it. A slower listing is repeated less often."""
    started = time.monotonic()
    selection = await top_fetch.select_nodes(client, node_filter)
    now = time.monotonic()
    return selection, now + (now - started) * _RELIST_DELAY_MULTIPLIER


async def _fetch_report(
    selection: NodeSelection, node_filter: NodeFilter, display: DisplayOptions
) -> TopReport:
    return report.build_report(
        await top_fetch.scrape_nodes(selection),
        selection.matching_count,
        node_filter.namespace,
        display.sort,
    )


def _format_output(
    top_report: TopReport, display: DisplayOptions, indent: int | None = None
) -> str:
    if display.output == "json":
        return json.dumps(top_report.to_wire(), indent=indent)
    return render.render_report(top_report, by_pod=display.by_pod)
