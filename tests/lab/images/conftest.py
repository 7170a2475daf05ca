import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stoker_lab.cluster.credentials import Credentials


class MirrorServer(ThreadingHTTPServer):
    """Serves `files`, after the failed responses that `failures` has queued for a path."""

    def __init__(self, context: ssl.SSLContext | None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.failures, self.requests = {}, {}, []
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.server_port}"
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        failure = (self.server.failures.get(self.path) or [None]).pop(0)
        if isinstance(failure, int) or body is None:
            self.send_error(failure or 404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(
                {"truncated": body[:1], "garbled": bytes(len(body))}.get(failure, body)
            )

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def start_site(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time.sleep", lambda _: None)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with ExitStack() as stack:

        def start(context=None):
            site = stack.enter_context(MirrorServer(context))
            threading.Thread(target=site.serve_forever, args=(0.01,)).start()
            stack.callback(site.shutdown)
            return site

        yield start


@pytest.fixture
def site(start_site):
    return start_site()


@pytest.fixture
def private_site(start_site, tmp_path):
    """An HTTPS site, and the certificate of its private CA."""
    credentials = Credentials(tmp_path / "credentials")
    credentials.create(["127.0.0.1"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(credentials.certificate, credentials.key)
    return start_site(context), credentials.ca_certificate


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
