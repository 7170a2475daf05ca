"""The command definitions.

Exit codes: 0 if healthy or degraded, 1 if not usable, 2 for invalid input. Implementations are
imported on first use, because the Kubernetes client is slow to import.
"""

import json
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import click

from stoker import __version__
from stoker.cli.bundle import limits
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import escape_control_characters
from stoker.cli.doctor.command import doctor
from stoker.cli.top.options import MAX_NODES, SORT_KEYS, DisplayOptions, NodeFilter
lazy from stoker.api.base import Model
lazy from stoker.cli.adopt.command import AdoptOptions, migrate_nodes
lazy from stoker.cli.bundle.command import create_bundle
lazy from stoker.cli.common.cluster import run_with_client
lazy from stoker.cli.convert.command import convert_files
lazy from stoker.cli.convert.nvidia.command import ConnectionOptions
lazy from stoker.cli.explain.command import (
    fetch_node_explanation,
    fetch_pod_explanation,
    parse_target,
)
lazy from stoker.cli.explain.render import render_node, render_pod
lazy from stoker.cli.plan.fetch import fetch_snapshot
lazy from stoker.cli.plan.planner import build_plan
lazy from stoker.cli.plan.render import render_plan
lazy from stoker.cli.status.command import show_status
lazy from stoker.cli.top.command import show_top
lazy from stoker.cli.validate import read_policies, validate_file
lazy from stoker.cli.withdraw import restore_gpu, withdraw_gpu
lazy from stoker.kube.kubeconfig import get_default_namespace

_MAX_REASON_LENGTH = 200

_add_output_option = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Output format."
)


def _add_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    add_kubeconfig = click.option(
        "--kubeconfig", help="The kubeconfig to use, instead of kubectl's default."
    )
    add_context = click.option("--context", help="The kubeconfig context to use.")
    return add_kubeconfig(add_context(_add_output_option(command)))


def _print_report(output: str, report: Model, text: str) -> None:
    click.echo(json.dumps(report.to_wire(), indent=2) if output == "json" else text)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="stoker")
def main() -> None:
    """Inspect and manage a cluster's GPUs with Stoker, and check hosts and policies."""


main.add_command(doctor)


@main.command()
@click.option("-w", "--watch", is_flag=True, help="Print the status again on every change.")
@_add_cluster_options
def status(watch: bool, kubeconfig: str | None, context: str | None, output: str) -> None:
    """Show the policy, its rollouts and each GPU node, with the cause and fix of any problem.

    Exits 0 if the policy is Ready, even if degraded, and 1 otherwise.
    """
    try:
        is_ready = run_with_client(
            kubeconfig, context, lambda client: show_status(client, output, watch=watch)
        )
    except KeyboardInterrupt:
        sys.exit(0 if watch else 130)
    sys.exit(0 if is_ready else 1)


