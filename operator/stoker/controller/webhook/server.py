"""Serves ConversionReviews. It makes no API request, so it cannot deadlock on its own webhook.

The API server keeps a cache for each served version, so every write of a GPUNode calls the webhook,
even if no client has requested v1alpha1.
"""

import ssl
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus

from aiohttp import web
from pydantic_core import from_json, to_json

from stoker.api.base import Object
from stoker.api.versions import API_VERSIONS, KINDS, convert_object
from stoker.process.http import serve_http

MAX_REQUEST_BYTES = 8 * 2**20


def serve_webhook(port: int, tls: ssl.SSLContext) -> AbstractAsyncContextManager[None]:
    return serve_http(port, _handle_request, tls)


async def _handle_request(request: web.BaseRequest) -> web.Response:
    if (request.method, request.path) != ("POST", "/convert"):
        return web.Response(status=HTTPStatus.NOT_FOUND)
    body = await request.clone(client_max_size=MAX_REQUEST_BYTES).read()
    try:
        response = convert_review(from_json(body, cache_strings="keys")["request"])
        return web.Response(body=to_json(response), content_type="application/json")
    except ValueError, KeyError, TypeError, RecursionError:
        return web.Response(status=HTTPStatus.BAD_REQUEST, text="not a ConversionReview")


def convert_review(request: Object) -> Object:
    desired_version, objects = request["desiredAPIVersion"], request["objects"]
    requested = {
        desired_version,
        *(item[key] for item in objects for key in ("apiVersion", "kind")),
    }
    if unknown := requested - {*API_VERSIONS, *KINDS}:
        message = f"this release of Stoker does not know {', '.join(sorted(unknown))}"
        response: Object = {"result": {"status": "Failure", "message": message}}
    else:
        converted = [convert_object(item, API_VERSIONS[desired_version]) for item in objects]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "response": response | {"uid": request["uid"]},
    }
