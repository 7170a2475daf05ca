"""The driver images in the lab's registry, and their references."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import cast, get_args

from stoker_lab.cluster import registry
from stoker_lab.errors import InputError
from stoker_lab.images.driver import (
    build_driver_base_image,
    build_driver_config,
    build_driver_layer,
)
from stoker_lab.sim.driver_image import DriverImage, Failure
from stoker_lab.sim.systems import DEFAULT_OS, System

REPOSITORY = "nvcr.io/nvidia/driver"
# Oldest first. A precompiled image has the newest of its branch.
VERSIONS = ("570.195.03", "580.95.05", "580.105.08", "580.178.04", "590.48.01", "595.91.07")

_PRECOMPILED_SYSTEMS = ("ubuntu22.04", "ubuntu24.04")
_SOURCE_BUILD_SYSTEMS = (*_PRECOMPILED_SYSTEMS, "rhel9")
_VERSION_PATTERN = r"[1-9][0-9]{2}(?:\.[0-9]{1,3}){1,2}"


def get_default_images() -> dict[str, DriverImage]:
    images: dict[str, DriverImage] = {}
    for version in VERSIONS:
        images |= describe_images(version)
        for os in _PRECOMPILED_SYSTEMS:
            images |= describe_images(version, os=os, kernel=System.from_name(os).kernel)
    return images


def describe_images(
    name: str,
    *,
    version: str | None = None,
    os: str | None = None,
    kernel: str | None = None,
    fails: str | None = None,
    on: str | None = None,
) -> dict[str, DriverImage]:
    """Return driver images by reference.

    `name` is a driver version, or a reference whose tag supplies the arguments that are None.
    """
    if fails not in (None, *get_args(Failure)):
        raise InputError(f"an image cannot fail with {fails!r}: use {', '.join(get_args(Failure))}")
    if on and not fails:
        raise InputError(f"on={on!r} requires `fails`, one of: {', '.join(get_args(Failure))}")

    def build_image(version: str | None, os: str, kernel: str | None) -> DriverImage:
        if not version or not re.fullmatch(_VERSION_PATTERN, version):
            raise InputError(f"{name[:255]!r} needs a driver version, such as {VERSIONS[-1]}")
        return DriverImage(
            version=version,
            system=System.from_name(os, kernel),
            precompiled=kernel is not None,
            fails=cast(Failure | None, fails),
            fails_on=on,
        )

    if "/" in name:
        tag_fields = _parse_tag(registry.split_reference(name)[1])
        return {
            name: build_image(
                version or tag_fields[0], os or tag_fields[1], kernel or tag_fields[2]
            )
        }
    systems = [os] if os else [DEFAULT_OS] if kernel else _SOURCE_BUILD_SYSTEMS
    images = [build_image(version or name, system, kernel) for system in systems]
    return {f"{REPOSITORY}:{entry.tag}": entry for entry in images}


def publish_images(directory: Path, images: Mapping[str, DriverImage]) -> None:
    _, base_layers = registry.store_archive(directory, build_driver_base_image().archive)
    for reference, image in images.items():
        layers = [*base_layers, registry.store_blob(directory, build_driver_layer(image))]
        registry.publish_layers(directory, reference, build_driver_config(image), layers)


def _parse_tag(tag: str) -> tuple[str | None, str, str | None]:
    """Return the version, OS and kernel of a tag in either of NVIDIA's two formats."""
    if match := re.fullmatch(rf"({_VERSION_PATTERN})(?:-([^-]+))?", tag):
        return match[1], match[2] or DEFAULT_OS, None
    if match := re.fullmatch(r"([0-9]{3})-(.+)-([^-]+)", tag):
        newest = next(
            (version for version in reversed(VERSIONS) if version.startswith(match[1])), None
        )
        return newest, match[3], match[2]
    return None, DEFAULT_OS, None