@main.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option("-p", "--pods", is_flag=True, help="Print a row for each pod instead of each GPU.")
@click.option("-n", "--namespace", help="Show only this namespace's pods and their GPUs.")
@click.option("-l", "--selector", help="Label selector for the nodes, as in kubectl.")
@click.option(
    "--max-nodes",
    type=click.IntRange(min=1),
    help=f"Maximum number of nodes to read, in name order. Default: {MAX_NODES}, or all named.",
)
@click.option(
    "--sort",
    type=click.Choice(SORT_KEYS),
    default="name",
    help="The column to sort by. Numbers sort in descending order.",
)
@click.option("-w", "--watch", is_flag=True, help="Refresh every 5 seconds.")
@_add_cluster_options
def top(
    nodes: tuple[str, ...],
    pods: bool,
    namespace: str | None,
    selector: str | None,
    max_nodes: int | None,
    sort: str,
    watch: bool,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Show the utilization of each GPU and the pods that use it. Does not need Prometheus.

    Exits 0 if an agent returned metrics or the namespace has no GPU pod, and 1 otherwise.
    """
    node_filter = NodeFilter(nodes, selector, namespace, max_nodes or len(nodes) or MAX_NODES)
    display = DisplayOptions(pods, sort, output)
    try:
        is_usable = run_with_client(
            kubeconfig, context, lambda client: show_top(client, node_filter, display, watch=watch)
        )
    except KeyboardInterrupt:
        sys.exit(0 if watch else 130)
    sys.exit(0 if is_usable else 1)


@main.command()
@click.argument("subject", metavar="NODE|pod/NAME", nargs=-1, required=True)
@click.option("-n", "--namespace", help="The pod's namespace, instead of the context's.")
@_add_cluster_options
def explain(
    subject: tuple[str, ...],
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Explain the state of a node, or why a pod is Pending.

    Exits 0 if the node can run GPU pods or the pod is Running or Succeeded, and 1 otherwise.
    """
    kind, name = parse_target("/".join(subject))
    if kind == "node":
        node = run_with_client(
            kubeconfig, context, lambda client: fetch_node_explanation(client, name)
        )
        _print_report(output, node, render_node(node))
        sys.exit(0 if node.usable else 1)
    pod = run_with_client(
        kubeconfig,
        context,
        lambda client: fetch_pod_explanation(
            client, namespace or get_default_namespace(kubeconfig, context), name
        ),
    )
    _print_report(output, pod, render_pod(pod))
    sys.exit(0 if pod.usable else 1)


@main.command()
@click.argument("uuid")
@click.option("--reason", default="", help="A note to show in the GPU's status.")
@_add_cluster_options
def withdraw(
    uuid: str, reason: str, kubeconfig: str | None, context: str | None, output: str
) -> None:
    """Mark a GPU unhealthy until it is restored. Pods that already use it keep running."""
    if len(reason) > _MAX_REASON_LENGTH:
        raise InputError(
            f"--reason has {len(reason)} characters. Shorten it to {_MAX_REASON_LENGTH}."
        )
    request = run_with_client(
        kubeconfig, context, lambda client: withdraw_gpu(client, uuid, reason)
    )
    _print_report(output, request, request.to_text())


@main.command()
@click.argument("uuid")
@_add_cluster_options
def restore(uuid: str, kubeconfig: str | None, context: str | None, output: str) -> None:
    """Make a withdrawn or quarantined GPU allocatable again, once it passes validation."""
    request = run_with_client(kubeconfig, context, lambda client: restore_gpu(client, uuid))
    _print_report(output, request, request.to_text())


@main.command()
@click.option(
    "--node",
    "nodes",
    metavar="NAME",
    multiple=True,
    help=f"A node to inspect; may be repeated. Default: {limits.MAX_NODES}, unhealthy ones first.",
)
@click.option(
    "-f",
    "--file",
    type=click.Path(path_type=Path),
    help="The new file to write, instead of stoker-bundle-TIME.tar.gz.",
)
@click.option("-n", "--namespace", help="Stoker's namespace, if its controller cannot be found.")
@_add_cluster_options
def bundle(
    nodes: tuple[str, ...],
    file: Path | None,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Write a tar.gz of status, Events, logs, metrics and hardware recordings, with no Secrets.

    Exits 0 once it is written, and lists what could not be collected.
    """
    node_names = list(dict.fromkeys(nodes))
    if len(node_names) > limits.MAX_NODES:
        raise InputError(
            f"--node names {len(node_names)} nodes. A bundle holds at most {limits.MAX_NODES}."
        )
    contents = run_with_client(
        kubeconfig, context, lambda client: create_bundle(client, file, node_names, namespace)
    )
    _print_report(output, contents, contents.to_text())


@main.command()
@click.option(
    "-f",
    "--file",
    required=True,
    type=click.Path(allow_dash=True),
    help="The file with the ClusterPolicy, or - for standard input.",
)
@_add_cluster_options
def plan(file: str, kubeconfig: str | None, context: str | None, output: str) -> None:
    """Show how applying a policy would affect drivers, GPUs and pods. Changes nothing.

    Exits 0 if the rollout can start, 1 if it would stall immediately, and 2 for an invalid file.
    """
    report, policies = read_policies(_parse_input_path(file))
    for line in report.format_problems():
        click.echo(escape_control_characters(line), err=True)
    if not report.valid:
        sys.exit(2)
    result = build_plan(
        policies, run_with_client(kubeconfig, context, fetch_snapshot), datetime.now(UTC)
    )
    _print_report(output, result, render_plan(result))
    sys.exit(1 if result.stalls else 0)


@main.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Print what would happen, and change nothing.")
@click.option("--undo", is_flag=True, help="Migrate adopted nodes back to NVIDIA's stack.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(min=1),
    help="How long to wait for one step of a node. By default, spec.rollout.drainTimeoutSeconds "
    "limits a drain, and installTimeoutSeconds any other step.",
)
@_add_cluster_options
def adopt(
    nodes: tuple[str, ...],
    dry_run: bool,
    undo: bool,
    timeout: int | None,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Migrate nodes from NVIDIA's GPU stack, within the rollout budget. Defaults to all nodes.

    Safe to interrupt and run again. Exits 0 if every node is or could be migrated, and 1 otherwise.
    """

    def print_progress(message: str) -> None:
        click.echo(escape_control_characters(message), err=True)

    options = AdoptOptions("GiveBack" if undo else "Adopt", nodes, dry_run, timeout)
    try:
        report = run_with_client(
            kubeconfig, context, lambda client: migrate_nodes(client, options, print_progress)
        )
    except KeyboardInterrupt:
        print_progress(
            "Interrupted. A partly migrated node stays cordoned until this is run again."
        )
        sys.exit(130)
    _print_report(output, report, report.to_text())
    sys.exit(0 if report.is_successful else 1)


@main.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True)
)
@_add_output_option
def validate(files: tuple[str, ...], output: str) -> None:
    """Validate the ClusterPolicy or counters in each FILE offline. Use - for standard input.

    Counters can be a .csv file or a ConfigMap. Exits 0 if all are valid, and 2 otherwise.
    """
    reports = [validate_file(_parse_input_path(name)) for name in files]
    if output == "json":
        click.echo(json.dumps([report.to_wire() for report in reports], indent=2))
    else:
        for report in reports:
            for line in report.format_lines():
                click.echo(escape_control_characters(line), err=not report.valid)
    sys.exit(0 if all(report.valid for report in reports) else 2)


