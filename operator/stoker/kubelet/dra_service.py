"""The DRA plugin's gRPC service."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import grpc

from stoker.core.claims import PrepareError
from stoker.kubelet import dra_pb2 as api
from stoker.kubelet.device_plugin_service import Context


class ClaimReference(NamedTuple):
    namespace: str
    name: str
    uid: str


class PreparedDeviceInfo(NamedTuple):
    request: str
    device: str
    cdi_devices: Sequence[str]


class ClaimPreparer(Protocol):
    """Prepares and unprepares claims. Both methods raise PrepareError."""

    async def prepare(self, claim: ClaimReference) -> Sequence[PreparedDeviceInfo]: ...

    async def unprepare(self, claim: ClaimReference) -> None: ...


class DRAService:
    """Each call lists one pod's claims, which are handled concurrently and fail separately."""

    def __init__(self, pool_name: str, preparer: ClaimPreparer) -> None:
        self._pool_name = pool_name
        self._preparer = preparer

    def create_handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin",
            {
                "NodePrepareResources": grpc.unary_unary_rpc_method_handler(self._prepare),
                "NodeUnprepareResources": grpc.unary_unary_rpc_method_handler(self._unprepare),
            },
        )

    async def _prepare(self, request: bytes, context: Context) -> bytes:
        response = api.PrepareResponse()

        async def prepare_claim(claim: ClaimReference) -> None:
            result = response.claims[claim.uid]
            try:
                for device in await self._preparer.prepare(claim):
                    result.devices.add(
                        request_names=[device.request],
                        pool_name=self._pool_name,
                        device_name=device.device,
                        cdi_device_ids=device.cdi_devices,
                    )
            except PrepareError as error:
                result.error = str(error)

        await asyncio.gather(*map(prepare_claim, _parse_claims(request)))
        return response.SerializeToString()

    async def _unprepare(self, request: bytes, context: Context) -> bytes:
        response = api.UnprepareResponse()

        async def unprepare_claim(claim: ClaimReference) -> None:
            result = response.claims[claim.uid]
            try:
                await self._preparer.unprepare(claim)
            except PrepareError as error:
                result.error = str(error)

        await asyncio.gather(*map(unprepare_claim, _parse_claims(request)))
        return response.SerializeToString()


def _parse_claims(request: bytes) -> list[ClaimReference]:
    claims = api.ClaimsRequest.FromString(request).claims
    return [ClaimReference(claim.namespace, claim.name, claim.uid) for claim in claims]
