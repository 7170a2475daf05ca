"""Discovery of the driver's user-space files in the layouts of distributions and installers."""

import platform
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from stat import S_ISDIR, S_ISSOCK

from stoker.api import names
from stoker.core.hardware import DriverFiles
from stoker.host.elf import read_soname
from stoker.host.filesystem import HostFilesystem

_LIBRARY_DIRECTORIES = (
    "/usr/lib/{triplet}",  # Ubuntu, DGX OS, and NVIDIA's installer on Debian
    "/usr/lib/{triplet}/nvidia/current",  # Debian
    "/usr/lib64",  # RHEL, SUSE, Amazon Linux
    "/usr/lib",  # Arch
    "/lib/{triplet}",
    "/lib64",
    "/opt/nvidia/current/usr/lib64",  # Flatcar
    "/usr/local/glibc/usr/lib",  # Talos
    "/run/opengl-driver/lib",  # NixOS
)
# A driver root is an installation prefix: it contains a library directory, bin, share and etc.
_WELL_KNOWN_ROOTS = (
    "/home/kubernetes/bin/nvidia",  # GKE
    "/usr/local/nvidia",
)
_LIBRARY_SUBDIRECTORIES = ("lib64", "lib", "lib/{triplet}")
_PROGRAM_DIRECTORIES = (
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/lib/nvidia/current",
    "/opt/bin",
    "/home/kubernetes/bin/nvidia/bin",
    "/run/current-system/sw/bin",
)
_PROGRAMS = (
    "nvidia-smi",
    "nvidia-debugdump",
    "nvidia-persistenced",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
    "nvidia-imex",
    "nvidia-imex-ctl",
)
# Driver libraries whose file names do not contain the driver version.
_UNVERSIONED_LIBRARIES = ("libnvidia-nvvm70.so.*", "libnvidia-egl-*.so.*.*")
# The OpenCL, EGL, Vulkan and OptiX loaders find the driver through these files. Each entry is the
# directory in the container, and the path relative to an etc or share directory on the host.
_LOADER_FILES = (
    ("/etc", "OpenCL/vendors/nvidia.icd"),
    ("/etc", "vulkan/icd.d/nvidia_icd.json"),
    ("/etc", "vulkan/icd.d/nvidia_icd.{machine}.json"),
    ("/etc", "vulkan/implicit_layer.d/nvidia_layers.json"),
    ("/usr/share", "glvnd/egl_vendor.d/10_nvidia.json"),
    ("/usr/share", "nvidia/nvoptix.bin"),
)
_SOCKETS = ("/run/nvidia-persistenced/socket", "/run/nvidia-fabricmanager/socket")
_LIBCUDA = re.compile(r"libcuda\.so\.(\d+\.\d+(?:\.\d+)?)")
_MAX_INCLUDE_DEPTH = 4


def get_multiarch_triplet(machine: str) -> str:
    return f"{machine}-linux-gnu"


def find_driver(
    host: HostFilesystem,
    loaded_version: str,
    search_paths: Sequence[str] = (),
    machine: str = platform.machine(),
) -> DriverFiles | None:
    """Return the files of `loaded_version`, or None if no driver is installed.

    If only other versions are installed, return one of those, so that the caller can report the
    mismatch.
    """
    directories = _list_library_directories(host, search_paths, machine)
    directory_by_version = {
        match[1]: directory
        for directory in reversed(directories)  # The first directory with a version takes priority.
        for _, path in _iter_libraries(host, [directory], "libcuda.so.*", machine)
        if (match := _LIBCUDA.fullmatch(posixpath.basename(path)))
    }
    if not directory_by_version:
        return None
    version = (
        loaded_version if loaded_version in directory_by_version else max(directory_by_version)
    )
    root = _get_driver_root(directory_by_version[version], machine)
    libraries: dict[str, str] = {}
    for pattern in (f"lib*.so.{version}", *_UNVERSIONED_LIBRARIES):
        for name, path in _iter_libraries(host, directories, pattern, machine):
            libraries.setdefault(name, path)
    program_paths = (*search_paths, f"{root}/bin")
    programs = {name: find_program(host, name, program_paths) for name in _PROGRAMS}
    return DriverFiles(
        version=version,
        libraries=dict(sorted(libraries.items())),
        programs={name: path for name, path in programs.items() if path},
        data=_find_firmware(host, version, root) | _find_loader_files(host, root, machine),
        sockets=tuple(path for path in _SOCKETS if host.stat(path, S_ISSOCK)),
    )


def get_fingerprint(host: HostFilesystem, files: DriverFiles) -> object:
    """Return a value that changes when a directory of `files`, or the driver root, is modified."""
    paths = (*files.libraries.values(), *files.programs.values(), *files.data.values())
    directory_paths = {path.rpartition("/")[0] for path in paths} | {f"{names.DRIVER_ROOT}/usr"}
    directories = {directory: host.stat(directory, S_ISDIR) for directory in directory_paths}
    return (
        {
            directory: (status.st_dev, status.st_ino, status.st_ctime_ns)
            for directory, status in directories.items()
            if status
        },
        [directory for directory in _SOCKETS if host.stat(files.root + directory, S_ISSOCK)],
    )


def is_driver_root_mounted(host: HostFilesystem) -> bool:
    """Whether an installer has mounted its root.

    Before that, it has only the firmware directory.
    """
    return host.stat(f"{names.DRIVER_ROOT}/usr", S_ISDIR) is not None


