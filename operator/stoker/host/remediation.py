"""Remediation steps for `stoker doctor`, with the commands of each Linux distribution."""

from dataclasses import dataclass

from stoker.core.architectures import GPUArchitecture
from stoker.host.system_info import SystemInfo

_GUIDE = "https://docs.nvidia.com/datacenter/tesla/driver-installation-guide/"
_REPOSITORY = f"Add NVIDIA's package repository ({_GUIDE}), then run"
_DEFAULT_BRANCH = 580  # The only branch that supports Maxwell through Blackwell.


@dataclass(frozen=True)
class _DistributionCommands:
    """Sentence fragments. The defaults apply to any distribution."""

    open_driver: str = f"Follow {_GUIDE}"
    proprietary_driver: str = f"Follow {_GUIDE}"
    headers: str = "install your distribution's package for the running kernel"
    initramfs: str = "rebuild the initramfs"
    signing_key: str = "/var/lib/dkms/mok.pub"
    kernel_arguments: str = "add `{arguments}` to the kernel's command line"


_GRUB = "add `{arguments}` to GRUB_CMDLINE_LINUX in /etc/default/grub, run "
_APT_HEADERS = "run `sudo apt install linux-headers-$(uname -r)`"
_UPDATE_INITRAMFS, _DRACUT = "run `sudo update-initramfs -u`", "run `sudo dracut --force`"
_GRUBBY = "run `sudo grubby --update-kernel=ALL --args='{arguments}'`"
_DGX_DRIVER = "DGX OS brings it: run `sudo apt update && sudo apt full-upgrade`"


def _make_ubuntu_commands(open_driver: str, proprietary_driver: str) -> _DistributionCommands:
    return _DistributionCommands(
        open_driver,
        proprietary_driver,
        _APT_HEADERS,
        _UPDATE_INITRAMFS,
        "/var/lib/shim-signed/mok/MOK.der",
        _GRUB + "`sudo update-grub`",
    )


_COMMANDS_BY_DISTRIBUTION = {
    "dgx": _make_ubuntu_commands(_DGX_DRIVER, _DGX_DRIVER),
    "ubuntu": _make_ubuntu_commands(
        "Run `sudo apt install nvidia-driver-{branch}-open`",
        "Run `sudo apt install nvidia-driver-{branch}`",
    ),
    "debian": _DistributionCommands(
        f"{_REPOSITORY} `sudo apt install nvidia-open`",
        f"{_REPOSITORY} `sudo apt install cuda-drivers-{{branch}}`",
        _APT_HEADERS,
        _UPDATE_INITRAMFS,
        kernel_arguments=_GRUB + "`sudo update-grub`",
    ),
    "rhel": _DistributionCommands(
        f"{_REPOSITORY} `sudo dnf module install nvidia-driver:{{branch}}-open` "
        "(from release 10 on, `sudo dnf install nvidia-open`)",
        f"{_REPOSITORY} `sudo dnf module install nvidia-driver:{{branch}}-dkms` "
        "(from release 10 on, `sudo dnf install 'cuda-drivers-{branch}*'`)",
        "run `sudo dnf install kernel-devel-$(uname -r)`",
        _DRACUT,
        kernel_arguments=_GRUBBY,
    ),
    "fedora": _DistributionCommands(
        f"{_REPOSITORY} `sudo dnf install nvidia-open`",
        f"{_REPOSITORY} `sudo dnf install 'cuda-drivers-{{branch}}*'`",
        "run `sudo dnf install kernel-devel-$(uname -r)`",
        _DRACUT,
        kernel_arguments=_GRUBBY,
    ),
    "suse": _DistributionCommands(
        f"{_REPOSITORY} `sudo zypper install nvidia-open`",
        f"{_REPOSITORY} `sudo zypper install cuda-drivers-{{branch}}`",
        "run `sudo zypper install kernel-default-devel`",
        _DRACUT,
        kernel_arguments=_GRUB + "`sudo grub2-mkconfig -o /boot/grub2/grub.cfg`",
    ),
    "arch": _DistributionCommands(
        "Run `sudo pacman -S nvidia-open-dkms nvidia-utils`",
        "Build nvidia-{branch}xx-dkms from the AUR",
        "run `sudo pacman -S linux-headers`",
        "run `sudo mkinitcpio -P`",
    ),
}


def _get_commands(system: SystemInfo) -> _DistributionCommands:
    return next(
        (
            _COMMANDS_BY_DISTRIBUTION[name]
            for name in system.distribution_ids
            if name in _COMMANDS_BY_DISTRIBUTION
        ),
        _DistributionCommands(),
    )


def format_driver_install(system: SystemInfo, architectures: list[GPUArchitecture]) -> str:
    """Return the step that installs one driver that supports all of `architectures`."""
    min_branch = max((architecture.first_branch or 0 for architecture in architectures), default=0)
    branch = min(
        (architecture.last_branch or _DEFAULT_BRANCH for architecture in architectures),
        default=_DEFAULT_BRANCH,
    )
    module_types = {architecture.needs_open_modules for architecture in architectures}
    if len(module_types) > 1 or min_branch > branch:
        names = " and ".join(dict.fromkeys(architecture.name for architecture in architectures))
        return f"No one driver suits {names} GPUs together. Move one kind to another host."
    commands = _get_commands(system)
    module_type, template = (
        ("proprietary", commands.proprietary_driver)
        if False in module_types
        else ("open", commands.open_driver)
    )
    instructions = template.format(branch=branch)
    return (
        f"Install NVIDIA's driver with the {module_type} kernel modules. {instructions} and reboot."
    )


def format_headers_install(system: SystemInfo) -> str:
    return f"To get the kernel's headers, {_get_commands(system).headers}."


def format_module_blacklist(system: SystemInfo, module: str) -> str:
    return (
        f"Run `echo 'blacklist {module}' | sudo tee /etc/modprobe.d/blacklist-{module}.conf`, "
        f"then {_get_commands(system).initramfs} and reboot."
    )


def format_key_enrollment(system: SystemInfo) -> str:
    return (
        "If `sudo modprobe nvidia` says that a key was rejected, run `sudo "
        f"mokutil --import {_get_commands(system).signing_key}`, reboot, and "
        "choose Enroll MOK on the console."
    )


def format_iommu_setup(system: SystemInfo) -> str:
    argument_by_vendor = {"GenuineIntel": "intel_iommu=on", "AuthenticAMD": "amd_iommu=on"}
    argument = argument_by_vendor.get(system.cpu_vendor or "")
    if argument is None or argument in system.kernel_arguments:
        return "Turn on the IOMMU (VT-d, AMD-Vi or SMMU) in the firmware's settings."
    instructions = _get_commands(system).kernel_arguments.format(arguments=f"{argument} iommu=pt")
    return f"Turn on the IOMMU in the firmware's settings, {instructions} and reboot."


def format_vfio_binding(system: SystemInfo, ids: list[str]) -> str:
    instructions = _get_commands(system).kernel_arguments.format(
        arguments=f"pci-stub.ids={','.join(ids)}"
    )
    return (
        f"For passthrough, {instructions} and reboot. That takes every device "
        "with those ids from the host, so check them with `lspci -nn` first."
    )
