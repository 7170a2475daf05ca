import asyncio
from types import SimpleNamespace

from stoker.kube.client import ApiError
from stoker.kube.workqueue import WorkQueue
from tests.support.waiting import async_wait_until


async def test_key_added_during_reconcile_runs_once_more_and_not_concurrently():
    queue, log, release = WorkQueue(), [], asyncio.Event()

    async def reconcile(key):
        log.append(f"start {key}")
        if key == "a":
            await release.wait()
        log.append(f"end {key}")

    running = asyncio.create_task(queue.run(reconcile, worker_count=4))
    queue.add("a")
    await async_wait_until(lambda: log)
    for key in "aaab":
        queue.add(key)
    await async_wait_until(lambda: "end b" in log)
    release.set()
    await async_wait_until(lambda: log.count("end a") == 2)
    running.cancel()

    assert log == ["start a", "start b", "end b", "end a", "start a", "end a"]


async def test_failure_and_requeue_request_are_retried():
    queue, outcomes = WorkQueue(), [None, 0.01, KeyError("bug")]

    async def reconcile(key):
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    running = asyncio.create_task(queue.run(reconcile))
    queue.add_after("a", 3600)
    queue.add_after("a", 0)
    await async_wait_until(lambda: not outcomes)

    assert not running.done()
    running.cancel()


async def test_observer_gets_durations_and_failures_except_conflicts(monkeypatch):
    clock, reports = SimpleNamespace(now=100), []
    monkeypatch.setattr("stoker.kube.workqueue.time", SimpleNamespace(monotonic=lambda: clock.now))
    queue = WorkQueue(lambda *report: reports.append(report))
    errors = {"raced": ApiError(409, "conflict"), "failed": ApiError(500, "broken")}

    async def reconcile(key):
        clock.now += 2
        if key in errors:
            raise errors.pop(key)

    for key in ("fine", "raced", "failed", "fine"):
        queue.add(key)
    queue.add_after("later", 3600)
    assert queue.depth == 3
    running = asyncio.create_task(queue.run(reconcile))
    await async_wait_until(lambda: len(reports) >= 3)
    running.cancel()

    assert reports[:3] == [(0, 2, False), (2, 2, False), (4, 2, True)]
