"""Resolves the policy's driver settings to an image and a kernel module type for one node."""

import re
from typing import Literal

from stoker.api.driver import NVIDIA_REPOSITORY, Driver, DriverConfig
from stoker.api.installer import DriverBuild, Platform
from stoker.core import architectures
from stoker.core.digest import compute_digest
from stoker.core.reasons import Diagnostic, Reason

DEFAULT_VERSION = "580.178.04"
"""Its branch is the only one that supports every GPU from Maxwell to Blackwell."""

_FIRST_OPEN_DEFAULT_BRANCH = 560
_MIN_DMA_BUF_KERNEL = (5, 12)
_TAGGED_BY_MAJOR_RELEASE = ("rhel", "rocky", "ol")
# The distributions on which NVIDIA's operator runs a driver image. New releases are frequent, so a
# release without an image is reported by the failed pull.
_SUPPORTED_DISTRIBUTIONS = ("ubuntu", "debian", "centos", "rhcos", "sles", "sl-micro", "flatcar")
# From NVIDIA/gpu-driver-container 7f47320, .common-ci.yml. By distribution and release, the default
# of each system that has no image of DEFAULT_VERSION. Its branch is that system's oldest.
_SYSTEM_DEFAULTS = {("ubuntu", "26.04"): "595.112.13"}
# That repository has built for none of these since 7a164e3, when it had these versions.
_DISCONTINUED_DISTRIBUTIONS = ("debian", "centos", "ol", "sles", "sl-micro", "flatcar")
_DISCONTINUED_UBUNTU_RELEASES = ("18.04", "20.04")
_LAST_VERSIONS_BEFORE_DISCONTINUATION = {535: (288, 1), 580: (126, 20), 595: (58, 3)}


def resolve_target(driver: Driver, installed: DriverConfig | None) -> DriverConfig:
    """Return the target configuration.

    An unset version comes from `installed`, so that a new default does not upgrade a fleet.
    """
    candidates = [(installed.version if installed else None) or DEFAULT_VERSION, DEFAULT_VERSION]
    requested = driver.version or candidates[0]
    if driver.precompiled:
        return DriverConfig.from_driver(
            driver, requested if driver.image else get_branch(requested)
        )
    full_versions = (
        version for version in candidates if "." in version and get_branch(version) == requested
    )
    return DriverConfig.from_driver(driver, next(full_versions, requested))


def get_node_target(
    driver: Driver,
    config: DriverConfig,
    platform: Platform | None,
    installed: DriverConfig | None = None,
) -> DriverConfig:
    """Return `config`, with another version if it has no image for the node and `driver` sets none.

    That version is the one in `installed` if it has an image, and otherwise the system's default.
    """
    if driver.version or not (default := get_required_version(config, platform)):
        return config
    if installed and get_required_version(installed, platform):
        installed = None
    version = installed.version if installed and not installed.precompiled else None
    return DriverConfig.from_driver(
        config, get_branch(default) if config.precompiled else version or default
    )


def get_required_version(config: DriverConfig, platform: Platform | None) -> str | None:
    """Return the system's default version if the branch of `config` is too old to have an image."""
    if config.image or platform is None:
        return None
    default = _SYSTEM_DEFAULTS.get((platform.distribution, platform.release))
    if default and int(get_branch(config.version or DEFAULT_VERSION)) < int(get_branch(default)):
        return default
    return None


def get_branch(version: str) -> str:
    return version.partition(".")[0]


def resolve_build(config: DriverConfig, platform: Platform, pool: str) -> DriverBuild | Diagnostic:
    """Return the build of `config` for `platform`, or the reason why there is none."""
    version = config.version or DEFAULT_VERSION
    module_type = _select_module_type(config, version, platform)
    if platform.driver_on_disk:
        return Diagnostic(Reason.DriverOnDisk)
    if blocker := _check_image_available(config, version, platform) or _check_compatibility(
        config, version, platform, module_type
    ):
        return blocker
    build = DriverBuild(
        revision="",
        pool=pool,
        recipe=config,
        image=_format_image(config, version, platform),
        module_type=module_type,
        distribution=platform.distribution,
        peermem=platform.network_driver if config.rdma == "Peermem" else None,
    )
    fingerprint = compute_digest(build.model_dump(mode="json", exclude_defaults=True))[:10]
    return build.model_copy(update={"revision": f"{version.replace('.', '-')}-{fingerprint}"})


