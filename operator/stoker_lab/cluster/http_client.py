"""A plain HTTP client that ignores the proxy variables in the caller's environment."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from urllib.parse import urlsplit

from stoker_lab.errors import InputError, LabError

TIMEOUT_SECONDS = 30.0


def get_text(url: str, timeout: float = TIMEOUT_SECONDS) -> str:
    """Return the body at `url`, over a new connection. Raise OSError if there is no response."""
    parts = urlsplit(url)
    if parts.scheme != "http" or not parts.netloc:
        raise InputError(f"{url!r} is not an address such as http://10.244.1.2:9400/metrics.")
    with closing(HTTPConnection(parts.netloc, timeout=timeout)) as connection:
        connection.request("GET", parts._replace(scheme="", netloc="").geturl())
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != HTTPStatus.OK:
        raise LabError(f"{url} returned {response.status}: {body.strip()}")
    return body
