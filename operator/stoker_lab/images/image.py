"""An image archive, and its entry in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stoker_lab.downloads.cache import get_or_create_version
from stoker_lab.progress import report_step

_REGISTRY = "stoker.local"


@dataclass(frozen=True)
class Image:
    name: str
    tag: str
    archive: Path  # In the format of `docker save`, which `ctr images import` reads.

    @property
    def reference(self) -> str:
        return f"{self.name}:{self.tag}"


def format_reference(name: str, tag: str) -> str:
    return f"{_REGISTRY}/{name}:{tag}"


def get_or_build_image(
    name: str, version: str, write_image: Callable[[Image], None], *, tag: str | None = None
) -> Image:
    """Return stoker.local/`name`. Call `write_image` unless the cache has this `version`."""
    group = f"images/{name}-{tag}" if tag else f"images/{name}"

    def get_image(directory: Path) -> Image:
        return Image(f"{_REGISTRY}/{name}", tag or version, directory / "image.tar")

    def populate(directory: Path) -> None:
        with report_step(f"Building {get_image(directory).reference}"):
            write_image(get_image(directory))

    return get_image(get_or_create_version(group, version, populate))
