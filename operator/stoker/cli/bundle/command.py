"""Creates a bundle, and reports its contents and omissions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from stoker import __version__
from stoker.api import names
from stoker.api.base import Model, Object
from stoker.cli.bundle import archive, limits, selection
from stoker.cli.bundle.collect import Collector
from stoker.cli.common import partial_results as gaps
from stoker.cli.common.cluster import build_field_query, check_namespace, find_node
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import escape_control_characters, wrap_paragraph
from stoker.cli.common.partial_results import DataUnavailableError, MissingData, MissingDataLog
from stoker.cli.status import command as status_command
from stoker.cli.status.render import StatusReport, get_installer_spec
from stoker.core.text import format_count, format_list
from stoker.kube.client import Client
from stoker.kube.resources import DEPLOYMENTS

_CONTROLLER_QUERY = build_field_query(f"metadata.name={names.CONTROLLER}")
_PRIVACY_NOTICE = (
    "No Secret was read, and env values, tokens and passwords are redacted. Names, "
    "addresses and logs remain, so review it before you share it."
)


class BundleReport(Model):
    file: str
    version: str
    nodes: list[str]
    files: list[str]
    gaps: list[MissingData]

    def to_text(self) -> str:
        size = f"{format_count(len(self.files), 'file')}, {format_count(len(self.nodes), 'node')}"
        lines = [
            escape_control_characters(f"Wrote {self.file}: {size}."),
            *wrap_paragraph(_PRIVACY_NOTICE),
        ]
        return "\n".join([*lines, *gaps.render_missing_data("\nNot collected:", self.gaps)])


async def create_bundle(
    client: Client, path: Path | None, node_names: Sequence[str], namespace: str | None
) -> BundleReport:
    if namespace:
        check_namespace(namespace)
    root_directory = f"stoker-bundle-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    path = path or Path(f"{root_directory}.tar.gz")
    missing_data, status_report = MissingDataLog(), StatusReport([], {})
    with archive.create_archive(path, root_directory) as bundle:
        await client.ping()
        for name in node_names:
            with missing_data.record_errors(f"the Node {name}"):
                await find_node(client, name)
        with missing_data.record_errors("status.txt"):
            status_report = await status_command.fetch_status(client)
            bundle.register_secrets(_get_driver_configs(status_report))
            bundle.add_text("status.txt", f"{status_report.to_text()}\n".encode())
        nodes = node_names or _select_nodes(status_report, missing_data)
        collector = Collector(client, bundle, missing_data, nodes, status_report.nodes)
        await collector.collect_cluster_objects()
        with missing_data.record_errors("workloads, logs and nodes"):
            await collector.collect_namespace(namespace or await _find_controller_namespace(client))
        contents = BundleReport(
            file=path.name,
            version=__version__,
            nodes=list(nodes),
            files=sorted(bundle.files),
            gaps=sorted(missing_data, key=lambda entry: entry.what),
        )
        bundle.add_index("contents.json", contents.to_wire())
    return contents.model_copy(update={"file": str(path)})


def _get_driver_configs(status_report: StatusReport) -> list[Object]:
    """Return every object with a driver configuration, including superseded ones."""
    installers = filter(None, map(get_installer_spec, status_report.nodes.values()))
    return [
        *(policy.spec for policy in status_report.policies),
        *(policy.status.to_wire() for policy in status_report.policies),
        *(installer.to_wire() for installer in installers),
    ]


def _select_nodes(status_report: StatusReport, missing_data: MissingDataLog) -> list[str]:
    ranked = selection.sort_unhealthy_first(
        {name: node.status for name, node in status_report.nodes.items()}
    )
    if omitted := ranked[limits.MAX_NODES :]:
        cause = (
            f"a bundle includes {limits.MAX_NODES} nodes, unhealthy ones first; choose with --node"
        )
        missing_data.record(f"the nodes {format_list(omitted)}", cause)
    return ranked[: limits.MAX_NODES]


async def _find_controller_namespace(client: Client) -> str:
    controllers = client.iter_objects(DEPLOYMENTS, _CONTROLLER_QUERY)
    namespaces = sorted({deployment["metadata"]["namespace"] async for deployment in controllers})
    if len(namespaces) > 1:
        raise InputError(
            f"Stoker's controller is in {format_list(namespaces)}. Choose one with --namespace."
        )
    if not namespaces:
        raise DataUnavailableError(
            "no namespace has Stoker's controller; name one with --namespace"
        )
    return str(namespaces[0])
