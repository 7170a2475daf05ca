"""The lab's init process. When it exits, the kernel kills every process and removes every mount."""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path

from stoker_lab.cluster import filesystem, host_node, init_process, linux, network, registry
from stoker_lab.cluster.addresses import API_PORT, GATEWAY, REGISTRY_PORT
from stoker_lab.cluster.control_plane_commands import ControlPlaneCommands
from stoker_lab.cluster.nodes import NodeSpec
from stoker_lab.cluster.state import LabDirectory
from stoker_lab.cluster.supervisor import Supervisor, async_wait_until
from stoker_lab.cluster.waiting import is_api_ready, is_listening
from stoker_lab.programs import LAB_GO_ENVIRONMENT

ETCD_PORT, ETCD_PEER_PORT = 2379, 2380


def main(lab: LabDirectory, api_listener: socket.socket, keepalive_socket: socket.socket) -> None:
    lock_reader, lock_writer = os.pipe()
    if linux.fork_init(linux.Namespace.NETWORK):
        os.close(lock_writer)
        os.read(lock_reader, 1)  # Return only once the lock is held, so that `down` works.
        return
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # PID 1 has no default handlers.
    init_process.acquire_lock(lab.lock)
    os.close(lock_writer)
    network.create_bridge()
    for node in lab.read_config().nodes:
        filesystem.create_disk(lab.get_node_directory(node.name))
    registry.start_server(lab.registry, (GATEWAY, REGISTRY_PORT))
    asyncio.run(_serve_lab(lab, api_listener, keepalive_socket))


async def _serve_lab(
    lab: LabDirectory, api_listener: socket.socket, keepalive_socket: socket.socket
) -> None:
    config = lab.read_config()
    commands = ControlPlaneCommands(lab.path, config.kubernetes)
    nodes = {f"node-{node.name}": _build_node_command(lab, node) for node in config.nodes}
    control_plane = {
        "etcd": commands.build_etcd_command(ETCD_PORT, ETCD_PEER_PORT),
        "kube-apiserver": commands.build_api_server_command(
            f"--advertise-address={GATEWAY}",
            f"--secure-port={API_PORT}",
            "--permit-port-sharing",  # So that a test can put a proxy on the Service's address.
            *commands.dra_gates,
            *(["--runtime-config=resource.k8s.io/v1alpha3=true"] if commands.dra_gates else []),
            etcd_port=ETCD_PORT,
        ),
        "kube-controller-manager": commands.build_controller_manager_command(
            lab.controllers_kubeconfig
        ),
        "kube-scheduler": commands.build_scheduler_command(
            lab.controllers_kubeconfig, *commands.dra_gates
        ),
    }
    supervisor = Supervisor(lab, control_plane | nodes, os.environ | LAB_GO_ENVIRONMENT)
    asyncio.get_running_loop().add_reader(keepalive_socket, _handle_keepalive, keepalive_socket)
    async with (
        await supervisor.listen() as server,
        await asyncio.start_server(network.forward_to_api, sock=api_listener),
    ):
        supervisor.start("etcd", *nodes)
        await async_wait_until(lambda: is_listening(("127.0.0.1", ETCD_PORT)))
        supervisor.start("kube-apiserver")
        await async_wait_until(
            lambda: is_api_ready(GATEWAY, API_PORT, commands.credentials.ca_certificate)
        )
        supervisor.start("kube-controller-manager", "kube-scheduler")
        await server.serve_forever()


def _build_node_command(lab: LabDirectory, node: NodeSpec) -> list[str]:
    command = init_process.build_module_command("node_init", lab.path, node.name)
    return host_node.drop_module_capability(command) if node.is_host else command


def _handle_keepalive(keepalive_socket: socket.socket) -> None:
    """Exit if the process that started the lab has died. It sends a byte to detach instead."""
    if not keepalive_socket.recv(1):
        os._exit(0)
    asyncio.get_running_loop().remove_reader(keepalive_socket)


if __name__ == "__main__":
    main(LabDirectory(Path(sys.argv[1])), *(socket.socket(fileno=int(n)) for n in sys.argv[2:]))
