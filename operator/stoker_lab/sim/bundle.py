"""Read a node's hardware recording from a `stoker bundle` archive, without extracting it."""

import gzip
import re
import tarfile
import zlib
from typing import BinaryIO

MAX_UNPACKED_BYTES = 300 * 2**20  # A little more than `stoker bundle` ever writes.
MAX_MEMBERS = 20_000

_RECORDING_PATTERN = re.compile(r"(?:.*/)?nodes/([^/]+)/hardware\.json")
_MAX_NAMES_IN_ERROR = 8
_MAX_HEADER_BYTES = 2**13


class NodeRequiredError(ValueError):
    """The bundle is valid, but the user must select one of its nodes."""


class _BoundedGzipFile(gzip.GzipFile):
    """Limits the size of a read, because tarfile would read a header of any declared size."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_HEADER_BYTES:
            raise ValueError(f"it has a tar header larger than {_MAX_HEADER_BYTES // 1024} KiB")
        return super().read(size)

    def read_member(self, member: tarfile.TarInfo, max_bytes: int) -> bytes:
        self.seek(member.offset_data)
        return super().read(min(max(member.size, 0), max_bytes))


def read_bundle_recording(file: BinaryIO, node: str | None, max_bytes: int) -> bytes:
    """Return the first `max_bytes` of the recording of `node`, or of the only node if it is None.

    Raises ValueError.
    """
    try:
        names, content = _scan_archive(file, node, max_bytes)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RecursionError) as error:
        raise ValueError(f"it is not a whole tar.gz archive ({error})") from None
    if not names:
        raise ValueError("it holds no nodes/NODE/hardware.json")
    node_list = ", ".join(ascii(name[:63])[1:-1] for name in names[:_MAX_NAMES_IN_ERROR])
    node_list += ", ..." * (len(names) > _MAX_NAMES_IN_ERROR)
    if content is None:
        raise NodeRequiredError(f"it has no recording of node {node!r}, only of {node_list}")
    if node is None and len(names) > 1:
        raise NodeRequiredError(f"it has recordings of {len(names)} nodes: {node_list}")
    return content


def _scan_archive(
    file: BinaryIO, node: str | None, max_bytes: int
) -> tuple[list[str], bytes | None]:
    names: list[str] = []
    content = None
    with (
        _BoundedGzipFile(fileobj=file) as stream,
        tarfile.open(fileobj=stream, mode="r:") as archive,
    ):
        for count, member in enumerate(archive, 1):
            # Check the declared size first, so a decompression bomb is never inflated.
            if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
            if count > MAX_MEMBERS:
                raise ValueError(f"it holds more than {MAX_MEMBERS} files")
            if member.isfile() and (match := _RECORDING_PATTERN.fullmatch(member.name)):
                names.append(match[1])
                if content is None and node in (None, match[1]):
                    content = stream.read_member(member, max_bytes)
    return names, content
