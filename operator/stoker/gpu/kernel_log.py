"""Reading Xids from /dev/kmsg, which needs no NVML and covers the time that the agent was down."""

import os
import re
from collections.abc import Iterator

from stoker.core import xids
from stoker.core.xids import Xid
from stoker.host.filesystem import HostFilesystem

_RECORD_PATTERN = re.compile(r"[0-9]+,([0-9]{1,20}),([0-9]{1,20})[^;]*;(.*)")
_RECORD_BYTES = 8192  # A read fails if its buffer is smaller than the next record.


class KernelLog:
    def __init__(self, host: HostFilesystem, position: int | None) -> None:
        """If `position` is None, the existing records are skipped."""
        self.position = position
        """The sequence number of the last processed record."""
        self._host = host
        self._descriptor: int | None = None
        self._partial = b""

    @property
    def is_readable(self) -> bool:
        return self._descriptor is not None

    def read_xids(self) -> list[Xid]:
        """Return the Xids since the last call, without blocking."""
        new_xids, last_sequence = [], -1
        for sequence, _, message in self.iter_records():
            last_sequence = sequence
            if (
                self.position is not None
                and sequence > self.position
                and (xid := xids.parse_xid(message))
            ):
                # Only Xids advance the position, so other messages cause no checkpoint write.
                self.position = sequence
                new_xids.append(xid)
        if self.position is None and self.is_readable:
            self.position = last_sequence
        return new_xids

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._partial = None, b""

    def iter_records(self) -> Iterator[tuple[int, int, str]]:
        """Yield the sequence number, microseconds since boot and message of each unread record."""
        while chunk := self._read_chunk():
            *lines, partial = (self._partial + chunk).split(b"\n")
            self._partial = partial[:_RECORD_BYTES]
            for line in lines:
                if match := _RECORD_PATTERN.match(line.decode(errors="replace")):
                    yield int(match[1]), int(match[2]), match[3]

    def _read_chunk(self) -> bytes:
        try:
            if self._descriptor is None:
                self._descriptor = os.open(
                    self._host.resolve_path("/dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK
                )
            return os.read(self._descriptor, _RECORD_BYTES)
        except BrokenPipeError:  # Unread records were overwritten; reading resumes at the oldest.
            return b"\n"
        except BlockingIOError:
            return b""
        except OSError:
            self.close()
            return b""
