"""A node's init process: it boots the node, then supervises containerd and the kubelet."""

import asyncio
import os
import shutil
import socket
import sys
import uuid
from pathlib import Path

import stoker_lab
from stoker_lab.cluster import (
    cgroups,
    filesystem,
    host_node,
    init_process,
    linux,
    network,
    node_software,
)
from stoker_lab.cluster.addresses import API_PORT, GATEWAY, REGISTRY_PORT
from stoker_lab.cluster.control_plane_commands import ControlPlaneCommands
from stoker_lab.cluster.state import LabConfig, LabDirectory
from stoker_lab.cluster.supervisor import Supervisor, async_wait_until
from stoker_lab.cluster.systemd import Systemd
from stoker_lab.cluster.waiting import is_api_ready, is_listening
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.programs import LAB_GO_ENVIRONMENT
from stoker_lab.sim import SimulatedHost

# The host may be a real node too, and the overlay would expose its configuration.
_HOST_CONFIG_DIRECTORIES = (
    "/etc/cdi",
    "/etc/cni",
    "/etc/containerd",
    "/etc/kubernetes",
    "/etc/rancher",
)
_REGISTRY_URL = f"http://{GATEWAY}:{REGISTRY_PORT}"


def main(lab: LabDirectory, name: str) -> None:
    if child := linux.fork_init(linux.Namespace.UTS | linux.Namespace.IPC):
        os.waitpid(child, 0)
        return
    config = lab.read_config()
    node, addresses, runtime = (
        lab.get_node_directory(name),
        config.get_addresses(name),
        config.get_node(name).runtime,
    )
    init_process.acquire_lock(node.lock)
    commands = node_software.build_service_commands(
        name, runtime, addresses, config.get_node(name).kubelet_root
    )
    supervisor = Supervisor(node, commands, {"PATH": init_process.SYSTEM_PATH} | LAB_GO_ENVIRONMENT)
    is_first_boot = not node.root.exists()
    links = node_software.get_program_links(runtime, config.kubernetes)
    files = _render_node_files(lab, config, name)
    is_host, driver, read_only = (
        config.get_node(name).is_host,
        config.host_driver,
        _list_lab_directories(),
    )
    if is_host:
        read_only += [*driver.library_directories, *driver.program_directories]

    socket.sethostname(name)
    network.attach_to_bridge(addresses)
    cgroups.enter_cgroups(config.cgroups, f"node{addresses.number}")
    filesystem.switch_root(node, read_only=read_only, is_host=is_host)
    cgroups.mount_cgroups(config.cgroups)
    if is_first_boot:
        _install_files(files, links)
    if is_host:
        host_node.configure_loader(driver)
        host_node.disable_module_commands()
    else:
        SimulatedHost(node.simulator).attach()
    filesystem.share_mounts()
    asyncio.run(_serve_node(supervisor, runtime, is_first_boot, late=config.get_node(name).late))


def _list_lab_directories() -> list[Path]:
    python = [Path(sys.prefix), Path(sys.base_prefix), Path(stoker_lab.__file__).parents[1]]
    return [*python, get_cache_directory()]


def _render_node_files(lab: LabDirectory, config: LabConfig, name: str) -> dict[Path, str]:
    addresses = config.get_addresses(name)
    ca_certificate = ControlPlaneCommands(lab.path, config.kubernetes).credentials.ca_certificate
    runtime = config.get_node(name).runtime
    default_mirror = node_software.get_containerd_paths(runtime).registries / "_default/hosts.toml"
    intervals = (config.node_status_seconds, config.restart_seconds)
    return node_software.render_config_files(
        runtime, addresses, config.kubernetes, *intervals, config.get_node(name).cdi_directories
    ) | {
        default_mirror: f'server = "{_REGISTRY_URL}"\n\n[host."{_REGISTRY_URL}"]\n',
        node_software.KUBECONFIG: lab.get_node_directory(name).kubeconfig.read_text(),
        node_software.CA_CERTIFICATE: ca_certificate.read_text(),
        Path("/etc/hostname"): f"{name}\n",
        Path("/etc/hosts"): f"127.0.0.1 localhost\n{addresses.address} {name}\n",
        Path("/etc/machine-id"): f"{uuid.uuid4().hex}\n",
        Path("/etc/resolv.conf"): "",
    }


def _install_files(files: dict[Path, str], links: dict[Path, Path]) -> None:
    """Write `files` and `links`.

    Only the first boot does, so that later changes survive a reboot.
    """
    for directory in _HOST_CONFIG_DIRECTORIES:
        shutil.rmtree(directory, ignore_errors=True)
    for path in (*files, *links):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
    for path, text in files.items():
        path.write_text(text)
    for path, target in links.items():
        path.symlink_to(target)


async def _serve_node(
    supervisor: Supervisor, runtime: str, is_first_boot: bool, *, late: bool
) -> None:
    containerd = node_software.get_containerd_paths(runtime).socket
    server = await supervisor.listen()
    readiness_checks = {"containerd": lambda: is_listening(containerd)}
    await Systemd(supervisor, node_software.get_systemd_units(runtime), readiness_checks).boot()
    supervisor.start("containerd")
    await async_wait_until(lambda: is_listening(containerd))
    if is_first_boot:  # A kubelet that starts before the API server backs off for long.
        await async_wait_until(
            lambda: is_api_ready(GATEWAY, API_PORT, node_software.CA_CERTIFICATE)
        )
    if not (late and is_first_boot):
        supervisor.start("kubelet")
    await server.serve_forever()


if __name__ == "__main__":
    main(LabDirectory(Path(sys.argv[1])), sys.argv[2])
