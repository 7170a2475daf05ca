"""The informer against a real API server."""

import asyncio
from contextlib import asynccontextmanager

from stoker.kube import client as client_module
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import NODES
from tests.support.waiting import async_wait_until


def get_color(item):
    return item["metadata"].get("labels", {}).get("colour", "none")


def make_node(name):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}


@asynccontextmanager
async def run_informer(informer):
    task = asyncio.create_task(informer.run())
    await informer.synced.wait()
    yield
    task.cancel()


async def test_informer_paginates_and_reports_only_view_changes(cluster, monkeypatch):
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 2)
    changes = []
    async with Client(load_connection(str(cluster.client.kubeconfig))) as client:
        for name in "abcde":
            await client.create(NODES, make_node(name))
        informer = Informer(client, NODES, get_color, lambda *change: changes.append(change))
        async with run_informer(informer):
            assert changes == [(name, None, "none") for name in "abcde"]
            cluster.kubectl("annotate", "node", "a", "churn=1")
            cluster.kubectl("label", "node", "b", "colour=red")
            cluster.kubectl("delete", "node", "c")
            await async_wait_until(lambda: informer.get("c") is None)

    assert changes[5:] == [("b", "none", "red"), ("c", "none", None)]


async def test_informer_sees_deletion_during_expired_watch(cluster):
    class Expiring(Client):
        expire = asyncio.Event()

        async def watch(self, *arguments):
            if not self.expire.is_set():
                await self.expire.wait()
                raise ApiError(410, "too old resource version")
            async for event in super().watch(*arguments):
                yield event

    async with Expiring(load_connection(str(cluster.client.kubeconfig))) as client:
        await client.create(NODES, make_node("gone"))
        informer = Informer(client, NODES, get_color, lambda *_: None)
        async with run_informer(informer):
            cluster.kubectl("delete", "node", "gone")
            await client.create(NODES, make_node("new"))
            client.expire.set()
            await async_wait_until(lambda: dict(informer.items()) == {"new": "none"})


async def test_recorded_write_is_not_reverted_by_older_event(cluster):
    views = []
    async with Client(load_connection(str(cluster.client.kubeconfig))) as client:
        await client.create(NODES, make_node("a"))
        informer = Informer(client, NODES, get_color, lambda _, old, new: views.append(new))
        async with run_informer(informer):
            # kubectl blocks the event loop, so both events are still unread when the write is
            # recorded.
            cluster.kubectl("label", "node", "a", "colour=red")
            cluster.kubectl("label", "node", "a", "--overwrite", "colour=blue")
            informer.record_write(cluster.get("node", "a"))
            cluster.kubectl("delete", "node", "a")
            await async_wait_until(lambda: informer.get("a") is None)

    assert views == ["none", "blue", None]
