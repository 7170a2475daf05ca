"""The API client against a real API server, behind a proxy that injects faults."""

import asyncio
import socket
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from stoker.kube import client as client_module
from stoker.kube import informer
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import GPU_NODES, NODES, PODS
from stoker_lab.cluster.credentials import Credentials
from tests.integration.controller.fault_proxy import connect_through_proxy, create_status_response
from tests.support.waiting import async_wait_until


@asynccontextmanager
async def run_informer(client, resource=NODES):
    informer = Informer(client, resource, lambda _: True, lambda *_: None)
    async with asyncio.TaskGroup() as group:
        task = group.create_task(informer.run())
        yield informer
        task.cancel()


async def test_connections_use_tcp_keepalive(cluster):
    connection = load_connection(str(cluster.client.kubeconfig))
    url = f"{connection.server}{NODES.get_path()}?watch=true"
    async with connection.create_session() as session, session.get(url) as response:
        tcp_socket = response.connection.transport.get_extra_info("socket")
        idle_seconds, interval_seconds, probe_count = (
            tcp_socket.getsockopt(socket.IPPROTO_TCP, option)
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        )

        assert tcp_socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert idle_seconds + interval_seconds * probe_count <= 45


@pytest.mark.parametrize("timeouts", ["short", pytest.param("default", marks=pytest.mark.long)])
async def test_dead_watch_behind_a_proxy_is_replaced_within_a_minute(
    cluster, monkeypatch, timeouts
):
    if timeouts == "short":
        assert max(informer.WATCH_SECONDS) + client_module.WATCH_GRACE_SECONDS < 60
        monkeypatch.setattr(informer, "WATCH_SECONDS", (2, 2))
        monkeypatch.setattr(client_module, "WATCH_GRACE_SECONDS", 0.5)
    async with connect_through_proxy(cluster) as (client, proxy), run_informer(client) as cache:
        await async_wait_until(lambda: proxy.open_watches)
        proxy.dead_watches = set(proxy.open_watches)
        async with asyncio.timeout(60):
            cluster.add_node("new")

            assert await async_wait_until(lambda: cache.get("new"))


@pytest.mark.parametrize(("code", "verb"), [(429, "list"), (429, "watch"), (503, "list")])
async def test_informer_waits_for_retry_after(cluster, code, verb):
    async with connect_through_proxy(cluster) as (client, proxy):

        async def throttle(request):
            if ("watch" in request.query) == (verb == "watch"):
                return create_status_response(code, {"Retry-After": "1"})
            return None

        proxy.inject = throttle
        async with run_informer(client):
            await async_wait_until(lambda: len(proxy.injection_times) >= 2)

    assert min(proxy.get_injection_intervals()) >= 1


async def test_retry_after_outlasts_a_cancelled_request_and_delays_no_other_path(cluster):
    async with connect_through_proxy(cluster) as (client, proxy):

        async def throttle(request):
            if request.path == NODES.get_path():
                return create_status_response(429, {"Retry-After": "32"})
            return None

        proxy.inject = throttle
        first_request = asyncio.create_task(client.list_objects(NODES))
        await async_wait_until(lambda: proxy.injection_times)
        await client.ping()
        first_request.cancel()
        second_request = asyncio.create_task(client.list_objects(NODES))
        await client.ping()
        await client.ping()
        second_request.cancel()

    assert len(proxy.injection_times) == 1


@pytest.mark.parametrize("code", [200, 410])
async def test_watches_that_end_immediately_back_off(cluster, code):
    async with connect_through_proxy(cluster) as (client, proxy):

        async def end_watch(request):
            if "watch" not in request.query:
                return None
            return web.Response() if code == 200 else create_status_response(code)

        proxy.inject = end_watch
        async with run_informer(client) as cache:
            await async_wait_until(lambda: len(proxy.injection_times) >= 4)
            proxy.inject = None
            cluster.add_node("new")
            await async_wait_until(lambda: cache.get("new"))

    assert proxy.get_injection_intervals()[2] >= 0.4


@pytest.mark.parametrize("resource", [NODES, GPU_NODES], ids=["built-in", "custom"])
async def test_list_completes_although_every_continue_token_expires(cluster, monkeypatch, resource):
    monkeypatch.setattr(client_module, "_PAGE_SIZE", 2)
    async with (
        Client(load_connection(str(cluster.client.kubeconfig))) as admin,
        connect_through_proxy(cluster) as (client, proxy),
    ):
        header = {"apiVersion": resource.api_version, "kind": resource.kind}
        created = [
            await admin.create(resource, header | {"metadata": {"name": name}}) for name in "abcde"
        ]

        async def expire_token(request):
            if "continue" not in request.query:
                return None
            await admin.delete(resource, "a", created[0]["metadata"]["uid"])
            return create_status_response(410)

        proxy.inject = expire_token
        async with run_informer(client, resource) as cache:
            await async_wait_until(lambda: cache.synced.is_set() or len(proxy.injection_times) > 3)
            # "a" was on the first page, and was deleted before the second request.
            assert sorted(dict(cache.items())) == list("bcde")
            await admin.create(resource, header | {"metadata": {"name": "f"}})
            await async_wait_until(lambda: cache.get("f"))

        assert [item["metadata"]["name"] for item in await client.list_objects(resource)] == list(
            "bcdef"
        )


async def test_eviction_denied_by_webhook_with_429_is_not_retried(cluster):
    reviews = []

    async def deny_eviction(request):
        review = await request.json()
        reviews.append(review)
        status = {"code": 429, "message": "migration in progress"}
        response = {"uid": review["request"]["uid"], "allowed": False, "status": status}
        return web.json_response(review | {"request": None, "response": response})

    credentials = Credentials(cluster.client.directory / "credentials")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(credentials.certificate, credentials.key)
    container = {"name": "main", "image": "any", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec = {"nodeName": "a", "containers": [container], "automountServiceAccountToken": False}
    pods, configuration = (
        PODS.in_namespace("stoker"),
        ("validatingwebhookconfiguration", "evictions"),
    )
    server = RawTestServer(deny_eviction)
    await server.start_server(ssl=tls)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {
        "name": "evictions.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule | {"resources": ["pods/eviction"]}],
        "clientConfig": {
            "url": f"https://{server.host}:{server.port}/",
            "caBundle": b64encode(credentials.ca_certificate.read_bytes()).decode(),
        },
    }
    async with server, Client(load_connection(str(cluster.client.kubeconfig))) as client:
        pod = await client.create(pods, {"metadata": {"name": "vm"}, "spec": spec})
        cluster.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "evictions"},
                "webhooks": [webhook],
            }
        )
        try:
            # The precondition on the uid fails until the API server has loaded the webhook.
            while not reviews:
                with pytest.raises(ApiError):
                    await client.evict(pods, "vm", "another-uid")
            reviews.clear()
            with pytest.raises(ApiError, match="migration in progress") as raised:
                await client.evict(pods, "vm", pod["metadata"]["uid"])
        finally:
            cluster.kubectl("delete", *configuration)

    assert len(reviews) == 1
    assert (raised.value.status, raised.value.is_denied) == (429, True)
