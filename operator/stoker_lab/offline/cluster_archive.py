"""Builds the cluster archive: the programs and images of a lab with the default options."""

import json
import re
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from stoker_lab import images, kubernetes_releases, programs
from stoker_lab.build_tools import run_tool, strip_symbols, write_script
from stoker_lab.cluster.node_software import RUNC_LIBRARY_DIRECTORY
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.images.driver import build_driver_base_image
from stoker_lab.offline import extraction, parts, segments, sources

# One segment each. Programs that share Go packages compress better together.
_PROGRAM_GROUPS = {
    "control-plane": ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"),
    "clients": ("kubectl", "helm"),
    "services": ("containerd", "containerd-shim-runc-v2", "ctr", "etcd"),
}
_CNI_PLUGINS = ("host-local", "loopback", "ptp")
# Of 750 MB of input, xz's default preset would compress about 1 MB per second of CPU time.
_PRESET = 0
# Spans one Kubernetes binary, so that the next one can refer to the code that they share.
_DICTIONARY_BYTES = 96 * 2**20


def build_archive(output_directory: Path) -> list[Path]:
    """Write the parts for this machine's architecture. Return their paths."""
    with TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory)
        base_layers, operator_image = _split_operator_image(staging_directory)
        # Segments that change most often come last, so that the earlier parts stay the same.
        payload = segments.compress_segments(
            {
                **{group: _list_programs(names) for group, names in _PROGRAM_GROUPS.items()},
                "node-tools": _stage_node_tools(staging_directory / "node-tools"),
                "operator-base-layers": base_layers,
                "workload-images": _list_workload_images(),
                "operator-image": operator_image,
            },
            preset=_PRESET,
            dict_size=_DICTIONARY_BYTES,
        )
    return parts.write_parts(
        payload,
        output_directory,
        extraction.get_archive_name(),
        source_digest=sources.compute_cluster_digest(),
        size_limit=segments.SIZE_LIMIT_BYTES,
    )


def _list_programs(names: tuple[str, ...]) -> segments.Members:
    version = kubernetes_releases.resolve_version(programs.DEFAULT_KUBERNETES)
    return {programs.get_entry_name(name, version): programs.program(name) for name in names}


def _stage_node_tools(root: Path) -> segments.Members:
    """Stage the programs that must be stripped or relocated: runc, the CNI plugins and ip."""
    runc, cni_directory = programs.program("runc"), programs.get_cni_directory()
    binaries = {f"{programs.CNI_ENTRY}/{name}": cni_directory / name for name in _CNI_PLUGINS}
    binaries["bin/runc"] = runc
    libraries = {"lib/libseccomp.so.2": runc.parent.parent / "lib/libseccomp.so.2"}
    loader, library_directory, ip = programs.unpack_with_glibc(programs.IPROUTE2, "ip")
    listing = run_tool(loader, "--library-path", library_directory, "--list", ip)
    needed = [library_directory / name for name in re.findall(r"^\s*(lib\S+) => ", listing, re.M)]
    libraries |= {f"iproute2/{path.name}": path for path in (loader, ip, *needed)}
    sources.copy_files(binaries | libraries, root)
    strip_symbols(*(root / name for name in binaries))
    _replace_rpath(root / "bin/runc", runc.parent.parent / "lib", RUNC_LIBRARY_DIRECTORY)
    write_script(
        root / "bin/ip",
        "root=$directory/../iproute2\n"
        f'exec "$root/{loader.name}" --library-path "$root" "$root/ip" "$@"',
    )
    return {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}


def _replace_rpath(binary: Path, old_directory: Path, new_directory: Path) -> None:
    """Slashes pad `new_directory` to the old length, so that no offset in `binary` changes."""
    old_rpath = bytes(old_directory)
    new_rpath = bytes(new_directory).ljust(len(old_rpath), b"/")
    binary.write_bytes(binary.read_bytes().replace(old_rpath, new_rpath))


def _list_workload_images() -> segments.Members:
    workloads = (
        images.pause_image(),
        images.cuda_check_image(),
        images.cuda_check_rhel_image(),
        build_driver_base_image(),
    )
    return {_get_member_name(image): image.archive for image in workloads}


def _split_operator_image(directory: Path) -> tuple[segments.Members, segments.Members]:
    """Split the image's file before its last layer, the only one with Stoker's source."""
    image = images.operator_image()
    with tarfile.open(image.archive) as tar:
        tar.extract("manifest.json", directory)
        last_layer = json.loads((directory / "manifest.json").read_text())[0]["Layers"][-1]
        offset = tar.getmember(last_layer).offset
    head, tail = directory / "head", directory / "tail"
    with image.archive.open("rb") as file, tail.open("wb") as tail_file:
        head.write_bytes(file.read(offset))
        shutil.copyfileobj(file, tail_file)
    return {extraction.OPERATOR_IMAGE_HEAD: head}, {_get_member_name(image): tail}


def _get_member_name(image: images.Image) -> str:
    return str(image.archive.relative_to(get_cache_directory()))
