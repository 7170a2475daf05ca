from itertools import islice

from stoker.process.backoff import iter_backoff_delays


def test_delays_double_up_to_the_maximum_without_overflow():
    delays = list(islice(iter_backoff_delays(0.5, 3, jitter=0), 2000))

    assert (delays[:4], delays[-1]) == ([0.5, 1, 2, 3], 3)


def test_jitter_shortens_a_delay_by_at_most_half():
    delays = set(islice(iter_backoff_delays(8, 8), 100))

    assert 4 <= min(delays) < max(delays) <= 8
