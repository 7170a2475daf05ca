"""Calls to a real gRPC server."""

import asyncio
import gc

import grpc
import pytest

from stoker.kubelet import cri_pb2 as cri
from stoker.kubelet.rpc import call_channel, create_channel
from tests.support.waiting import async_wait_until


@pytest.mark.parametrize("should_fail", [False, True])
async def test_call_completes_without_log_when_caller_is_cancelled(
    tmp_path_factory, caplog, should_fail
):
    socket = tmp_path_factory.mktemp("rpc") / "sock"
    request_received, may_respond, codes = asyncio.Event(), asyncio.Event(), []

    async def handle_call(request, context):
        request_received.set()
        await may_respond.wait()
        if should_fail:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return b""

    class RecordingChannel:
        def unary_unary(self, method):
            def invoke(*arguments, **options):
                call = channel.unary_unary(method)(*arguments, **options)
                codes.append(asyncio.ensure_future(call.code()))
                return call

            return invoke

    methods = {"Ask": grpc.unary_unary_rpc_method_handler(handle_call)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Slow", methods)])
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    initial_tasks = asyncio.all_tasks()
    async with create_channel(socket) as channel:
        caller = asyncio.create_task(
            call_channel(RecordingChannel(), "/Slow/Ask", cri.VersionRequest(), cri.VersionResponse)
        )
        await request_received.wait()
        caller.cancel()
        await asyncio.wait([caller])
        may_respond.set()
        code = await codes.pop()
        await server.stop(None)
        await async_wait_until(lambda: asyncio.all_tasks() <= initial_tasks)

    assert caller.cancelled()
    assert code is (grpc.StatusCode.NOT_FOUND if should_fail else grpc.StatusCode.OK)
    del caller
    gc.collect()
    assert "never retrieved" not in caplog.text
