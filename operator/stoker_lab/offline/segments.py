"""Writes a .tar.xz file as a concatenation of separately compressed segments.

A segment is one xz stream of tar members with no end-of-archive marker. Segments are reproducible
and cached by content, so a rebuild compresses only those whose files changed.
"""

import hashlib
import lzma
import os
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from stoker_lab.downloads.architecture import AMD64, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_or_create_version
from stoker_lab.progress import report_step

# Maps each member's name in the archive to its source. Symbolic links are stored as links.
type Members = Mapping[str, Path]

SIZE_LIMIT_BYTES = 50 * 2**20  # Exclusive, for each file that a user must transfer.

_MTIME = 1_700_000_000  # GNU tar warns about an mtime of 0.
_END_OF_ARCHIVE = lzma.compress(bytes(tarfile.RECORDSIZE))
_MAX_WORKERS = 4


def list_members(directory: Path, prefix: str) -> dict[str, Path]:
    """Return `directory` and its contents as members under `prefix`."""
    paths = [directory, *directory.rglob("*")]
    return {str(prefix / path.relative_to(directory)): path for path in paths}


def compress_segments(segments: Mapping[str, Members], **options: int) -> bytes:
    """Return a complete .tar.xz file with the named `segments` in order, with LZMA2 `options`."""
    with ThreadPoolExecutor(min(_MAX_WORKERS, os.process_cpu_count() or 1)) as pool:
        streams = pool.map(partial(_compress_segment, options=options), segments, segments.values())
        return b"".join([*streams, _END_OF_ARCHIVE])


def _compress_segment(name: str, members: Members, options: Mapping[str, int]) -> bytes:
    digest = hashlib.sha256()
    for block in _serialize_members(members):
        digest.update(block)
    # The branch filter makes machine code compress better. arm64's needs xz 5.4 to extract.
    filters: Sequence[Mapping[str, int]] = [
        *([{"id": lzma.FILTER_X86}] if get_host_architecture() == AMD64 else []),
        {"id": lzma.FILTER_LZMA2, **options},
    ]

    def fill(directory: Path) -> None:
        with (
            report_step(f"Compressing {name}"),
            lzma.open(directory / "segment.xz", "wb", filters=filters) as stream,
        ):
            stream.writelines(_serialize_members(members))

    version = compute_fingerprint(digest.hexdigest(), filters)
    return (get_or_create_version(f"segments/{name}", version, fill) / "segment.xz").read_bytes()


def _serialize_members(members: Members) -> Iterator[bytes]:
    """Yield tar blocks that do not depend on the files' owner, mtime or the umask."""
    for name, path in sorted(members.items()):
        header, content = tarfile.TarInfo(name), b""
        header.mtime, header.mode = _MTIME, 0o755
        if path.is_symlink():
            header.type, header.linkname = tarfile.SYMTYPE, str(path.readlink())
        elif path.is_dir():
            header.type = tarfile.DIRTYPE
        else:
            content = path.read_bytes()
            header.size = len(content)
            header.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
        yield from (header.tobuf(), content, bytes(-len(content) % tarfile.BLOCKSIZE))
