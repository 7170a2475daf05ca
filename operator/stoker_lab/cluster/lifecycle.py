"""Create and delete a lab's directory and processes."""

import fcntl
import hashlib
import os
import shlex
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from stoker_lab.cluster import cgroups, init_process, node_software
from stoker_lab.cluster.addresses import API_SERVICE, API_URL, GATEWAY
from stoker_lab.cluster.control_plane_commands import ControlPlaneCommands
from stoker_lab.cluster.credentials import ADMIN_GROUP
from stoker_lab.cluster.host_driver import HostDriver
from stoker_lab.cluster.nodes import NodeSpec
from stoker_lab.cluster.state import LabConfig, LabDirectory
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.errors import InputError, LabError
from stoker_lab.programs import program

_PROGRAMS = ("etcd", "ip", "kube-apiserver", "kubectl")


@contextmanager
def lock_directory(lab: LabDirectory) -> Iterator[bool]:
    """Block other `up` and `down` commands. Yield whether the directory had to be created."""
    while True:
        is_new_directory = not lab.path.exists()
        try:
            lab.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(lab.path, os.O_RDONLY)
        except OSError as error:
            raise InputError(
                f"cannot keep a lab in {lab.path}: {error.strerror}. "
                "Set STOKER_LAB_DIR to another directory."
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:  # 0 if the previous lock owner deleted the directory.
                yield is_new_directory
                return
        finally:
            os.close(descriptor)


def create_directory(
    lab: LabDirectory,
    nodes: Sequence[NodeSpec],
    kubernetes: str,
    is_new_directory: bool,
    node_status_seconds: int,
    restart_seconds: int | None,
    host_driver: HostDriver,
) -> LabConfig:
    """Initialize the directory for a new lab, after deleting the files of a killed one."""
    if init_process.get_lock_owner(lab.lock):
        is_default = lab == LabDirectory.resolve(None)
        variable_prefix = "" if is_default else f"STOKER_LAB_DIR={shlex.quote(str(lab.path))} "
        raise LabError(
            f"a lab is already running in {lab.path}. End it with "
            f"`{variable_prefix}stoker-lab down`, or set STOKER_LAB_DIR to run "
            "another beside it."
        )
    if lab.config_file.exists():
        is_new_directory = _stop_and_delete_files(lab).made_directory
    elif any(lab.path.iterdir()):
        raise InputError(
            f"{lab.path} holds files that are not a lab's, and `down` would delete them. "
            "Set STOKER_LAB_DIR to a new or empty directory."
        )
    name = f"stoker-lab-{hashlib.sha256(bytes(lab.path)).hexdigest()[:12]}"
    config = LabConfig(
        kubernetes=kubernetes,
        nodes=list(nodes),
        cgroups=cgroups.plan_cgroups(name),
        made_directory=is_new_directory,
        node_status_seconds=node_status_seconds,
        restart_seconds=restart_seconds,
        host_driver=host_driver,
    )
    lab.write_config(config)
    if is_new_directory:
        lab.path.chmod(0o755)  # The user who ran sudo must be able to read the kubeconfig.
    for directory in (lab.logs, lab.nodes):
        directory.mkdir(mode=0o700)
    for node in nodes:
        lab.get_node_directory(node.name).logs.mkdir(parents=True)
    return config


def start_lab(lab: LabDirectory, config: LabConfig) -> socket.socket:
    """Start the lab's init process, and return its keepalive socket.

    The process exits when the socket closes, unless a byte was sent first.
    """
    for name in _PROGRAMS:  # The lab's network is isolated, so download them now.
        program(name, kubernetes=config.kubernetes)
    for node in config.nodes:
        node_software.get_program_links(node.runtime, config.kubernetes)
    # Nodes mount the cache, and prebuilt programs do not create it.
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    cgroups.remove_cgroups(config.cgroups)  # Left over if a killed lab's directory was deleted.
    cgroups.create_cgroups(config.cgroups)
    keepalive_socket, init_socket = socket.socketpair()
    with init_socket, socket.create_server(("127.0.0.1", 0)) as api_listener:
        _issue_credentials(lab, config, api_listener.getsockname()[1])
        descriptors = (api_listener.fileno(), init_socket.fileno())
        with lab.get_log_path("init").open("w") as log:
            subprocess.run(
                init_process.build_module_command("lab_init", lab.path, *descriptors),
                env=init_process.build_environment(),
                cwd="/",
                umask=0o022,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                start_new_session=True,
            )
    return keepalive_socket


def destroy_lab(lab: LabDirectory) -> None:
    """Stop a lab and delete its files, whether it is running, partly started or killed."""
    if _stop_and_delete_files(lab).made_directory:
        lab.path.rmdir()


def _issue_credentials(lab: LabDirectory, config: LabConfig, host_port: int) -> None:
    commands = ControlPlaneCommands(lab.path, config.kubernetes)
    commands.write_files("127.0.0.1", GATEWAY, API_SERVICE)
    add_user = commands.credentials.add_user
    add_user(
        "admin", ADMIN_GROUP, server=f"https://127.0.0.1:{host_port}", kubeconfig=lab.kubeconfig
    )
    add_user("controllers", ADMIN_GROUP, server=API_URL, kubeconfig=lab.controllers_kubeconfig)
    for node in config.nodes:
        kubeconfig = lab.get_node_directory(node.name).kubeconfig
        add_user(f"system:node:{node.name}", "system:nodes", server=API_URL, kubeconfig=kubeconfig)


def _stop_and_delete_files(lab: LabDirectory) -> LabConfig:
    config = lab.read_config()
    with init_process.kill_lock_owner(lab.lock):
        cgroups.thaw_cgroups(config.cgroups)
    cgroups.remove_cgroups(config.cgroups)
    # Delete the config last, so that the next command can finish an interrupted cleanup.
    for path in sorted(lab.path.iterdir(), key=lambda path: path == lab.config_file):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    return config