def is_same_driver(first: DriverBuild, second: DriverBuild) -> bool:
    """Compare two builds, ignoring their pools and revisions."""
    ignored_fields = {"revision": "", "pool": ""}
    return first.model_copy(update=ignored_fields) == second.model_copy(update=ignored_fields)


def _format_image(config: DriverConfig, version: str, platform: Platform) -> str:
    by_major = platform.distribution in _TAGGED_BY_MAJOR_RELEASE
    parts = {
        "version": version,
        "branch": get_branch(version),
        "os": platform.distribution
        + (get_branch(platform.release) if by_major else platform.release),
        "kernel": platform.kernel,
        "arch": platform.architecture,
    }
    tag = "{branch}-{kernel}-{os}" if config.precompiled else "{version}-{os}"
    # The node reports these values, and must not be able to select another image through them.
    sanitized = {name: re.sub("[^-A-Za-z0-9._]", "_", value) for name, value in parts.items()}
    return (config.image or f"{config.repository}:{tag}").format_map(sanitized)


def _select_module_type(
    config: DriverConfig, version: str, platform: Platform
) -> Literal["Open", "Proprietary"]:
    if config.module_type != "Auto":
        return config.module_type
    detected = filter(None, map(architectures.get_architecture, platform.pci_devices))
    prefers_open = int(get_branch(version)) >= _FIRST_OPEN_DEFAULT_BRANCH or config.rdma == "DMABuf"
    return (
        "Open"
        if next((architecture.needs_open_modules for architecture in detected), prefers_open)
        else "Proprietary"
    )


def _check_image_available(
    config: DriverConfig, version: str, platform: Platform
) -> Diagnostic | None:
    if config.image:
        return None
    is_published = platform.distribution in (*_SUPPORTED_DISTRIBUTIONS, *_TAGGED_BY_MAJOR_RELEASE)
    if config.repository == NVIDIA_REPOSITORY:
        system = f"{platform.distribution} {platform.release}".strip() or "an unnamed system"
        if not is_published:
            return Diagnostic(Reason.NoDriverImage, f"NVIDIA has no driver image for {system}.")
        missing = Diagnostic(
            Reason.NoDriverImage, f"NVIDIA has no image of {version} for {system}."
        )
        if required := get_required_version(config, platform):
            return missing.with_detail(
                f"Set spec.driver.version to {required} or later, or unset it."
            )
        if _is_discontinued(version, platform):
            return missing
    if config.precompiled:
        return None
    if platform.secure_boot:
        return Diagnostic(Reason.SecureBootOn)
    return None if "." in version else Diagnostic(Reason.DriverVersionIncomplete)


def _is_discontinued(version: str, platform: Platform) -> bool:
    """Return whether `version` was released after NVIDIA's last image for the node's system."""
    old_ubuntu = (
        platform.distribution == "ubuntu" and platform.release in _DISCONTINUED_UBUNTU_RELEASES
    )
    if not (old_ubuntu or platform.distribution in _DISCONTINUED_DISTRIBUTIONS):
        return False
    major, *rest = map(int, version.split("."))
    last_versions = _LAST_VERSIONS_BEFORE_DISCONTINUATION
    return (
        tuple(rest) > last_versions[major] if major in last_versions else major > max(last_versions)
    )


def _check_compatibility(
    config: DriverConfig, version: str, platform: Platform, module_type: str
) -> Diagnostic | None:
    problems = [
        architectures.describe_incompatibility(device, version, module_type == "Open")
        for device in platform.pci_devices
    ]
    if config.rdma == "DMABuf":
        if module_type != "Open":
            problems.append("RDMA by DMA-BUF needs the open kernel modules.")
        if tuple(map(int, re.findall("[0-9]+", platform.kernel)[:2])) < _MIN_DMA_BUF_KERNEL:
            problems.append(f"RDMA by DMA-BUF needs Linux 5.12, not {platform.kernel}.")
    detail = " ".join(dict.fromkeys(filter(None, problems)))
    return Diagnostic(Reason.RecipeUnsuitable, detail) if detail else None
