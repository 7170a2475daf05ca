"""The host's distribution, kernel and Secure Boot state, which determine the usable drivers."""

from stoker.host.filesystem import HostFilesystem

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def read_os_release(host: HostFilesystem) -> dict[str, str]:
    text = host.read_text("/etc/os-release") or host.read_text("/usr/lib/os-release") or ""
    pairs = (line.partition("=") for line in text.splitlines())
    return {key: value.strip().strip("\"'") for key, _, value in pairs}


def read_kernel_release(host: HostFilesystem) -> str | None:
    return host.read_text("/proc/sys/kernel/osrelease") or None


def is_module_loaded(host: HostFilesystem, name: str) -> bool:
    return host.resolve_path(f"/sys/module/{name}").is_dir()


def read_secure_boot_state(host: HostFilesystem) -> bool | None:
    """Return whether Secure Boot is enabled, or None if a container masks /sys/firmware.

    The EFI variable has four bytes of attributes, followed by the value.
    """
    if variable := host.read_text(_SECURE_BOOT):
        return variable.endswith("\x01")
    firmware_entries = host.list_directory("/sys/firmware")
    booted_without_efi = firmware_entries and "efi" not in firmware_entries
    variables = host.list_directory("/sys/firmware/efi/efivars")
    return False if booted_without_efi or (variables and not host.find_file(_SECURE_BOOT)) else None
