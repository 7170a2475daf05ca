"""Counters and histograms for the controller's queues, API requests and evictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Literal, get_args

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from stoker.controller.metrics import definitions as metrics_definitions
from stoker.controller.metrics.definitions import MetricDefinition
from stoker.kube.client import ApiError
from stoker.kube.workqueue import WorkQueue

EvictionCause = Literal["driver", "layout", "memory"]
_EvictionResult = Literal["evicted", "refused", "gone", "failed"]
_BUCKET_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
_registry = CollectorRegistry()


def _get_metric_arguments(metric: MetricDefinition) -> tuple[str, str, tuple[str, ...]]:
    return metric.name, metric.help, metric.labels


_leader = Gauge(*_get_metric_arguments(metrics_definitions.LEADER), registry=_registry)
_depth = Gauge(*_get_metric_arguments(metrics_definitions.QUEUE_DEPTH), registry=_registry)
_wait = Histogram(
    *_get_metric_arguments(metrics_definitions.QUEUE_WAIT),
    registry=_registry,
    buckets=_BUCKET_SECONDS,
)
_duration = Histogram(
    *_get_metric_arguments(metrics_definitions.RECONCILE_DURATION),
    registry=_registry,
    buckets=_BUCKET_SECONDS,
)
_errors = Counter(*_get_metric_arguments(metrics_definitions.RECONCILE_ERRORS), registry=_registry)
_requests = Counter(*_get_metric_arguments(metrics_definitions.API_REQUESTS), registry=_registry)
_evictions = Counter(*_get_metric_arguments(metrics_definitions.EVICTIONS), registry=_registry)

# increase() misses the first eviction unless the series already exists with the value 0.
for _labels in product(get_args(EvictionCause), get_args(_EvictionResult)):
    _evictions.labels(*_labels)


def render_metrics() -> bytes:
    return prometheus_client.generate_latest(_registry)


@contextmanager
def track_leadership() -> Iterator[None]:
    """Set stoker_leader for one term, and remove the depths of that term's queues afterwards."""
    try:
        with _leader.track_inprogress():
            yield
    finally:
        _depth.clear()


def create_queue(name: str) -> WorkQueue:
    """Return a work queue whose metrics have `name` as their queue label."""
    wait, duration, errors = _wait.labels(name), _duration.labels(name), _errors.labels(name)

    def observe_reconcile(queued_seconds: float, duration_seconds: float, has_failed: bool) -> None:
        wait.observe(queued_seconds)
        duration.observe(duration_seconds)
        errors.inc(has_failed)

    queue = WorkQueue(observe_reconcile)
    _depth.labels(name).set_function(lambda: queue.depth)
    return queue


def count_request(verb: str, status: int | None) -> None:
    _requests.labels(verb, status or "none").inc()


def count_memory_eviction() -> None:
    """Count an eviction that an agent's memory guard has reported."""
    _evictions.labels("memory", "evicted").inc()


@contextmanager
def count_eviction(cause: EvictionCause) -> Iterator[None]:
    """Count the result of the eviction in the `with` block, and re-raise its error."""
    result: _EvictionResult = "failed"
    try:
        yield
        result = "evicted"
    except ApiError as error:
        if error.is_stale:
            result = "gone"
        elif error.is_denied:
            result = "refused"
        raise
    finally:
        _evictions.labels(cause, result).inc()
