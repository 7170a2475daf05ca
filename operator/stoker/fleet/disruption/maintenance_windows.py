"""Computes when the next maintenance window opens."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from stoker.api.rollout import Day, Window


def get_next_window_start(windows: Sequence[Window], now: datetime) -> datetime | None:
    """Return None if a window is open, or if `windows` is empty."""
    starts = [
        start
        for window in windows
        for start, end in _iter_window_intervals(window, now)
        if end > now
    ]
    return min(starts) if starts and min(starts) > now else None


def _iter_window_intervals(window: Window, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    """Windows use wall-clock time, so one across the start of summer time is an hour shorter."""
    zone = ZoneInfo(window.time_zone) if window.time_zone else UTC
    start, end = time.fromisoformat(window.start), time.fromisoformat(window.end)
    for offset in range(-1, 8):
        day = now.astimezone(zone).date() + timedelta(days=offset)
        if not window.days or get_args(Day)[day.weekday()] in window.days:
            last_day = day + timedelta(days=end <= start)
            yield (
                datetime.combine(day, start, zone).astimezone(UTC),
                datetime.combine(last_day, end, zone).astimezone(UTC),
            )
