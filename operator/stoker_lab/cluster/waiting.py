"""Polling with a timeout, readiness conditions, and errors that include log tails."""

import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from stoker_lab.errors import LabError

TIMEOUT_SECONDS = 300.0
POLL_SECONDS = 0.1
TAIL_LINES = 20


def poll_until(
    condition: Callable[[], object], timeout_seconds: float, interval_seconds: float = 0.25
) -> bool:
    """Return whether `condition` became true within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval_seconds)
    return True


def wait_until(condition: Callable[[], object], description: str, *logs: Path) -> None:
    """Poll `condition` until it is true. On a timeout, raise LabError with the tails of `logs`."""
    if not poll_until(condition, TIMEOUT_SECONDS, POLL_SECONDS):
        raise build_error_with_logs(
            f"Timed out after {TIMEOUT_SECONDS:.0f} s waiting for {description}.", *logs
        )


def build_error_with_logs(message: str, *logs: Path) -> LabError:
    """Return an error that includes the tails of `logs`, which cleanup is about to delete."""
    lines = [message]
    for log in filter(Path.exists, logs):
        with log.open(errors="replace") as text:
            tail = [f"  {line.rstrip()[:500]}" for line in deque(text, TAIL_LINES)]
        if tail:
            lines += [f"The end of {log.name}:", *tail]
    return LabError("\n".join(lines))


def is_listening(address: Path | tuple[str, int]) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(address, Path) else socket.AF_INET) as client:
        return client.connect_ex(str(address) if isinstance(address, Path) else address) == 0


def is_api_ready(host: str, port: int, ca_certificate: Path) -> bool:
    context = ssl.create_default_context(cafile=ca_certificate)
    connection = HTTPSConnection(host, port, timeout=5, context=context)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError, HTTPException:
        return False
    finally:
        connection.close()
