"""Extracts the cluster archive into the hardware archive's directory, all or nothing."""

import fcntl
import io
import os
import shutil
import tarfile
from contextlib import ExitStack
from pathlib import Path

from stoker_lab import prebuilt
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.errors import LabError
from stoker_lab.offline import parts
from stoker_lab.progress import report_step

# The member with the start of the operator's image.tar. The member image.tar has the remainder.
OPERATOR_IMAGE_HEAD = "operator-image-head"
_DIGEST_FILE = "source-digest"


def get_archive_name() -> str:
    return f"stoker-cluster-{get_host_architecture().name}"


def extract_cluster_archive(directory: Path, source_digest: str) -> None:
    """Extract the parts in or next to `directory`, unless that is done for `source_digest`."""
    target = directory / prebuilt.CLUSTER_ENTRIES
    try:
        with ExitStack() as cleanup:
            descriptor = os.open(directory, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            digest_file = target / _DIGEST_FILE
            if not digest_file.exists() or digest_file.read_text() != source_digest:
                _replace_directory(target, _read_payload(directory, source_digest), source_digest)
    except OSError as error:
        raise LabError(f"cannot extract the parts into {target}: {error}.") from error


def _read_payload(directory: Path, source_digest: str) -> bytes:
    name = get_archive_name()
    if not (paths := parts.find_parts([directory, directory.parent], name)):
        raise LabError(
            f"there is no {name}.part* in {directory} or in its parent directory. "
            "Build the parts with `make cluster-archive`, and copy them there."
        )
    return parts.read_parts(paths, name, source_digest=source_digest)


def _replace_directory(target: Path, payload: bytes, source_digest: str) -> None:
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    if target.exists():  # Renamed first, so that no reader finds half of it.
        shutil.rmtree(target.rename(partial))
    try:
        with report_step("Extracting the cluster archive"):
            with tarfile.open(fileobj=io.BytesIO(payload), mode="r:xz") as tar:
                tar.extractall(partial, filter="data")
            _join_operator_image(partial)
        (partial / _DIGEST_FILE).write_text(source_digest)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _join_operator_image(root: Path) -> None:
    (image,) = root.glob("images/stoker/*/image.tar")
    with (root / OPERATOR_IMAGE_HEAD).open("ab") as head:
        head.write(image.read_bytes())
    (root / OPERATOR_IMAGE_HEAD).replace(image)
