"""HTTP downloads with retries and checksums. urllib uses SSL_CERT_FILE and the proxy variables."""

import hashlib
import io
import ssl
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError, URLError

import tenacity

from stoker_lab.errors import LabError
from stoker_lab.progress import ProgressCallback

NETWORK_ADVICE = (
    "Check the network. Set HTTPS_PROXY for a proxy, SSL_CERT_FILE for a private certificate "
    "authority, or STOKER_LAB_CONDA_CHANNEL and STOKER_LAB_DEBIAN_MIRROR for other mirrors."
)
MAX_ATTEMPTS = 4
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20


class _ChecksumError(Exception):
    pass


def download_file(url: str, destination: Path, *, sha256: str, report: ProgressCallback) -> None:
    """Save `url` to `destination`. Raise LabError unless its checksum is `sha256`."""

    def try_download() -> None:
        with destination.open("w+b") as file:
            _copy_response(url, file, report)
            file.seek(0)
            actual = hashlib.file_digest(file, "sha256").hexdigest()
        if actual != sha256:
            destination.unlink()
            raise _ChecksumError(f"its SHA-256 is {actual}, not {sha256}")

    _retry_download(url, try_download)


def read_text(url: str) -> str:
    """Return a small document that has no checksum itself, such as a list of checksums."""
    content = io.BytesIO()
    _retry_download(url, lambda: _copy_response(url, content, lambda _: None))
    return content.getvalue().decode(errors="replace")


def _copy_response(url: str, file: BinaryIO, report: ProgressCallback) -> None:
    file.seek(0)
    file.truncate()
    request = urllib.request.Request(url, headers={"User-Agent": "stoker-lab"})
    with urllib.request.build_opener().open(request, timeout=_TIMEOUT_SECONDS) as response:
        size = int(response.headers.get("Content-Length", 0))
        while chunk := response.read(_CHUNK_BYTES):
            file.write(chunk)
            report(f"{file.tell() / 1e6:.0f}{f' of {size / 1e6:.0f}' if size else ''} MB")
    if file.tell() < size:
        raise IncompleteRead(b"", size - file.tell())


def _retry_download(url: str, attempt: Callable[[], None]) -> None:
    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=0.5),
            reraise=True,
        )(attempt)
    except (OSError, HTTPException, ValueError, _ChecksumError) as error:
        raise LabError(f"cannot download {url}: {error}. {NETWORK_ADVICE}") from error


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        retryable_statuses = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in retryable_statuses
    if isinstance(error, URLError):
        return not isinstance(error.reason, ssl.SSLCertVerificationError)
    return isinstance(error, OSError | HTTPException | _ChecksumError)
