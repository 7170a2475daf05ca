"""The operator's image, built from the real Dockerfile."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import stoker
from stoker_lab import project
from stoker_lab.downloads.architecture import Architecture, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_cache_directory, lock_entry
from stoker_lab.images import python
from stoker_lab.images.buildah import Buildah
from stoker_lab.images.image import Image, get_or_build_image

_REQUIREMENTS = "deploy/image/requirements.txt"


def operator_image(
    *,
    architecture: Architecture | None = None,
    toolkit: Image | None = None,
    package: Path = Path(stoker.__file__).parent,
) -> Image:
    """Build the image of the stoker `package`. Without `toolkit`, it has no nvidia-cdi-hook."""
    target = architecture or get_host_architecture()
    build_files = {
        name: (project.get_root() / name).read_bytes()
        for name in ("Dockerfile", "deploy/image/assemble.py", _REQUIREMENTS)
    }
    source = {
        f"operator/stoker/{path.relative_to(package)}": path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(package).parts
    }
    base, builder = python.get_references(target)
    runtime = f"localhost/runtime:{compute_fingerprint(build_files, base, builder)}"
    arguments = {
        "BASE_IMAGE": base,
        "BUILD_IMAGE": builder,
        "TOOLKIT_IMAGE": toolkit.reference if toolkit else "",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": "/wheels",
    }
    options = ["--pull=never", "--dns=none", f"--platform=linux/{target.name}"]
    options += [f"--build-arg={name}={value}" for name, value in arguments.items()]

    def build_runtime(home: Path) -> None:
        wheels = python.download_wheels(build_files[_REQUIREMENTS], target)
        buildah = Buildah(home)
        buildah.load_image(python.build_base_image(target))
        buildah.load_image(python.build_builder_image())
        stage = ["--target=runtime", f"--tag={runtime}", f"--volume={wheels}:/wheels:ro"]
        buildah.build_image(build_files | source, *options, *stage)

    def write_image(image: Image) -> None:
        with _open_storage(target, runtime, build_runtime) as buildah:
            if toolkit:
                buildah.load_image(toolkit)
            # Passing the built stage by name is much faster than a layer cache lookup.
            reuse = f"--build-context=runtime=container-image://{runtime}"
            buildah.build_image(build_files | source, *options, reuse, f"--tag={image.reference}")
            try:
                buildah.save_image(image)
            finally:
                buildah.run("rmi", image.reference)

    return get_or_build_image(
        "stoker", compute_fingerprint(runtime, source, arguments), write_image
    )


@contextmanager
def _open_storage(
    target: Architecture, runtime: str, build_runtime: Callable[[Path], None]
) -> Iterator[Buildah]:
    """Yield a buildah whose storage has only the current build of the slow stage, `runtime`."""
    name = f"buildah/{target.name}"
    home = get_cache_directory() / name
    marker = home / runtime.replace("/", "-")
    with lock_entry(name):
        if not marker.exists():
            shutil.rmtree(home, ignore_errors=True)
            build_runtime(home)
            marker.touch()
        yield Buildah(home)
