"""Finds the read-only cache entries that the offline archives contain.

The hardware archive's directory is its interpreter's `sys.prefix`. Child processes therefore find
the entries with no environment variable, and lab nodes mount them along with the interpreter.
"""

import sys
from pathlib import Path

from stoker_lab.errors import LabError

# Relative to the archive's directory. The second exists once the cluster archive is extracted.
HARDWARE_ENTRIES = "stoker-prebuilt"
CLUSTER_ENTRIES = "stoker-cluster"


def get_archive_directory() -> Path | None:
    """Return the extracted hardware archive that this process runs from, if any."""
    prefix = Path(sys.prefix)
    return prefix if (prefix / HARDWARE_ENTRIES).is_dir() else None


def find_entry(name: str) -> Path | None:
    """Return the path of the entry `name`, or None if no extracted archive contains it."""
    if (directory := get_archive_directory()) is None:
        return None
    candidates = (directory / entries / name for entries in (HARDWARE_ENTRIES, CLUSTER_ENTRIES))
    return next((path for path in candidates if path.exists()), None)


def require_downloads(package: str) -> None:
    """Raise LabError if this process runs from the archive, which cannot download `package`."""
    if get_archive_directory():
        raise LabError(
            f"the offline archive does not contain {package}, and downloads nothing. For a lab "
            "with the default runtime and Kubernetes version, add the parts from `make "
            "cluster-archive` and run `stoker-lab extract-cluster-archive`."
        )
