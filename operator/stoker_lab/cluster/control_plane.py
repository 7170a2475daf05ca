"""A real API server without controllers or nodes, for tests that need no kubelet."""

import json
import socket
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from stoker_lab.cluster.client import Client
from stoker_lab.cluster.control_plane_commands import ControlPlaneCommands
from stoker_lab.cluster.credentials import ADMIN_GROUP
from stoker_lab.cluster.server_process import run_server
from stoker_lab.cluster.waiting import is_api_ready, is_listening
from stoker_lab.kubernetes_releases import resolve_version
from stoker_lab.programs import DEFAULT_KUBERNETES

LOOPBACK = "127.0.0.1"


class ControlPlane(Client):
    """etcd and kube-apiserver on free loopback ports. They need no root, and exit with the caller.

    No controller runs, so nothing is scheduled, garbage-collected or given a status.
    """

    def __init__(self, directory: Path | str, kubernetes: str = DEFAULT_KUBERNETES) -> None:
        super().__init__(Path(directory).resolve(), resolve_version(kubernetes))
        self._exit_stack = ExitStack()
        self._api_server_stack = ExitStack()
        self._etcd_port = self._api_port = 0

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._exit_stack.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def restart_api_server(self, *options: str) -> None:
        """Restart kube-apiserver with additional `options`, on the same port and data."""
        self._api_server_stack.close()
        self._start_api_server(*options)

    def stored(self, prefix: str) -> list[Any]:
        """Return the custom resources under the etcd key `prefix`, without conversion."""
        entries = self._request_etcd("range", prefix).get("kvs", ())
        return [json.loads(b64decode(entry["value"])) for entry in entries]

    def forget(self, prefix: str) -> None:
        """Delete the etcd keys under `prefix`, bypassing finalizers and webhooks."""
        self._request_etcd("deleterange", prefix)

    def _request_etcd(self, verb: str, prefix: str) -> Any:
        keys = {"key": prefix.encode(), "range_end": prefix.encode() + b"\xff"}
        body = json.dumps({name: b64encode(key).decode() for name, key in keys.items()})
        with closing(HTTPConnection(LOOPBACK, self._etcd_port)) as etcd:
            etcd.request("POST", f"/v3/kv/{verb}", body)
            return json.load(etcd.getresponse())

    def _start(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        etcd_port, peer_port, port = (self._reserve_port() for _ in range(3))
        self._etcd_port, self._api_port = etcd_port, port
        commands = ControlPlaneCommands(self.directory, self.kubernetes)
        commands.write_files(LOOPBACK)
        commands.credentials.add_user(
            "admin", ADMIN_GROUP, server=f"https://{LOOPBACK}:{port}", kubeconfig=self.kubeconfig
        )
        self._start_server(
            self._exit_stack,
            [*commands.build_etcd_command(etcd_port, peer_port), "--socket-reuse-port"],
            lambda: is_listening((LOOPBACK, etcd_port)),
        )
        self._exit_stack.enter_context(self._api_server_stack)
        self._start_api_server()

    def _start_api_server(self, *options: str) -> None:
        commands, port = ControlPlaneCommands(self.directory, self.kubernetes), self._api_port
        self._start_server(
            self._api_server_stack,
            commands.build_api_server_command(
                f"--bind-address={LOOPBACK}",
                f"--advertise-address={LOOPBACK}",
                f"--secure-port={port}",
                "--permit-port-sharing",
                "--endpoint-reconciler-type=none",
                # There are no endpoints, so a webhook is reached through an ExternalName Service.
                "--enable-aggregator-routing=false",
                # Both need controllers, to create accounts and to remove the not-ready taint.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                *options,
                etcd_port=self._etcd_port,
            ),
            lambda: is_api_ready(LOOPBACK, port, commands.credentials.ca_certificate),
        )

    def _reserve_port(self) -> int:
        """Bind a free port without listening, so that no other process takes it first."""
        placeholder = self._exit_stack.enter_context(socket.socket())
        placeholder.bind((LOOPBACK, 0))
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        return int(placeholder.getsockname()[1])

    def _start_server(
        self, stack: ExitStack, command: list[str], is_ready: Callable[[], bool]
    ) -> None:
        log = self.directory / f"{Path(command[0]).name}.log"
        stack.enter_context(run_server(command, log, is_ready))
