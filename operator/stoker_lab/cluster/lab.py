"""A multi-node Kubernetes cluster with simulated GPUs, or this machine's real ones."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from stoker_lab import images, project
from stoker_lab.cluster import (
    cgroups,
    driver_images,
    host_admission,
    host_node,
    http_client,
    init_process,
    kernel_support,
    lifecycle,
    network,
    node_software,
    prometheus,
    registry,
    supervisor,
)
from stoker_lab.cluster.background import run_in_background
from stoker_lab.cluster.client import Argument, Client, run_command
from stoker_lab.cluster.host_driver import HostDriver, find_host_driver
from stoker_lab.cluster.nodes import NodeSpec, check_nodes
from stoker_lab.cluster.readiness import ReadinessClient, check_no_service_exited
from stoker_lab.cluster.state import NODE_STATUS_SECONDS, LabDirectory
from stoker_lab.cluster.waiting import is_listening, wait_until
from stoker_lab.errors import InputError, LabError
from stoker_lab.kubernetes_releases import get_minor, resolve_version
from stoker_lab.programs import DEFAULT_KUBERNETES
from stoker_lab.progress import report_step
from stoker_lab.sim import Machine, SimulatedHost, load_machine, modules
from stoker_lab.sim.build import build_daemon

NODE_SERVICES = ("containerd", "kubelet")
CONTROL_PLANE_SERVICES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

# Kills process $1 if it is still named $0.
_KILL_SCRIPT = 'while grep -qsxF -- "$0" /proc/$1/comm; do kill $1; sleep 0.01; done'


class Lab(Client):
    """A running lab, from `up` or `open`.

    It needs root, and as a context manager calls `down` on exit.
    """

    def __init__(self, files: LabDirectory) -> None:
        self._files = files
        self._config = files.read_config()
        self._keepalive_socket: socket.socket | None = None
        super().__init__(files.path, self._config.kubernetes)

    @classmethod
    def up(
        cls,
        nodes: Sequence[NodeSpec],
        directory: Path | str | None = None,
        kubernetes: str = DEFAULT_KUBERNETES,
        preload: Callable[[], images.Image] | None = None,
        node_status_seconds: int = NODE_STATUS_SECONDS,
        restart_seconds: int | None = None,
    ) -> Self:
        """Start a lab and wait until it can run pods. Concurrently, build and import `preload`.

        The lab ends when this process does, so that a killed test leaks none; see `detach`. A
        kubelet reports a change to the API server within `node_status_seconds`, and the restart
        backoff of a crashing container is at most `restart_seconds`.
        """
        if node_status_seconds < 1:
            raise InputError(f"node_status_seconds must be at least 1, not {node_status_seconds}.")
        check_nodes(nodes)
        version = resolve_version(kubernetes)
        _check_restart_seconds(restart_seconds, version)
        machines = [(node, load_machine(node.machine)) for node in nodes if not node.is_host]
        host_driver = HostDriver()
        if any(node.is_host for node in nodes):
            if get_minor(version) < 30:  # ValidatingAdmissionPolicy
                raise InputError(f"a host node needs Kubernetes 1.30 or later, not {version}.")
            host_driver = find_host_driver()
        files = LabDirectory.resolve(directory)
        with lifecycle.lock_directory(files) as is_new_directory:
            lifecycle.create_directory(
                files,
                nodes,
                version,
                is_new_directory,
                node_status_seconds,
                restart_seconds,
                host_driver,
            )
            try:
                for node, machine in machines:
                    _create_simulated_host(
                        node, machine, files.get_node_directory(node.name).simulator
                    )
                kernel_support.check_features()
                lab = cls(files)
                lab._start(preload)
            except BaseException:
                lifecycle.destroy_lab(files)
                raise
        return lab

    @classmethod
    def open(cls, directory: Path | str | None = None) -> Self:
        """Return the lab that runs in `directory`, by default $STOKER_LAB_DIR or
        /var/lib/stoker-lab.
        """
        files = LabDirectory.resolve(directory)
        if not init_process.get_lock_owner(files.lock):
            raise LabError(
                f"no lab is running in {files.path}. Start one with `stoker-lab up NODE=MACHINE`."
            )
        return cls(files)

    @staticmethod
    def remove(directory: Path | str | None = None) -> bool:
        """Delete the lab in `directory`, running or killed. Return whether there was one."""
        files = LabDirectory.resolve(directory)
        if not files.config_file.exists():
            return False
        with lifecycle.lock_directory(files) as is_new_directory:
            if files.config_file.exists():
                lifecycle.destroy_lab(files)
            elif is_new_directory:
                files.path.rmdir()
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def nodes(self) -> Sequence[NodeSpec]:
        return self._config.nodes

    def detach(self) -> None:
        """Let the lab outlive the process that started it."""
        if self._keepalive_socket:
            with self._keepalive_socket:
                self._keepalive_socket.send(b"\0")
            self._keepalive_socket = None

    def down(self) -> None:
        self.remove(self.directory)
        if self._keepalive_socket:
            self._keepalive_socket.close()
            self._keepalive_socket = None

    def install(self, *helm_args: Argument) -> None:
        """Build the operator's image, and install or upgrade the chart. Applies no policy."""
        image = images.operator_image()
        # The tag is a content digest, so a node that has the tag has this exact image.
        if nodes_without_image := [
            node.name for node in self.nodes if image.reference not in self._list_images(node.name)
        ]:
            self.import_image(image, nodes_without_image)
        with report_step("Installing the chart"):
            self.helm(
                *("upgrade", "--install", "stoker", project.get_root() / "deploy/helm/stoker"),
                *("--namespace=stoker", "--create-namespace", "--wait"),
                f"--set-string=image.repository={image.name},image.tag={image.tag}",
                "--set-string=image.pullPolicy=Never",
                *helm_args,
            )

    def import_image(self, image: images.Image, nodes: Iterable[str] | None = None) -> None:
        """Import `image` into the containerd of `nodes`, by default all."""
        names = [node.name for node in self.nodes] if nodes is None else nodes
        with report_step(f"Importing {image.reference}"):
            for future in [
                run_in_background(partial(self._import_image_on_node, image, name))
                for name in names
            ]:
                future.result()

    def publish_image(self, image: images.Image, reference: str, *, private: bool = False) -> str:
        """Push `image` to the lab's registry under any `reference`, and return its digest."""
        digest = registry.publish_archive(self._files.registry, reference, image.archive)
        if private:
            registry.make_private(self._files.registry, reference)
        return digest

    def publish_driver(
        self,
        name: str,
        *,
        version: str | None = None,
        os: str | None = None,
        kernel: str | None = None,
        fails: str | None = None,
        on: str | None = None,
        private: bool = False,
    ) -> list[str]:
        """Push a driver image. `name` is a reference, or a version for NVIDIA's usual references.

        With `kernel` the image is precompiled. With `fails` it fails on every node, or only on the
        node `on`. Return the references.
        """
        node = on and self._config.get_node(on).name
        driver_images_by_reference = driver_images.describe_images(
            name, version=version, os=os, kernel=kernel, fails=fails, on=node
        )
        driver_images.publish_images(self._files.registry, driver_images_by_reference)
        for reference in driver_images_by_reference if private else ():
            registry.make_private(self._files.registry, reference)
        return list(driver_images_by_reference)

    def exec(
        self, node: str, *command: Argument, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a command on a node, as root, in all of the node's namespaces."""
        return run_command(self.exec_command(node, *command), {}, input=input, check=check)

    def exec_command(self, node: str, *command: Argument) -> list[str]:
        """Return the command line that `exec` runs, for callers that handle its I/O."""
        containerd = node_software.get_containerd_paths(self._config.get_node(node).runtime)
        is_host = self._config.get_node(node).is_host
        driver_programs = self._config.host_driver.program_directories if is_host else ()
        search_path = (Path(sys.executable).parent, init_process.SYSTEM_PATH, *driver_programs)
        environment = {
            "PATH": ":".join(map(str, search_path)),
            "HOME": "/root",
            "TERM": os.environ.get("TERM", "dumb"),
            "CONTAINERD_ADDRESS": str(containerd.socket),
            "CONTAINERD_NAMESPACE": "k8s.io",
        }
        if not is_host and (host := self.host(node)).machine.has_drm:
            command = (
                sys.executable,
                "-BPm",
                "stoker_lab.sim.exec_with_seccomp",
                host.directory,
                *command,
            )
        nsenter_command = init_process.build_nsenter_command(
            self._files.get_node_directory(node).lock, environment, list(map(str, command))
        )
        return host_node.drop_module_capability(nsenter_command) if is_host else nsenter_command

    def network(self) -> AbstractContextManager[None]:
        """Move the calling thread into the lab's network: it reaches pods, not the host."""
        return network.enter_network_namespace(self._files.lock)

    def get(self, url: str, timeout: float = http_client.TIMEOUT_SECONDS) -> str:
        """Return the body at the http:// `url` of a pod or node.

        Raise LabError unless it is 200.
        """
        with self.network():
            return http_client.get_text(url, timeout)

    def prometheus(
        self,
        scrape_configs: Sequence[Mapping[str, Any]],
        rule_files: Sequence[Path] = (),
        interval: str = "1s",
    ) -> AbstractContextManager[prometheus.Prometheus]:
        """Run a real Prometheus on the lab's network.

        Its Kubernetes discovery needs no credentials.
        """
        return prometheus.run_prometheus(self._files, scrape_configs, rule_files, interval)

    def host(self, node: str) -> SimulatedHost:
        self._require_simulated(node)
        return SimulatedHost(
            self._files.get_node_directory(self._config.get_node(node).name).simulator
        )

    def fault(self, node: str, fault: str, gpu: int | None = None, clear: bool = False) -> None:
        self.host(node).set_fault(fault, gpu=gpu, clear=clear)

    def set_readings(self, node: str, gpu: int | None = None, **readings: object) -> None:
        """Override sensor readings of one GPU of `node`, or all. None restores the idle value."""
        self.host(node).apply_readings(readings, gpu)

    def reset_readings(self, node: str, gpu: int | None = None) -> None:
        self.host(node).reset_readings(gpu)

    @contextmanager
    def holding_gpu(self, node: str, gpu: int = 0, name: str = "gpu-burn") -> Iterator[int]:
        """Keep `gpu` open in a process outside any pod. Yield the process's PID on `node`."""
        minor = self.host(node).gpus[gpu].minor
        devices = ("/dev/nvidiactl", "/dev/nvidia-uvm", f"/dev/nvidia{minor}")
        script = 'cd "$(mktemp -d)" && cp -- "$0" "$1" && "./$@" && cat pid'
        result = self.exec(node, "sh", "-c", script, build_daemon(), name, "pid", *devices)
        pid = int(result.stdout)
        try:
            yield pid
        finally:
            self.exec(node, "sh", "-c", _KILL_SCRIPT, name[:15], str(pid))

    def install_ofed(self, node: str, *, on_host: bool = False) -> None:
        """Create the files of the network operator's driver pod, or with `on_host` of OFED's
        packages.

        The pod's files last until a reboot.
        """
        self._require_simulated(node)
        ready_file, sources = modules.NETWORK_OPERATOR_READY, modules.HOST_OFED
        if on_host:
            self.exec(node, "mkdir", "-p", sources)
        else:
            self.exec(node, "mkdir", "-p", ready_file.parent / sources.relative_to("/"))
            self.exec(node, "touch", ready_file)

    def kill(self, node: str | None, service: str) -> None:
        """Kill a service of `node`, or of the control plane if it is None.

        It restarts automatically.
        """
        self._control_service(node, "kill", service)

    def stop(self, node: str | None, service: str) -> None:
        """Stop a service of `node`, or of the control plane if it is None, until `start`."""
        self._control_service(node, "stop", service)

    def start(self, node: str | None, service: str) -> None:
        """Start a stopped service. For the API server, also wait until it is ready."""
        self._control_service(node, "start", service)
        if service == "kube-apiserver":
            wait_until(
                ReadinessClient(self.kubeconfig).is_ready,
                service,
                self._files.get_log_path(service),
            )

    def join(self, node: str) -> None:
        """Start the kubelet of a `late` node, and wait until the node is Ready."""
        self.start(node, "kubelet")
        log = self._files.get_node_directory(node).get_log_path("kubelet")
        wait_until(
            partial(ReadinessClient(self.kubeconfig).get_ready_boot_id, node), f"node {node}", log
        )

    def reboot(self, node: str) -> None:
        """Power-cycle `node`, and wait until it is Ready with a new boot ID."""
        old_boot_id = self.exec(node, "cat", "/proc/sys/kernel/random/boot_id").stdout.strip()
        api, files = ReadinessClient(self.kubeconfig), self._files.get_node_directory(node)
        with init_process.kill_lock_owner(files.lock):
            cgroups.thaw_cgroups(self._config.cgroups)
        wait_until(
            lambda: api.get_ready_boot_id(node) not in (None, old_boot_id),
            f"node {node} to boot",
            self._files.get_log_path(f"node-{node}"),
            files.get_log_path("kubelet"),
        )

    def _require_simulated(self, node: str) -> None:
        if self._config.get_node(node).is_host:
            raise InputError(
                f"{node} is a host node, with this machine's real GPUs. Faults, readings and "
                "other simulator controls apply only to simulated nodes."
            )

    def _start(self, preload: Callable[[], images.Image] | None) -> None:
        files, config = self._files, self._config
        test_images = run_in_background(_build_test_images)
        drivers_published = run_in_background(self._publish_default_drivers)
        builds = [run_in_background(preload)] if preload else []
        keepalive_socket = self._keepalive_socket = lifecycle.start_lab(files, config)
        api = ReadinessClient(self.kubeconfig)

        def wait_for(condition: Callable[[], object], description: str, log: Path) -> None:
            def check_condition() -> object:
                check_no_service_exited(files, config, keepalive_socket)
                return condition()

            wait_until(check_condition, description, log)

        def import_preloaded_images() -> None:
            for build in builds:
                self.import_image(build.result())

        with report_step(f"Starting Kubernetes {config.kubernetes}"):
            for node in config.nodes:
                log = files.get_node_directory(node.name).get_log_path("containerd")
                wait_for(
                    partial(self._is_containerd_running, node), f"containerd on {node.name}", log
                )
            images_imported = run_in_background(import_preloaded_images)
            wait_for(api.is_ready, "the API server", files.get_log_path("kube-apiserver"))
        for node in config.nodes:
            if node.is_host:
                with report_step(
                    f"Protecting the real GPUs of {node.name} from configuration changes"
                ):
                    host_admission.install_policies(self, node.name)
        initial_nodes = [node for node in config.nodes if not node.late]
        with report_step(f"Starting {', '.join(node.name for node in initial_nodes)}"):
            for node in initial_nodes:
                log = files.get_node_directory(node.name).get_log_path("kubelet")
                wait_for(partial(api.get_ready_boot_id, node.name), f"node {node.name}", log)
            wait_for(
                api.can_admit_pods, "the controllers", files.get_log_path("kube-controller-manager")
            )
        for reference, image in test_images.result().items():
            registry.publish_archive(files.registry, reference, image.archive)
        drivers_published.result()
        images_imported.result()

    def _publish_default_drivers(self) -> None:
        if not all(node.is_host for node in self.nodes):
            driver_images.publish_images(self._files.registry, driver_images.get_default_images())

    def _is_containerd_running(self, node: NodeSpec) -> bool:
        init_pid = init_process.get_lock_owner(self._files.get_node_directory(node.name).lock)
        if (
            init_pid is None
            or supervisor.send_command(self._files.get_node_directory(node.name), "status") is None
        ):
            return False  # Until its supervisor responds, the node may have the host's root.
        address = node_software.get_containerd_paths(node.runtime).socket
        return is_listening(Path(f"/proc/{init_pid}/root{address}"))

    def _list_images(self, node: str) -> list[str]:
        return self.exec(node, "ctr", "images", "list", "--quiet").stdout.split()

    def _import_image_on_node(self, image: images.Image, node: str) -> None:
        command = ("ctr", "images", "import", "--local", "--discard-unpacked-layers", "-")
        with image.archive.open("rb") as archive:
            run_command(self.exec_command(node, *command), {}, input=archive)

    def _control_service(self, node: str | None, action: supervisor.Action, service: str) -> None:
        directory = (
            self._files
            if node is None
            else self._files.get_node_directory(self._config.get_node(node).name)
        )
        owner = "the control plane" if node is None else f"node {node}"
        services = CONTROL_PLANE_SERVICES if node is None else NODE_SERVICES
        if service not in services:
            raise InputError(
                f"{owner} has no service {service!r}. It has: {', '.join(services)}. "
                "For the control plane's services, the node is None."
            )
        if supervisor.send_command(directory, action, service) is None:
            raise LabError(f"{owner} is not running.")


def _check_restart_seconds(seconds: int | None, kubernetes: str) -> None:
    if seconds is not None and not 1 <= seconds <= 300:
        raise InputError(f"restart_seconds must be 1 to 300, not {seconds}.")
    if seconds is not None and get_minor(kubernetes) < 32:
        raise InputError(f"restart_seconds needs Kubernetes 1.32 or later, not {kubernetes}.")


def _create_simulated_host(node: NodeSpec, machine: Machine, directory: Path) -> None:
    SimulatedHost.create(
        machine.with_mellanox_nic() if node.mellanox else machine,
        directory,
        name=node.name,
        bare=node.bare,
        layout=node.layout,
        os=node.os,
        kernel=node.kernel,
    )


def _build_test_images() -> dict[str, images.Image]:
    cuda_check_images = (images.cuda_check_image(), images.cuda_check_rhel_image())
    return {registry.PAUSE_IMAGE: images.pause_image()} | {
        image.reference: image for image in cuda_check_images
    }