@main.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))
@click.option("-i", "--in-place", is_flag=True, help="Rewrite each Stoker manifest FILE in place.")
@click.option("--from-cluster", is_flag=True, help="Read NVIDIA's configuration from the cluster.")
@click.option("-n", "--namespace", help="The namespace of NVIDIA's operator, if not in its status.")
@_add_cluster_options
def convert(
    files: tuple[str, ...],
    in_place: bool,
    from_cluster: bool,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Convert NVIDIA's configuration to a policy, or a Stoker manifest to the newest API.

    Reads NVIDIA's ClusterPolicy, NVIDIADrivers, chart values, and configs of the device plugin and
    mig-parted. Prints the policy, and on standard error the result for each field.

    A Stoker manifest keeps its comments and other objects, and no defaults are added.

    Use - for standard input. Exits 0, 1 if the cluster cannot be read, or 2 for invalid input.
    """
    if not files and not from_cluster:
        raise InputError("Name a FILE, or - for standard input, or add --from-cluster.")
    if in_place and "-" in files:
        raise InputError("--in-place cannot rewrite standard input. Name a file, or leave it out.")
    if in_place and from_cluster:
        raise InputError("--in-place cannot rewrite a cluster. Leave it out.")
    if (namespace or kubeconfig or context) and not from_cluster:
        raise InputError("--namespace, --kubeconfig and --context need --from-cluster. Add it.")
    cluster = ConnectionOptions(kubeconfig, context, namespace) if from_cluster else None
    paths = [_parse_input_path(name) for name in files]
    sys.exit(0 if convert_files(paths, in_place=in_place, output=output, cluster=cluster) else 2)


def _parse_input_path(name: str) -> Path | None:
    return None if name == "-" else Path(name)
