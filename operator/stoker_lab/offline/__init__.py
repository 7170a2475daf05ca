"""Archives that run the hardware test on a machine with no network, Python or compiler."""

from stoker_lab import prebuilt, programs
from stoker_lab.errors import LabError
from stoker_lab.offline import extraction, sources

__all__ = ["get_cluster_unavailable_reason"]


def get_cluster_unavailable_reason() -> str | None:
    """Return why the offline archive cannot start a lab, or None if it can.

    The first call extracts the cluster archive's parts. Outside the archive the result is None,
    because the lab downloads what it needs.
    """
    if (directory := prebuilt.get_archive_directory()) is None:
        return None
    try:
        programs.check_host_glibc("containerd")
        extraction.extract_cluster_archive(directory, sources.compute_cluster_digest())
    except LabError as error:
        return f"The cluster archive is unavailable: {error}"
    return None
