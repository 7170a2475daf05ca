"""Fetching an agent's metrics, with the failures that a proxied pod can produce."""

import asyncio
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from stoker.cli.common import agent_exec
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.cli.top import fetch as top_fetch
from stoker.core.views import GPUNodeView
from stoker.kube.client import Client
from stoker.kube.connection import Connection

POD = {"metadata": {"namespace": "gpus", "name": "agent-1"}}


def fetch_from_handler(handler):
    async def run():
        async with RawTestServer(handler) as server:
            url = f"http://{server.host}:{server.port}"
            async with Client(Connection(url, ssl.create_default_context(), lambda: None)) as api:
                return await agent_exec.AgentPod(api, POD).fetch_metrics()

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        ({"status": 403}, "requires get on pods/proxy in the namespace gpus"),
        ({"status": 503}, "must be able to reach port 9400"),
        ({"status": 404}, "failed with HTTP status 404"),
        ({"body": b"#" * (4 * 2**20 + 1)}, "exceed 4 MiB"),
    ],
)
def test_fetch_metrics_explains_http_error(response, expected_error):
    async def handler(_):
        return web.Response(**response)

    with pytest.raises(DataUnavailableError, match=expected_error):
        fetch_from_handler(handler)


def test_fetch_metrics_times_out_on_endless_response(monkeypatch):
    async def handler(request):
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()

    monkeypatch.setattr(agent_exec, "_METRICS_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(DataUnavailableError, match="timed out after"):
        fetch_from_handler(handler)


def test_fetch_metrics_does_not_follow_redirect():
    paths = []

    async def handler(request):
        paths.append(request.path)
        return web.Response(status=302, headers={"Location": "/elsewhere"})

    fetch_from_handler(handler)

    assert paths == ["/api/v1/namespaces/gpus/pods/agent-1:9400/proxy/metrics"]


def test_scrape_nodes_limits_concurrency():
    class Counting:
        now = most = 0
        namespace = "stoker"

        async def fetch_metrics(self):
            self.now += 1
            self.most = max(self.most, self.now)
            await asyncio.sleep(0)
            self.now -= 1
            return b"stoker_collection_up 1\n"

    nodes, agent = [f"n{index}" for index in range(80)], Counting()
    gpu_nodes = dict.fromkeys(nodes, GPUNodeView("", 1, None, None))
    scrapes = asyncio.run(
        top_fetch.scrape_nodes(
            top_fetch.NodeSelection(gpu_nodes, dict.fromkeys(nodes[1:], agent), 80)
        )
    )

    assert agent.most == 25
    assert [scrape.node for scrape in scrapes if scrape.failure] == ["n0"]
