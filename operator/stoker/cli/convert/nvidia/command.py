"""Converts NVIDIA's documents: the policy goes to standard output, the report to standard error."""

import json
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import click

from stoker.cli.bundle import redact
from stoker.cli.common import yaml_loader
from stoker.cli.common.formatting import escape_control_characters
from stoker.cli.convert import raw_yaml
from stoker.cli.convert.nvidia import render
from stoker.cli.convert.nvidia.context import InputParsers
from stoker.cli.convert.nvidia.converter import convert_documents
from stoker.cli.convert.nvidia.inputs import detect_format, suggest_kind
from stoker.cli.convert.nvidia.report import ConversionError
lazy from stoker.cli.common.cluster import check_namespace, run_with_client
lazy from stoker.cli.convert.nvidia.cluster_reader import fetch_nvidia_objects


class ConnectionOptions(NamedTuple):
    kubeconfig: str | None
    context: str | None
    namespace: str | None


def load_raw_objects(parsed: list[yaml_loader.Document]) -> list[Any]:
    """Return the objects with lists unpacked, and each scalar as its source text (580.10)."""
    return [
        item
        for document in parsed
        for item in _unpack_lists(raw_yaml.load_raw_value(document.node))
    ]


def has_nvidia_config(parsed: list[yaml_loader.Document]) -> bool:
    items = (item for document in parsed for item in _unpack_lists(document.value))
    return any(detect_format(item) or suggest_kind(item) for item in items)


def run_conversion(
    named_objects: list[tuple[str, Any]], cluster: ConnectionOptions | None, output: str
) -> bool:
    try:
        live = (
            [("the cluster", item) for item in _fetch_cluster_objects(cluster)] if cluster else []
        )
        conversion = convert_documents(
            [*live, *named_objects], InputParsers(_parse_embedded_yaml, redact.is_secret)
        )
    except ConversionError as error:
        click.echo(escape_control_characters(str(error)), err=True)
        return False
    if output == "json":
        click.echo(json.dumps(render.render_json(conversion), indent=2))
    else:
        click.echo(render.render_policy(conversion), nl=False)
        sys.stdout.flush()
        click.echo(render.render_report(conversion), err=True)
    return True


def _fetch_cluster_objects(cluster: ConnectionOptions) -> list[Any]:
    if cluster.namespace:
        check_namespace(cluster.namespace)
    return run_with_client(
        cluster.kubeconfig,
        cluster.context,
        lambda client: fetch_nvidia_objects(client, cluster.namespace),
    )


def _unpack_lists(document: Any) -> Iterator[Any]:
    for element in document if isinstance(document, list) else [document]:
        yield from (item for item in yaml_loader.get_list_items(element) if item not in (None, {}))


def _parse_embedded_yaml(text: str) -> Any:
    try:
        items = load_raw_objects(yaml_loader.parse_documents(text))
    except yaml_loader.ManifestError as error:
        raise ConversionError(str(error)) from None
    if len(items) > 1:
        raise ConversionError("it contains several documents; keep one")
    return items[0] if items else None
