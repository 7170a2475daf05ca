"""kopf's handlers against a real API server, with faults from a proxy."""

import asyncio
import json
import signal
import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext

import pytest
from aiohttp import web

from stoker.api import crds, names
from stoker.controller.kopf_operator import settings
from stoker.controller.kopf_operator.runner import KopfOperator
from stoker.controller.kopf_operator.store import HandlerStore
from stoker.kube import client as client_module
from stoker.kube import informer as informer_module
from stoker.kube.client import Client, NotLeaderError
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import DOMAINS
from tests.integration.controller.fault_proxy import connect_through_proxy, create_status_response
from tests.support.cluster import make_policy
from tests.support.domains import make_domain
from tests.support.exposition import parse_series
from tests.support.waiting import async_wait_until, wait_until


@pytest.fixture(autouse=True)
def _delete_domains(cluster):
    yield
    for name in cluster.list_names("computedomain"):
        cluster.patch("computedomain", name, {"metadata": {"finalizers": None}})
    cluster.kubectl("delete", "computedomains", "--all")


def list_kopf_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("kopf")]


@asynccontextmanager
async def run_kopf(connection, fence=nullcontext):
    """Yield a store with each ComputeDomain's metadata, by name."""
    store = HandlerStore(DOMAINS, lambda item: item["metadata"], lambda *_: None, optional=True)
    async with Client(connection) as client, asyncio.TaskGroup() as group:
        task = group.create_task(KopfOperator(connection, client, fence, [store]).run())
        yield store
        task.cancel()
    await async_wait_until(lambda: not list_kopf_threads())


def create_error_event(code):
    status = {"kind": "Status", "code": code, "message": "injected"}
    return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")