def find_containerized_driver(host: HostFilesystem, loaded_version: str) -> DriverFiles | None:
    """Return the files of `loaded_version` if they are in an installer's container, else None."""
    root = names.DRIVER_ROOT
    files = (
        find_driver(host.with_root(root), loaded_version) if is_driver_root_mounted(host) else None
    )
    if files is None or files.version != loaded_version:
        return None
    libraries, programs, data = (
        {name: root + path for name, path in paths.items()}
        for paths in (files.libraries, files.programs, files.data)
    )
    return DriverFiles(
        loaded_version,
        libraries,
        programs,
        data,
        tuple(root + socket_path for socket_path in files.sockets),
        root,
    )


def find_program(
    host: HostFilesystem,
    name: str,
    search_paths: Sequence[str] = (),
    *,
    follow_symlinks: bool = True,
) -> str | None:
    """Return the host path of the program `name`, or None.

    Pass `follow_symlinks=False` for a multi-call binary such as modprobe, which dispatches on the
    name that it is called by.
    """
    directories = (*search_paths, *(f"{path}/bin" for path in search_paths), *_PROGRAM_DIRECTORIES)
    candidates = (f"{directory}/{name}" for directory in directories)
    return (
        _find_first_file(host, candidates)
        if follow_symlinks
        else next(filter(host.find_file, candidates), None)
    )


def _find_first_file(host: HostFilesystem, candidates: Iterable[str]) -> str | None:
    return next(filter(None, map(host.find_file, candidates)), None)


def _list_library_subdirectories(root: str, machine: str) -> list[str]:
    return [
        f"{root}/{name.format(triplet=get_multiarch_triplet(machine))}"
        for name in _LIBRARY_SUBDIRECTORIES
    ]


def _get_driver_root(library_directory: str, machine: str) -> str:
    """Return the prefix above `library_directory`, or the directory itself in a flat layout."""
    for suffix in _list_library_subdirectories("", machine):
        if library_directory.endswith(suffix):
            return library_directory.removesuffix(suffix)
    return library_directory


def _list_library_directories(
    host: HostFilesystem, search_paths: Sequence[str], machine: str
) -> list[str]:
    """Each of `search_paths` may be a library directory or a driver root."""
    requested = [
        directory
        for path in search_paths
        for root in (path, f"{path}/usr")
        for directory in (root, *_list_library_subdirectories(root, machine))
    ]
    defaults = [
        directory.format(triplet=get_multiarch_triplet(machine))
        for directory in _LIBRARY_DIRECTORIES
    ]
    for root in _WELL_KNOWN_ROOTS:
        defaults += _list_library_subdirectories(root, machine)
    # CUDA's forward-compatibility package holds a libcuda that is not this node's driver.
    configured = [
        directory
        for directory in _iter_linker_directories(host, "/etc/ld.so.conf")
        if not {"compat", "stubs"} & set(directory.split("/"))
    ]
    # Most candidates do not exist, or are symlinks to the same directory.
    existing = (
        candidate
        for candidate in (*requested, *defaults, *configured)
        if host.stat(candidate, S_ISDIR)
    )
    return list(dict.fromkeys(map(host.resolve_symlinks, existing)))


def _iter_linker_directories(
    host: HostFilesystem, config_path: str, depth: int = 0
) -> Iterator[str]:
    for line in (host.read_text(config_path) or "").splitlines():
        tokens = line.partition("#")[0].split()
        if tokens[:1] != ["include"]:
            yield from (token for token in tokens if token.startswith("/"))
        elif depth < _MAX_INCLUDE_DEPTH:
            for pattern in tokens[1:]:
                directory, name = posixpath.split(
                    posixpath.join(posixpath.dirname(config_path), pattern)
                )
                for included in host.list_directory(directory, name):
                    yield from _iter_linker_directories(host, f"{directory}/{included}", depth + 1)


def _iter_libraries(
    host: HostFilesystem, directories: Sequence[str], pattern: str, machine: str
) -> Iterator[tuple[str, str]]:
    """Yield the soname and host path of each library in `directories` that matches `pattern`."""
    for directory in directories:
        for candidate in host.list_directory(directory, pattern):
            path = host.find_file(f"{directory}/{candidate}")
            if path and (name := read_soname(host.resolve_path(path), machine)) and "/" not in name:
                yield name, path


def _find_firmware(host: HostFilesystem, version: str, driver_root: str) -> dict[str, str]:
    """Return the GSP firmware by container path, from the kernel's search path or `driver_root`."""
    release = platform.release()
    custom_directory = host.read_text("/sys/module/firmware_class/parameters/path")
    default_directories = [
        f"{base}/firmware/{directory}"
        for directory in (f"updates/{release}", "updates", release, "")
        for base in ("/lib", "/usr/lib")
    ]
    in_driver_root = (f"{driver_root}/lib/firmware", f"{driver_root}/firmware")
    files: dict[str, str] = {}
    for root in filter(None, (custom_directory, *default_directories, *in_driver_root)):
        for name in host.list_directory(f"{root}/nvidia/{version}", "gsp*.bin"):
            if path := host.find_file(f"{root}/nvidia/{version}/{name}"):
                files.setdefault(f"/lib/firmware/nvidia/{version}/{name}", path)
    return files


def _find_loader_files(host: HostFilesystem, driver_root: str, machine: str) -> dict[str, str]:
    directories = ["/etc", "/usr/share"]
    if driver_root not in ("", "/usr"):
        # GKE has its vulkan directory directly under the root.
        directories[:0] = (f"{driver_root}/etc", f"{driver_root}/share", driver_root)
    files = {}
    for container_directory, template in _LOADER_FILES:
        name = template.format(machine=machine)
        if path := _find_first_file(host, (f"{directory}/{name}" for directory in directories)):
            files[f"{container_directory}/{name}"] = path
    return files
