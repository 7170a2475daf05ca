"""A read-only image registry, which the nodes use as the mirror of every registry.

The pull side of the OCI distribution API is two kinds of static file, manifests and blobs.
"""

import base64
import hashlib
import json
import re
import tarfile
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any, BinaryIO
from urllib.parse import parse_qs, urlsplit

from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.errors import InputError

REGISTRY = "stoker.local"
PAUSE_IMAGE = f"{REGISTRY}/pause:lab"
USER, PASSWORD = "lab", "open-sesame"  # For private repositories.

_MANIFEST_MEDIA_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
_CONFIG_MEDIA_TYPE = "application/vnd.docker.container.image.v1+json"
_LAYER_MEDIA_TYPE = "application/vnd.docker.image.rootfs.diff.tar"
_PRIVATE_MARKER = "_private"
_COMPONENT = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"((?=[^/]*[.:]){_COMPONENT}(?::[0-9]{{1,5}})?(?:/{_COMPONENT})+):(\w[-\w.]{{0,127}})",
    re.ASCII,
)

Blob = dict[str, Any]


def publish_archive(directory: Path, reference: str, archive: Path) -> str:
    """Publish the image in a `docker save` archive as `reference`, and return its digest."""
    return _publish_manifest(directory, reference, *store_archive(directory, archive))


def publish_layers(
    directory: Path, reference: str, config: Mapping[str, object], layers: Sequence[Blob]
) -> None:
    settings = {
        "architecture": get_host_architecture().name,
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
    }
    _publish_manifest(
        directory,
        reference,
        store_blob(directory, json.dumps(settings).encode(), _CONFIG_MEDIA_TYPE),
        layers,
    )


def make_private(directory: Path, reference: str) -> None:
    """Require USER and PASSWORD for every tag in the repository of `reference`."""
    (_get_repository_directory(directory, reference) / _PRIVATE_MARKER).touch()


def split_reference(reference: str) -> tuple[str, str]:
    """Return the repository, including its registry, and the tag."""
    if len(reference) > 255 or not (match := _REFERENCE.fullmatch(reference)):
        raise InputError(
            f"{reference[:255]!r} is not REGISTRY/NAME:TAG, as in registry.example/gpu/driver:1"
        )
    return match[1], match[2]


def store_archive(directory: Path, archive: Path) -> tuple[Blob, list[Blob]]:
    """Store the blobs of an image archive, and return its config and its layers."""
    with tarfile.open(archive) as tar:

        def read_member(member: str) -> bytes:
            file = tar.extractfile(member)
            assert file is not None
            return file.read()

        (image,) = json.loads(read_member("manifest.json"))
        layers = [store_blob(directory, read_member(layer)) for layer in image["Layers"]]
        return store_blob(directory, read_member(image["Config"]), _CONFIG_MEDIA_TYPE), layers


def store_blob(directory: Path, content: bytes, media_type: str = _LAYER_MEDIA_TYPE) -> Blob:
    """Store `content` and return its descriptor. All repositories share their blobs."""
    digest = _compute_digest(content)
    if not (file := directory / "blobs" / digest).exists():
        _write_atomically(file, content)
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


def start_server(directory: Path, address: tuple[str, int]) -> ThreadingHTTPServer:
    server = _Server(address, partial(_Handler, directory=str(directory)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _publish_manifest(directory: Path, reference: str, config: Blob, layers: Sequence[Blob]) -> str:
    document = {
        "schemaVersion": 2,
        "mediaType": _MANIFEST_MEDIA_TYPE,
        "config": config,
        "layers": layers,
    }
    manifest = json.dumps(document).encode()
    for name in (_compute_digest(manifest), split_reference(reference)[1]):
        _write_atomically(
            _get_repository_directory(directory, reference) / "manifests" / name, manifest
        )
    return _compute_digest(manifest)


def _get_repository_directory(directory: Path, reference: str) -> Path:
    return directory / "repositories" / split_reference(reference)[0]


def _compute_digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _write_atomically(file: Path, content: bytes) -> None:
    """Replace `file` by a rename, because a pull may be reading it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temp_path = file.with_name(f".{threading.get_native_id()}")
    temp_path.write_bytes(content)
    temp_path.replace(file)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer.server_bind does a DNS lookup.


class _Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path: object) -> str:
        return _MANIFEST_MEDIA_TYPE if "/manifests/" in self.path else "application/octet-stream"

    def translate_path(self, path: str) -> str:
        """Map a URL to a file. containerd names the mirrored registry in the `ns` parameter."""
        url = urlsplit(path)
        if "/blobs/" in url.path:
            return super().translate_path(f"/blobs/{url.path.rpartition('/')[2]}")
        (registry, *_) = parse_qs(url.query).get("ns", [REGISTRY])
        return super().translate_path(f"/repositories/{registry}{url.path.removeprefix('/v2')}")

    def send_head(self) -> BinaryIO | None:
        is_private = (Path(self.translate_path(self.path)).parent.parent / _PRIVATE_MARKER).exists()
        expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if not is_private or self.headers["Authorization"] == expected:
            return super().send_head()
        self.send_response(HTTPStatus.UNAUTHORIZED)
        self.send_header("WWW-Authenticate", 'Basic realm="stoker-lab"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return None
