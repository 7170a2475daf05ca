"""Exponential backoff for loops that schedule their own retries."""

import random
import time
from collections.abc import Iterator
from functools import partial

import tenacity


def iter_backoff_delays(
    initial_seconds: float, max_seconds: float, *, jitter: float = 0.5
) -> Iterator[float]:
    """Yield an endless series of delays that double from `initial_seconds` up to `max_seconds`.

    Each delay is shortened by a random fraction of at most `jitter`.
    """
    get_delay = tenacity.wait_exponential(multiplier=initial_seconds, max=max_seconds)
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    while True:
        yield get_delay(state) * random.uniform(1 - jitter, 1)
        state.prepare_for_next_attempt()


class Backoff:
    """Tracks when an operation may be retried. The delay doubles with each failure."""

    def __init__(self, initial_seconds: float, max_seconds: float) -> None:
        self.retry_at = 0.0
        self._create_delays = partial(iter_backoff_delays, initial_seconds, max_seconds, jitter=0)
        self._delays = self._create_delays()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.retry_at

    @property
    def remaining_seconds(self) -> float:
        return max(self.retry_at - time.monotonic(), 0)

    def record_failure(self) -> None:
        self.retry_at = time.monotonic() + next(self._delays)

    def reset(self) -> None:
        """Allow a retry immediately, and start again from the initial delay."""
        self.retry_at = 0.0
        self._delays = self._create_delays()
