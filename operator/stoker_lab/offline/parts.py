"""Splits a payload into part files under a size limit, and verifies and joins them.

The last part ends with a one-line JSON manifest. The other parts hold only payload, so they stay
byte-identical when the end of the payload changes.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from stoker_lab.errors import LabError

_MANIFEST_RESERVE_BYTES = 4096


class Manifest(BaseModel):
    source_digest: str
    checksums: list[str]  # The SHA-256 of each part's payload.


def write_parts(
    payload: bytes, directory: Path, name: str, *, source_digest: str, size_limit: int
) -> list[Path]:
    """Replace the parts of `name` in `directory`. Each has fewer than `size_limit` bytes."""
    chunk_size = size_limit - _MANIFEST_RESERVE_BYTES
    chunks = [payload[start : start + chunk_size] for start in range(0, len(payload), chunk_size)]
    manifest = Manifest(source_digest=source_digest, checksums=list(map(_hash_chunk, chunks)))
    chunks[-1] += b"\n" + manifest.model_dump_json().encode()
    if len(chunks[-1]) >= size_limit:
        raise LabError(f"the manifest of {len(chunks)} parts does not fit into {size_limit} bytes.")
    directory.mkdir(parents=True, exist_ok=True)
    for stale_part in find_parts([directory], name):
        stale_part.unlink()
    paths = [directory / file_name for file_name in _list_file_names(name, len(chunks))]
    for path, chunk in zip(paths, chunks, strict=True):
        path.write_bytes(chunk)
    return paths


def find_parts(directories: Iterable[Path], name: str) -> list[Path]:
    """Return the parts of `name`. Of two with one file name, the earlier directory's is used."""
    pattern = re.compile(rf"{re.escape(name)}\.part\d+-of-[1-9]\d?")
    paths: dict[str, Path] = {}
    for directory in directories:
        for path in directory.glob(f"{name}.part*"):
            if pattern.fullmatch(path.name):
                paths.setdefault(path.name, path)
    return sorted(paths.values())


def read_parts(paths: Iterable[Path], name: str, *, source_digest: str) -> bytes:
    """Return the payload, or raise LabError unless `paths` are a complete and intact set."""
    ordered_paths = _order_parts(paths, name)
    chunks = [path.read_bytes() for path in ordered_paths]
    chunks[-1], _, trailer = chunks[-1].rpartition(b"\n")
    try:
        manifest = Manifest.model_validate_json(trailer)
    except ValidationError:
        raise LabError(
            f"{ordered_paths[-1]} is truncated or corrupt: it does not end with a manifest. "
            "Copy it again."
        ) from None
    if len(manifest.checksums) != len(chunks):
        raise LabError(
            f"{ordered_paths[-1]} belongs to a set of {len(manifest.checksums)} parts, not "
            f"{len(chunks)}. Restore the parts' file names."
        )
    if manifest.source_digest != source_digest:
        raise LabError(
            f"{ordered_paths[-1]} was built from source {manifest.source_digest}, and the hardware "
            f"archive from source {source_digest}. Build both from one checkout, and extract the "
            "hardware archive into an empty directory."
        )
    for path, chunk, checksum in zip(ordered_paths, chunks, manifest.checksums, strict=True):
        if _hash_chunk(chunk) != checksum:
            raise LabError(
                f"{path} is corrupt or from another build: its SHA-256 is not the manifest's. "
                "Copy it again."
            )
    return b"".join(chunks)


def _order_parts(paths: Iterable[Path], name: str) -> list[Path]:
    by_name = {path.name: path for path in paths}
    part_counts = {int(file_name.rpartition("-")[2]) for file_name in by_name}
    if len(part_counts) != 1:
        raise LabError(
            f"{', '.join(sorted(by_name))} are parts of different builds. Remove the older ones."
        )
    expected_names = _list_file_names(name, part_counts.pop())
    if missing_names := [file_name for file_name in expected_names if file_name not in by_name]:
        raise LabError(f"the set of parts is incomplete. Missing: {', '.join(missing_names)}.")
    return [by_name[file_name] for file_name in expected_names]


def _list_file_names(name: str, part_count: int) -> list[str]:
    return [f"{name}.part{number}-of-{part_count}" for number in range(1, part_count + 1)]


def _hash_chunk(chunk: bytes) -> str:
    return hashlib.sha256(chunk).hexdigest()