@pytest.mark.parametrize("step", ["discovery", "list", "watch"])
async def test_kopf_retries_5xx_beyond_its_default_limit(cluster, monkeypatch, caplog, step):
    monkeypatch.setattr(informer_module, "MAX_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr("stoker.controller.kopf_operator.middleware.SHORT_WATCH_SECONDS", 0)
    path = "/apis" if step == "discovery" else DOMAINS.get_path()

    async def fail_request(request):
        is_match = request.path == path and ("watch" in request.query) == (step == "watch")
        return create_status_response(503) if is_match else None

    async with connect_through_proxy(cluster) as (_, proxy):
        proxy.inject = fail_request
        async with run_kopf(proxy.connection) as store:
            await async_wait_until(lambda: len(proxy.injection_times) > 20)
            proxy.inject = None
            cluster.apply(make_domain("job"))

            await async_wait_until(lambda: store.get("job"))
    assert "restarting kopf" not in caplog.text


@pytest.mark.parametrize(
    "create_response",
    [
        lambda: create_error_event(500),
        lambda: create_error_event(410),
        lambda: create_status_response(504),
        lambda: create_status_response(401),
    ],
    ids=["ERROR 500", "ERROR 410", "HTTP 504", "HTTP 401"],
)
async def test_store_gets_changes_made_during_a_failed_watch(cluster, create_response):
    cluster.apply(make_domain("deleted"))

    async def fail_first_watch(request):
        if "watch" not in request.query:
            return None
        proxy.inject = None
        cluster.kubectl("delete", "computedomain", "deleted")
        cluster.apply(make_domain("created"))
        return create_response()

    async with connect_through_proxy(cluster) as (_, proxy):
        proxy.inject = fail_first_watch
        async with run_kopf(proxy.connection) as store:
            await async_wait_until(lambda: list(dict(store.items())) == ["created"])
            await async_wait_until(lambda: proxy.open_watches)
            cluster.kubectl("delete", "computedomain", "created")

            await async_wait_until(lambda: not store.values())


async def test_watches_that_end_immediately_are_rate_limited(cluster):
    async def end_watch(request):
        return web.Response() if "watch" in request.query else None

    async with connect_through_proxy(cluster) as (_, proxy):
        proxy.inject = end_watch
        async with run_kopf(proxy.connection):
            await async_wait_until(lambda: len(proxy.injection_times) >= 4)

    assert sum(proxy.get_injection_intervals()) >= 1.5


async def test_dead_watch_is_replaced(cluster, monkeypatch):
    monkeypatch.setattr(informer_module, "WATCH_SECONDS", (2, 2))
    monkeypatch.setattr(client_module, "WATCH_GRACE_SECONDS", 0.5)
    async with connect_through_proxy(cluster) as (_, proxy), run_kopf(proxy.connection) as store:
        await async_wait_until(lambda: proxy.open_watches)
        proxy.dead_watches = set(proxy.open_watches)
        cluster.apply(make_domain("job"))

        async with asyncio.timeout(60):
            await async_wait_until(lambda: store.get("job"))


async def test_store_follows_deletion_and_creation_of_the_crd(cluster):
    cluster.apply(make_domain("old"))
    async with run_kopf(load_connection(str(cluster.client.kubeconfig))) as store:
        await async_wait_until(lambda: store.get("old"))
        try:
            cluster.kubectl("delete", "crd", DOMAINS.crd_name)
            await async_wait_until(lambda: not store.is_served)
            assert not store.values()
        finally:
            cluster.apply(crds.build_compute_domain_crd(), "--server-side")
            cluster.wait_for_crds()
        cluster.apply(make_domain("new"))

        await async_wait_until(lambda: store.is_served and store.get("new"))


async def test_kopf_write_is_sent_only_while_the_fence_allows_it(cluster):
    """kopf's only write is the removal of its own finalizer."""
    is_leader, rejected_writes = False, []

    @contextmanager
    def fence():
        if not is_leader:
            rejected_writes.append(True)
            raise NotLeaderError
        yield

    def get_finalizers():
        return cluster.get("computedomain", "job")["metadata"].get("finalizers")

    cluster.apply(make_domain("job"))
    cluster.patch("computedomain", "job", {"metadata": {"finalizers": [settings.FINALIZER]}})
    async with run_kopf(load_connection(str(cluster.client.kubeconfig)), fence):
        await async_wait_until(lambda: rejected_writes)
        assert get_finalizers() == [settings.FINALIZER]
        is_leader = True
        cluster.kubectl("label", "computedomain", "job", "event=1")

        await async_wait_until(lambda: not get_finalizers())


def test_kopf_adds_no_metadata_and_keeps_that_of_other_operators(cluster, controller):
    metadata = {
        "annotations": {"kopf.zalando.org/last-handled-configuration": "not JSON"},
        "finalizers": ["kopf.zalando.org/KopfFinalizerMarker"],
    }
    cluster.apply(make_policy(), "--server-side")
    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady")
    manifest = make_domain("job")
    cluster.apply(manifest | {"metadata": manifest["metadata"] | metadata}, "--server-side")

    stored = cluster.wait_for_condition("computedomain", "job", "Stalled")["metadata"]

    assert {key: stored[key] for key in metadata} == metadata
    stored = cluster.get("gpupolicy", "default")["metadata"]
    assert (stored["finalizers"], stored.get("annotations")) == ([names.FINALIZER], None)


def test_kopf_stops_and_restarts_with_leadership_and_exits_on_sigterm(cluster, replica):
    def get_metrics():
        return parse_series(controller.fetch("/metrics"))

    def count_domain_watches():
        lines = cluster.kubectl("get", "--raw=/metrics").stdout.splitlines()
        prefix, label = "apiserver_longrunning_requests{", 'resource="computedomains"'
        return sum(int(line.split()[-1]) for line in lines if prefix in line and label in line)

    controller = replica("only", {"STOKER_LEASE_SECONDS": "6"})
    cluster.apply(make_domain("first"))
    cluster.wait_for_condition("computedomain", "first", "Stalled")
    wait_until(lambda: count_domain_watches() == 1)

    other_holder = {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 600}}
    cluster.patch("lease", "stoker-controller", other_holder, namespace="stoker")
    wait_until(lambda: get_metrics().get("stoker_leader") == 0)
    wait_until(lambda: count_domain_watches() == 0)
    cluster.apply(make_domain("second"))
    assert controller.fetch("/healthz") == ""
    assert not cluster.get("computedomain", "second")["status"].get("conditions")

    no_holder = {"spec": {"holderIdentity": None}}
    cluster.patch("lease", "stoker-controller", no_holder, namespace="stoker")
    cluster.wait_for_condition("computedomain", "second", "Stalled")
    cluster.apply(make_domain("third"))
    cluster.wait_for_condition("computedomain", "third", "Stalled")

    controller.process.send_signal(signal.SIGTERM)
    assert controller.process.wait(timeout=10) == 0
