"""How long a ComputeDomain takes to form, and in how many writes.

The API server, the chart's rights and admission policy, and the controller are real. Each node is
the agent's own membership code, with a token and connections of its own. All their pods land at
once, and each IMEX daemon is taken to be ready within a second.
"""

import asyncio
import gc
import random
import resource
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from http import HTTPStatus
from pathlib import Path

import click
import structlog

from stoker.api.compute_domain import CLIQUE_SLOT_COUNT, MemberStatus
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import DOMAINS, NODES
from stoker_lab.cluster import ControlPlane
from tests.support.cluster import KUBERNETES, WRITES, Cluster, make_policy
from tests.support.controller import Controller, install_chart_with_local_webhook
from tests.support.domains import make_domain, report_clique, run_membership

LIMIT_SECONDS = 10
_DOMAINS = DOMAINS.in_namespace("default")
_POLL_SECONDS = 0.1


async def _wait_until(check):
    async with asyncio.timeout(600):
        while not check():
            await asyncio.sleep(_POLL_SECONDS)


def _make_node(name):
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }


def _get_clique_name(index):
    return f"00000001-0000-0000-0000-000000000001.{index // CLIQUE_SLOT_COUNT}"


def _count_writes(cluster, since):
    """Count writes by resource. A write that got 429 and was sent again counts once."""
    return Counter(
        event["objectRef"]["resource"]
        for event in cluster.list_requests()[since:]
        if event["verb"] in WRITES and event["objectRef"]["resource"] != "leases"
        if event["responseStatus"]["code"] != HTTPStatus.TOO_MANY_REQUESTS
    )


async def _connect(members):
    """An agent has just read the pod's claim, so its connection is open."""
    for start in range(0, len(members), 100):
        await asyncio.gather(*(item._client.ping() for item in members[start : start + 100]))


async def _form_domain(cluster, admin, members):
    """Time until the domain is Ready with all its nodes, and each node has all its peers."""
    size, generator, request_count = len(members), random.Random(0), len(cluster.list_requests())
    await _connect(members)
    name, started = f"of-{size}", time.monotonic()
    uid = (await admin.create(_DOMAINS, make_domain(name, numNodes=size)))["metadata"]["uid"]

    async def join_domain(index, membership):
        await membership.verify_domain("default", uid, name)
        membership.set_member_status(
            starting := MemberStatus(domain=uid, clique=_get_clique_name(index))
        )
        await asyncio.sleep(generator.random())
        address = f"10.0.{index // 250}.{index % 250 + 1}"
        ready = {"index": membership.slot_index, "address": address, "ready": True}
        membership.set_member_status(starting.model_copy(update=ready))

    await asyncio.gather(
        *(join_domain(*item) for item in generator.sample([*enumerate(members)], size))
    )
    while (await admin.get(_DOMAINS, name))["status"].get("status") != "Ready":
        await asyncio.sleep(_POLL_SECONDS)
    for index, membership in enumerate(members):
        peers = min(CLIQUE_SLOT_COUNT, size - index // CLIQUE_SLOT_COUNT * CLIQUE_SLOT_COUNT)
        await _wait_until(lambda item=membership, peers=peers: len(item.get_peers(uid)) == peers)
    seconds, writes = time.monotonic() - started, _count_writes(cluster, request_count)

    for membership in members:
        membership.set_member_status(None)
    await _wait_until(lambda: not any(item.get_peers(uid) for item in members))
    await admin.delete(_DOMAINS, name, uid)
    return seconds, writes


async def _measure(cluster, sizes):
    connection = load_connection(str(cluster.client.kubeconfig))
    names = [f"tray-{index}" for index in range(max(sizes))]
    async with Client(connection) as admin, AsyncExitStack() as stack:
        await asyncio.gather(*(admin.create(NODES, _make_node(name)) for name in names))
        cluster.apply(make_policy({"computeDomains": {"enabled": True}}))
        members = []
        for index, name in enumerate(names):
            await report_clique(admin, name, _get_clique_name(index))
            members.append(await stack.enter_async_context(run_membership(admin, connection, name)))
            members[-1].set_clique(_get_clique_name(index))
        await _wait_until(lambda: all(item.slot_index is not None for item in members))
        gc.freeze()  # One agent's heap is small. Here each collection would walk thousands.
        results = {}
        for size in sizes:
            seconds, writes = results[size] = await _form_domain(cluster, admin, members[:size])
            click.echo(f"{size:5} nodes: {seconds:5.1f} s, {writes.total()} writes {dict(writes)}")
    return results


@click.command(help=__doc__)
@click.option("--nodes", default=2000, show_default=True, help="Of the largest of three domains.")
def main(nodes: int) -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory() as directory, ControlPlane(directory, KUBERNETES) as plane:
        settings = {"STOKER_WEBHOOK_PORT": str(install_chart_with_local_webhook(plane))}
        cluster = Cluster(plane)
        controller = Controller(cluster, Path(directory) / "controller", settings)
        try:
            results = asyncio.run(_measure(cluster, (nodes // 4, nodes // 2, nodes)))
        finally:
            controller.stop()
    slow = results[nodes][0] >= LIMIT_SECONDS
    if slow or any(writes.total() > 1.5 * size + 20 for size, (_, writes) in results.items()):
        raise click.ClickException(f"the limits are {LIMIT_SECONDS} s, and 1.5 writes a node")


if __name__ == "__main__":
    main()
