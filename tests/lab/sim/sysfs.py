"""Reading and writing sysfs."""

from pathlib import Path

BUS = Path("/sys/bus/pci")
DEVICES = BUS / "devices"


def read_attribute(path):
    return Path(path).read_text().strip()


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def get_driver_name(device):
    return (device / "driver").resolve().name if (device / "driver").exists() else None


def get_errno(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except OSError as error:
        return error.errno
    return 0


def write_attribute(path, value):
    """Write `value` to `path`, and return the errno, or 0."""
    return get_errno(path.write_text, f"{value}\n")
