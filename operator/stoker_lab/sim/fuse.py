"""A minimal FUSE server: one directory of files that behave like sysfs attributes.

Every lookup succeeds, and the listing is empty. A write blocks until it is applied, and can fail.
"""

import errno
import os
import select
import stat
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from stoker_lab.sim.mounts import mount

_LOOKUP, _GETATTR, _SETATTR, _OPEN, _READ, _WRITE, _STATFS, _INIT = 1, 3, 4, 14, 15, 16, 17, 26
_RELEASE, _FLUSH, _OPENDIR, _READDIR, _RELEASEDIR = 18, 25, 27, 28, 29
_FORGET, _INTERRUPT, _BATCH_FORGET = 2, 36, 42
_REQUEST, _REPLY, _TRANSFER = map(struct.Struct, ("=4xIQQ16x", "=IiQ", "=8xQI20x"))
_VERSION, _ROOT, _DIRECT_IO = (7, 23), 1, 1
_PAGE, _BUFFER_BYTES, _STATFS_BYTES = 4096, 65536, 80


def mount_directory(directory: Path) -> int | None:
    """Return the /dev/fuse descriptor to serve, or None if FUSE is unavailable."""
    try:
        descriptor = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
    except OSError:
        return None
    options = f"fd={descriptor},rootmode=40000,user_id={os.geteuid()},group_id={os.getegid()}"
    try:
        directory.mkdir()
        mount("attributes", directory, "fuse", data=f"{options},allow_other,default_permissions")
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


@dataclass
class AttributeServer:
    """`show` and `store` receive a file's name, and raise OSError to fail the request."""

    descriptor: int
    show: Callable[[str], str]
    store: Callable[[str, str], None]
    _names: list[str] = field(default_factory=lambda: [""] * (_ROOT + 1))

    def serve(self, parent_pidfd: int) -> None:
        while parent_pidfd not in select.select([parent_pidfd, self.descriptor], [], [])[0]:
            with suppress(BlockingIOError, FileNotFoundError):  # A signal interrupted the request.
                self._handle_request(os.read(self.descriptor, _BUFFER_BYTES))

    def _handle_request(self, request: bytes) -> None:
        operation, unique, inode = _REQUEST.unpack_from(request)
        if operation in (_FORGET, _INTERRUPT, _BATCH_FORGET):
            return
        try:
            body, error = self._execute_operation(operation, inode, request[_REQUEST.size :]), 0
        except OSError as exception:
            body, error = b"", -(exception.errno or errno.EIO)
        os.write(self.descriptor, _REPLY.pack(_REPLY.size + len(body), error, unique) + body)

    def _execute_operation(self, operation: int, inode: int, body: bytes) -> bytes:
        if operation == _LOOKUP:
            if (name := os.fsdecode(body.partition(b"\0")[0])) not in self._names:
                self._names.append(name)
            found_inode = self._names.index(name)
            return struct.pack("=Q32x", found_inode) + _pack_attributes(found_inode)
        if operation == _READ:
            offset, size = _TRANSFER.unpack_from(body)
            return self.show(self._names[inode]).encode()[offset : offset + size]
        if operation == _WRITE:
            text = body[_TRANSFER.size :]
            self.store(self._names[inode], text.decode(errors="replace"))
            return struct.pack("=I4x", len(text))
        static_replies = {
            _INIT: struct.pack("=II12xI40x", *_VERSION, _PAGE),
            _OPEN: struct.pack("=8xI4x", _DIRECT_IO),
            _OPENDIR: bytes(16),
            _STATFS: bytes(_STATFS_BYTES),
            **dict.fromkeys((_GETATTR, _SETATTR), bytes(16) + _pack_attributes(inode)),
            **dict.fromkeys((_FLUSH, _RELEASE, _READDIR, _RELEASEDIR), b""),
        }
        if operation not in static_replies:
            raise OSError(errno.ENOSYS, "attributes have no such operation")
        return static_replies[operation]


def _pack_attributes(inode: int) -> bytes:
    mode = stat.S_IFDIR | 0o755 if inode == _ROOT else stat.S_IFREG | 0o644
    return struct.pack("=QQ44x4I12x", inode, _PAGE, mode, 1, os.geteuid(), os.getegid())
