"""The steps of a driver container that need the simulator: building, installing and loading.

The image's `nvidia-driver` script runs them on the node, and passes the PID of a process in the
container.
"""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from stoker_lab.sim import chip_inference, file_tree, kmod, modules
from stoker_lab.sim.driver_files import get_image_libraries, render_programs_and_firmware
from stoker_lab.sim.driver_image import BINARIES_PATH, DESCRIPTION_PATH, DriverImage, InstallerRun
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.kernel_files import render_device_files
from stoker_lab.sim.machine import Driver, FrozenModel
from stoker_lab.sim.modules import NVIDIA_MODULES
from stoker_lab.sim.mounts import bind_into_namespace
from stoker_lab.sim.node import Libraries, ModuleLoad, Node, Parameters

_BUILD_RESULT_PATH = "usr/lib/simulator/built.json"
_OFED_SOURCES = "run/mellanox/drivers/usr/src/ofa_kernel"
# From this branch, NVIDIA's installer does not test-load the modules.
_NO_TRIAL_LOAD_SINCE = 550
_APT_FAILED, _HANG_STATUS = 100, 75  # The script sleeps forever on _HANG_STATUS.


class _BuildResult(FrozenModel):
    load: ModuleLoad
    has_peermem: bool


class _StepError(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class DriverContainer:
    def __init__(self, directory: Path, pid: int) -> None:
        self._host, self._pid = SimulatedHost(directory), pid
        self._root = Path(f"/proc/{pid}/root")
        self._image = DriverImage.model_validate_json((self._root / DESCRIPTION_PATH).read_text())

    def install(self) -> None:
        """Build the modules, install the rest of the driver, and try to load the modules."""
        node = self._record_run()
        self._check_build(node)
        load = self._install_files(node)
        rdma = os.environ.get("GPU_DIRECT_RDMA_ENABLED") == "true" and node.machine.has_mellanox
        has_peermem = self._image.precompiled or (rdma and (self._root / _OFED_SOURCES).exists())
        (self._root / _BUILD_RESULT_PATH).write_text(
            _BuildResult(load=load, has_peermem=has_peermem).model_dump_json()
        )
        print("Loading NVIDIA driver kernel modules...", flush=True)
        self.modprobe(["-a", *(name for name in NVIDIA_MODULES if rdma or "peermem" not in name)])
        self._create_device_nodes()
        tries_modules = not self._image.precompiled and self._image.branch < _NO_TRIAL_LOAD_SINCE
        if tries_modules and not self._host.driver:
            raise _StepError("ERROR: Unable to load the kernel module 'nvidia.ko'.")

    def install_userspace(self) -> None:
        """Install only the user-space files, for modules that are already loaded."""
        self._install_files(self._record_run())
        self._create_device_nodes()

    def modprobe(self, arguments: Sequence[str]) -> int:
        return kmod.modprobe(
            self._host.directory, arguments, lambda _: self._get_module_directory()
        )

    def unload(self) -> None:
        """Unload all of the driver's modules, or none."""
        with self._host.changing() as change:
            try:
                for name in reversed(NVIDIA_MODULES):
                    if name in change.node.modules:
                        change.node = modules.remove_module(change.node, name)
            except modules.ModuleLoadError:
                message = "Could not unload NVIDIA driver kernel modules, driver is in use"
                raise _StepError(message) from None

    def train_fabric(self) -> None:
        with self._host.changing() as change:
            if not (load := change.node.load) or not change.node.has_initialized_gpus:
                raise _StepError(
                    "request to query NVSwitch device information from the driver failed"
                )
            change.node = change.node.but(load=load.but(fabric_trained=True))

    def _record_run(self) -> Node:
        certificates, repositories = (
            ("etc/pki/ca-trust/extracted/pem", "etc/yum.repos.d")
            if self._image.system.is_rhel
            else ("usr/local/share/ca-certificates", "etc/apt/sources.list.d")
        )
        run = InstallerRun(
            image=self._image,
            environment=dict(os.environ),
            certificates=self._read_files(certificates),
            repositories=self._read_files(repositories),
        )
        with self._host.changing() as change:
            change.node = change.node.but(installer=run)
        return change.node

    def _read_files(self, directory: str) -> dict[str, str]:
        files = filter(Path.is_file, (self._root / directory).glob("*"))
        return {file.name: file.read_text(errors="replace") for file in files}

    def _check_build(self, node: Node) -> None:
        image, kernel = self._image, node.system.kernel
        has_packages = image.system.has_packages_for(node.system)
        if image.precompiled and not (has_packages and image.system.kernel == kernel):
            package = f"linux-modules-nvidia-{image.branch}-server-{kernel}"
            raise _StepError(f"E: Unable to locate package {package}", _APT_FAILED)
        if not image.precompiled and (not has_packages or node.faults.is_active("no-headers")):
            raise _StepError("Could not resolve Linux kernel version")
        if image.get_failure(node.name) == "build":
            raise _StepError("ERROR: An error occurred while building the kernel modules.")
        if image.get_failure(node.name) == "hang":
            raise _StepError("Building kernel modules...", _HANG_STATUS)

    def _install_files(self, node: Node) -> ModuleLoad:
        """The libraries are stored on the node, so that faults reach them in every pod."""
        driver = self._select_driver(node)
        libraries = get_image_libraries(
            node, driver, "rhel" if self._image.system.is_rhel else "ubuntu"
        )
        self._store_libraries(node, libraries)
        bind_into_namespace(self._pid, Path(libraries.path), Path(libraries.directory))
        file_tree.update_tree(
            self._root,
            {},
            render_programs_and_firmware(node, libraries, self._root / BINARIES_PATH),
        )
        return ModuleLoad(
            driver=driver,
            from_image=True,
            cuda_broken=self._image.get_failure(node.name) == "cuda",
            fabric_trained=not node.machine.needs_fabric_manager,
        )

    def _store_libraries(self, node: Node, libraries: Libraries) -> None:
        if libraries in node.image_libraries:
            return
        source = self._root / libraries.directory.lstrip("/")
        shutil.rmtree(libraries.path, ignore_errors=True)
        shutil.copytree(source, libraries.path, symlinks=True)
        shutil.copytree(self._root / BINARIES_PATH, self._host.staged, dirs_exist_ok=True)
        with self._host.changing() as change:
            change.node = change.node.but(image_libraries=(*node.image_libraries, libraries))

    def _select_driver(self, node: Node) -> Driver:
        version, flavor = self._image.version, os.environ.get("KERNEL_MODULE_TYPE")
        capabilities = [gpu.compute_capability for gpu in node.machine.gpus] or [
            chip_inference.TURING
        ]
        recommended = Driver.model_validate(
            chip_inference.infer_driver(capabilities, version, None, has_gsp=True)
        )
        if flavor in ("open", "proprietary"):
            return recommended.but(open_modules=flavor == "open")
        return recommended

    def _get_module_directory(self) -> kmod.ModuleDirectory | None:
        if not (self._root / _BUILD_RESULT_PATH).exists():
            return None
        built = _BuildResult.model_validate_json((self._root / _BUILD_RESULT_PATH).read_text())
        parameters = {module: self._read_parameters(module) for module in NVIDIA_MODULES}
        return kmod.ModuleDirectory(
            built.load, parameters, self._image.precompiled, built.has_peermem
        )

    def _read_parameters(self, module: str) -> Parameters:
        file = self._root / f"drivers/{module.replace('_', '-')}.conf"
        words = file.read_text(errors="replace").split() if file.is_file() else []
        if module == "nvidia" and not self._image.precompiled:
            words.insert(0, "NVreg_CoherentGPUMemoryMode=driver")
        return {name: value for name, _, value in (word.partition("=") for word in words)}

    def _create_device_nodes(self) -> None:
        with self._host.changing() as change:
            file_tree.update_tree(self._root, {}, render_device_files(change.node))


def run_container_step(directory: Path, arguments: Sequence[str]) -> int:
    """Run one step. `arguments` are `PID STEP [ARGUMENT...]`."""
    pid, step, *rest = arguments
    container = DriverContainer(directory, int(pid))
    if step == "modprobe":
        return container.modprobe(rest)
    steps = {
        "install": container.install,
        "install-userspace": container.install_userspace,
        "unload": container.unload,
        "train-fabric": container.train_fabric,
    }
    try:
        steps[step]()
    except _StepError as error:
        print(error, file=sys.stderr)
        return error.status
    return 0
