"""The background worker loops and the retry backoff."""

import asyncio

import pytest

from stoker.process.backoff import Backoff
from stoker.process.worker import BackgroundWorker, RestartingWorker
from tests.support.waiting import run_in_background


async def yield_to_other_tasks():
    for _ in range(20):
        await asyncio.sleep(0)


@pytest.mark.parametrize(("run_at_start", "initial_count"), [(True, 1), (False, 0)])
async def test_worker_without_delay_runs_only_when_triggered(run_at_start, initial_count):
    steps = []

    async def record_step():
        steps.append(worker.is_triggered)

    worker = BackgroundWorker(record_step, run_at_start=run_at_start)
    async with run_in_background(worker.run()):
        await yield_to_other_tasks()
        assert len(steps) == initial_count

        worker.trigger()
        await yield_to_other_tasks()
        assert steps == [False] * (initial_count + 1)


async def test_triggers_during_step_cause_one_more_step():
    steps = []

    async def record_step():
        if not steps:
            worker.trigger()
            worker.trigger()
        steps.append(worker.is_triggered)

    worker = BackgroundWorker(record_step)
    async with run_in_background(worker.run()):
        await yield_to_other_tasks()

    assert steps == [True, False]


async def test_worker_runs_again_after_returned_delay():
    delays = [0, 0, None, 0]

    async def pop_delay():
        return delays.pop(0)

    async with run_in_background(BackgroundWorker(pop_delay).run()):
        await yield_to_other_tasks()

    assert delays == [0]


async def test_restarting_worker_finishes_cleanup_before_next_target_and_stop():
    events = []

    async def work(target):
        events.append(f"start {target}")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            events.append(f"stop {target}")

    worker = RestartingWorker(work)
    async with run_in_background(worker.run()):
        for target in ("a", "a", "b"):
            worker.set_target(target)
            await yield_to_other_tasks()
        await worker.stop()

        assert events == ["start a", "stop a", "start b", "stop b"]


def test_backoff_doubles_up_to_maximum_until_reset():
    backoff = Backoff(100, 500)

    def record_failure():
        backoff.record_failure()
        return round(backoff.remaining_seconds, -2)

    assert backoff.is_due
    assert [record_failure() for _ in range(2000)] == [100, 200, 400] + [500] * 1997
    assert not backoff.is_due

    backoff.reset()
    assert backoff.is_due
    assert record_failure() == 100
