"""When a replica may claim the Lease, and until when it may write.

No two clocks are compared. A replica times only what it has seen itself, so the clocks need to
agree on nothing but the length of a second.
"""

from dataclasses import dataclass
from math import inf
from typing import Self

from stoker.api.base import Object


@dataclass(frozen=True)
class LeaseRecord:
    """One version of the Lease."""

    holder: str
    """Empty after the holder has released the Lease."""
    duration_seconds: int
    version: str | None
    """None if there is no Lease."""

    @classmethod
    def from_object(cls, lease: Object) -> Self:
        spec = lease.get("spec", {})
        holder, seconds = spec.get("holderIdentity", ""), spec.get("leaseDurationSeconds", 0)
        return cls(holder, seconds, lease["metadata"]["resourceVersion"])


class LeaseState:
    def __init__(self, identity: str, duration_seconds: int) -> None:
        self.identity = identity
        self.duration_seconds = duration_seconds
        self.observed_record: LeaseRecord | None = None
        self.term_deadline = -inf
        self._observed_at = -inf

    @property
    def retry_seconds(self) -> float:
        """The interval between attempts to acquire or renew. Five attempts fit into one term."""
        return self.duration_seconds * 2 / 15

    @property
    def margin_seconds(self) -> float:
        """The last part of the Lease's duration, which is reserved for in-flight writes."""
        return self.duration_seconds / 3

    def may_acquire(self, record: LeaseRecord | None, now: float) -> bool:
        """Observe `record`, and return whether this replica may write the Lease over that version.

        `now` must be read after the response arrived.
        """
        if record is None:
            # The holder of a deleted Lease remains the leader until its next renewal.
            last = self.observed_record or LeaseRecord("", 0, None)
            record = LeaseRecord(last.holder, last.duration_seconds, None)
        if record != self.observed_record:
            self.observed_record, self._observed_at = record, now
        if record.holder != self.identity:
            self.term_deadline = -inf
        return (
            record.holder in ("", self.identity)
            or now >= self._observed_at + record.duration_seconds
        )

    def record_acquisition(self, record: LeaseRecord, requested_at: float) -> None:
        """Start or extend the term. `requested_at` must be read before the request was sent."""
        self.observed_record, self.term_deadline = (
            record,
            requested_at + self.duration_seconds - self.margin_seconds,
        )

    def end_term(self) -> None:
        self.term_deadline = -inf
