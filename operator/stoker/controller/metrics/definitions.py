"""Definitions of the controller's metrics. Only stoker_agent_gone has a series for each node."""

from typing import Literal, NamedTuple


class MetricDefinition(NamedTuple):
    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str


NODES = MetricDefinition("stoker_nodes", "gauge", ("phase",), "GPU nodes in each phase.")
MONITORED_NODES = MetricDefinition(
    "stoker_monitored_nodes", "gauge", (), "GPU nodes whose agent runs and should serve metrics."
)
AGENT_GONE = MetricDefinition(
    "stoker_agent_gone",
    "gauge",
    ("hostname", "reason"),
    "1 for a node whose agent cannot report. The reason is AgentUnavailable or NodeNotReady.",
)
ALLOCATABLE_GPUS = MetricDefinition(
    "stoker_allocatable_gpus", "gauge", (), "GPUs of the ready, uncordoned nodes, in use or not."
)
POLICY_CONDITION = MetricDefinition(
    "stoker_policy_condition",
    "gauge",
    ("type", "status", "reason"),
    "1 for each condition of the active policy.",
)
ROLLOUT_STAGE = MetricDefinition(
    "stoker_rollout_stage", "gauge", ("pool", "stage"), "1 for the stage of a pool's driver."
)
ROLLOUT_NODES = MetricDefinition(
    "stoker_rollout_nodes", "gauge", ("pool",), "Nodes on which Stoker installs the driver."
)
ROLLOUT_UPDATED_NODES = MetricDefinition(
    "stoker_rollout_updated_nodes", "gauge", ("pool",), "Nodes that have the pool's target driver."
)
ROLLOUT_FAILED_NODES = MetricDefinition(
    "stoker_rollout_failed_nodes", "gauge", ("pool",), "Nodes on which the target driver failed."
)
LEADER = MetricDefinition(
    "stoker_leader", "gauge", (), "1 on the leader replica, and 0 on standby replicas."
)
QUEUE_DEPTH = MetricDefinition(
    "stoker_queue_depth",
    "gauge",
    ("queue",),
    "Keys that wait for a worker. The queues are nodes, policies, monitors and domains.",
)
QUEUE_WAIT = MetricDefinition(
    "stoker_queue_wait_seconds", "histogram", ("queue",), "How long a key waited for a worker."
)
RECONCILE_DURATION = MetricDefinition(
    "stoker_reconcile_duration_seconds", "histogram", ("queue",), "How long a reconcile took."
)
RECONCILE_ERRORS = MetricDefinition(
    "stoker_reconcile_errors_total",
    "counter",
    ("queue",),
    "Reconciles that failed, other than by a conflict with a newer write.",
)
API_REQUESTS = MetricDefinition(
    "stoker_api_requests_total",
    "counter",
    ("verb", "code"),
    "Requests to the API server, by HTTP method or WATCH. The code is none if there was "
    "no response. Polling for a CRD that is not installed counts as 404.",
)
EVICTIONS = MetricDefinition(
    "stoker_evictions_total",
    "counter",
    ("cause", "result"),
    "Attempts to evict a pod. The cause is driver, layout (of MIG, or a move to or from DRA) or "
    "memory, and the result is evicted, refused (by a disruption budget), "
    "gone (already) or failed.",
)

ALL = tuple(value for value in list(globals().values()) if isinstance(value, MetricDefinition))
