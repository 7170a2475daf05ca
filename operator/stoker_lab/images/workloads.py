"""The images that pods run in the lab."""

import shutil
from collections.abc import Callable
from pathlib import Path

from stoker_lab.downloads import debian
from stoker_lab.images.archive import PATH_VARIABLE, build_archive
from stoker_lab.images.image import Image, get_or_build_image
from stoker_lab.images.rootfs import add_debian, add_rhel
from stoker_lab.images.source_digest import get_source_digest
from stoker_lab.sim import cuda_check_program


def pause_image() -> Image:
    """Build the sandbox image, which keeps a pod's namespaces open and reaps its orphans."""

    def write_image(image: Image) -> None:
        with build_archive(image, {"Entrypoint": ["/pause", "-P"], "User": "65535:65535"}) as root:
            shutil.copy(debian.unpack_packages("catatonit 0") / "usr/bin/catatonit", root / "pause")

    return get_or_build_image("pause", get_source_digest(__file__), write_image)


def cuda_check_image() -> Image:
    """Build a CUDA image in Debian's layout. It exits 0 only if CUDA works in the container."""
    return _build_cuda_check_image("latest", add_debian)


def cuda_check_rhel_image() -> Image:
    """Like `cuda_check_image`, with RHEL's glibc, which has another library search path."""
    return _build_cuda_check_image("rhel", add_rhel)


def _build_cuda_check_image(tag: str, add_distribution: Callable[[Path], None]) -> Image:
    program = cuda_check_program()
    # As in NVIDIA's images: no driver library, and a variable that requests every GPU.
    config = {"Env": [PATH_VARIABLE, "NVIDIA_VISIBLE_DEVICES=all"], "Cmd": ["cuda-check"]}

    def write_image(image: Image) -> None:
        with build_archive(image, config) as root:
            add_distribution(root)
            shutil.copy(program, root / "usr/local/bin/cuda-check")

    version = get_source_digest(__file__, program.read_bytes())
    return get_or_build_image("cuda-check", version, write_image, tag=tag)
