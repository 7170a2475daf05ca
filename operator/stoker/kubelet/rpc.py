"""gRPC calls over a Unix socket."""

import asyncio
from pathlib import Path

import grpc
from google.protobuf.message import Message

_TIMEOUT_SECONDS = 5
# The default authority is the socket's path, which Go's HTTP/2 server rejects. A shared subchannel
# would cache the failure of the previous server at this path.
_OPTIONS = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
# Bandwidth probing would cost more than the calls do.
_OPTIONS += [("grpc.http2.bdp_probe", 0), ("grpc.enable_retries", 0)]
_pending_calls: set[asyncio.Future[bytes]] = set()


def create_channel(socket: Path) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(f"unix:{socket}", _OPTIONS)


async def call_socket[Reply: Message](
    socket: Path, method: str, request: Message, response_type: type[Reply]
) -> Reply:
    async with create_channel(socket) as channel:
        return await call_channel(channel, method, request, response_type)


async def call_channel[Reply: Message](
    channel: grpc.aio.Channel, method: str, request: Message, response_type: type[Reply]
) -> Reply:
    """Call `method`, and shield the call: grpcio leaks the response of a cancelled call."""
    invoke: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
    pending_call = asyncio.ensure_future(
        invoke(request.SerializeToString(), timeout=_TIMEOUT_SECONDS)
    )
    _pending_calls.add(pending_call)
    pending_call.add_done_callback(_discard_call)
    return response_type.FromString(await asyncio.shield(pending_call))


def _discard_call(pending_call: asyncio.Future[bytes]) -> None:
    _pending_calls.discard(pending_call)
    if not pending_call.cancelled():
        pending_call.exception()  # Otherwise asyncio logs "exception was never retrieved".
