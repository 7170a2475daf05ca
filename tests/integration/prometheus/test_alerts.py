"""promtool evaluates the alerts while a small cluster has each kind of fault, and recovers."""

import re
import subprocess
from typing import NamedTuple

import pytest
import yaml

from stoker.api.alerts import ALERTS
from stoker_lab.programs import program
from tests.support.cluster import ROOT

GIB = 2**30
RULES = ROOT / "config/monitoring/rules.yaml"
NODE = {"hostname": "a"}
GPU = NODE | {"UUID": "GPU-0", "pci_bus_id": "0:1"}
OTHER_GPU = NODE | {"UUID": "GPU-1", "pci_bus_id": "0:2"}
POD = {"namespace": "ml", "pod": "train"}
SPARK = {"hostname": "spark"}
FAULT_START_MINUTE, FAULT_END_MINUTE, LAST_MINUTE = 10, 90, 105
"""The minutes at which the fault begins and ends, and by which all alerts have resolved."""


def format_series(name, labels=(), **extra_labels):
    pairs = {"job": "any", "instance": "any", **dict(labels), **extra_labels}
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in pairs.items()) + "}"


def make_phase(name):
    return {
        format_series("stoker_node_phase", NODE, phase="Ready"): None,
        format_series("stoker_node_phase", NODE, phase=name): 1,
    }


def make_gpu_state(gpu, state, reason, healthy=0):
    return {
        format_series("stoker_gpu_state", gpu, state="Serving"): None,
        format_series("stoker_gpu_state", gpu, state=state, reason=reason): 1,
        format_series("stoker_gpu_healthy", gpu): healthy,
    }


def make_degraded(reason):
    return {format_series("stoker_node_degraded", NODE, reason=reason, expected="false"): 1}


def make_stalled(reason):
    return {
        format_series("stoker_policy_condition", type="Stalled", status="True", reason=reason): 1
    }


AVAILABLE = format_series("stoker_unified_memory_available_bytes", SPARK)
EXCESS = format_series("stoker_unified_memory_excess_bytes", SPARK | POD, container="main")
IDLE = format_series("stoker_gpu_idle_seconds", GPU | POD, container="main")
TEMPERATURE = format_series("DCGM_FI_DEV_GPU_TEMP", GPU | POD)
COLLECTING = format_series("stoker_collection_up", NODE)
NODES, MONITORED = (
    format_series("stoker_nodes", phase="Ready"),
    format_series("stoker_monitored_nodes"),
)
ERRORS = format_series("stoker_reconcile_errors_total", queue="nodes")
RECONCILES = format_series("stoker_reconcile_duration_seconds_count", queue="nodes")
EVICTIONS = format_series("stoker_evictions_total", cause="memory", result="evicted")
SPARK_PHASE = format_series("stoker_node_phase", SPARK, phase="Degraded")

# Every case includes a GB10. The value of a counter is its increase per minute.
HEALTHY = {
    format_series("stoker_node_phase", NODE, phase="Ready"): 1,
    **{format_series("stoker_gpu_state", gpu, state="Serving"): 1 for gpu in (GPU, OTHER_GPU)},
    **{format_series("stoker_gpu_healthy", gpu): 1 for gpu in (GPU, OTHER_GPU)},
    SPARK_PHASE: 1,
    format_series("stoker_node_degraded", SPARK, reason="UnifiedMemory", expected="true"): 1,
    format_series(
        "stoker_policy_condition", type="Degraded", status="True", reason="UnifiedMemory"
    ): 1,
    format_series("stoker_unified_memory_reserve_bytes", SPARK): 4 * GIB,
    AVAILABLE: 8 * GIB,
    EXCESS: 0,
    IDLE: 3600,
    TEMPERATURE: 89,
    COLLECTING: 1,
    NODES: 1,
    MONITORED: 2,
    ERRORS: 1,
    RECONCILES: 10,
    EVICTIONS: 0,
}


class Firing(NamedTuple):
    alert: str
    labels: dict
    summary: str


UNUSABLE = Firing("StokerNodeUnusable", NODE, "No GPU of a can be used.")
LOST = Firing(
    "StokerGPUWithdrawn",
    GPU | {"reason": "GPULost"},
    "GPU 0:1 of a is unhealthy (GPULost), and has not recovered.",
)
LOW = Firing(
    "StokerUnifiedMemoryLow",
    SPARK,
    "spark has less available memory than twice the guard's reserve.",
)
WITHDRAWN_BY_ADMIN = make_gpu_state(OTHER_GPU, "Withdrawn", "WithdrawnByAdmin") | make_degraded(
    "WithdrawnByAdmin"
)
AGENT_NOT_SCRAPED = {name: None for name in HEALTHY if 'hostname="a"' in name}

# The series that differ from HEALTHY (None ends a series), followed by the expected alerts.
CASES = {
    "a GB10 is permanently degraded": ({},),
    **{
        f"a planned rollout is {step}": (
            make_phase(step)
            | make_gpu_state(GPU, "Serving", "ChangingDriver", healthy=None)
            | make_gpu_state(OTHER_GPU, "Withdrawn", "ChangingDriver", healthy=None)
            | {
                COLLECTING: None,
                format_series("stoker_rollout_stage", pool="p", stage="Rolling"): 1,
            },
        )
        for step in ("Draining", "Releasing", "InstallingDriver")
    },
    "an admin withdraws a GPU": (make_phase("Degraded") | WITHDRAWN_BY_ADMIN,),
    "an admin withdraws every GPU": (
        make_phase("Failed")
        | WITHDRAWN_BY_ADMIN
        | make_gpu_state(GPU, "Withdrawn", "WithdrawnByAdmin")
        | make_stalled("WithdrawnByAdmin"),
    ),
    "the autoscaler has removed every GPU node": (make_stalled("NoGPUNodes"),),
    "a Node is down, which the cluster's own alerts cover": (
        AGENT_NOT_SCRAPED
        | {MONITORED: 1, format_series("stoker_agent_gone", NODE, reason="NodeNotReady"): 1},
    ),
    "a node fails": (make_phase("Failed"), UNUSABLE),
    "a GPU is lost": (
        make_phase("Degraded")
        | make_gpu_state(GPU, "Withdrawn", "GPULost")
        | make_degraded("GPULost"),
        LOST,
    ),
    "the last allocatable GPU is lost": (
        make_phase("Failed") | WITHDRAWN_BY_ADMIN | make_gpu_state(GPU, "Withdrawn", "GPULost"),
        UNUSABLE,
        LOST,
    ),
    "the driver asks for a reboot": (
        make_phase("RebootRequired"),
        Firing("StokerRebootRequired", NODE, "a has no allocatable GPU until it is rebooted."),
    ),
    "an agent is gone": (
        AGENT_NOT_SCRAPED
        | {MONITORED: 1, format_series("stoker_agent_gone", NODE, reason="AgentUnavailable"): 1},
        Firing(
            "StokerAgentGone",
            NODE,
            "The agent of a is not running, so no new GPU pod starts there.",
        ),
    ),
    "memory is low": ({AVAILABLE: 4 * GIB}, LOW),
    "memory is below the reserve": (
        {AVAILABLE: 3 * GIB},
        LOW,
        Firing(
            "StokerUnifiedMemoryCritical", SPARK, "spark has 3GiB of memory left, and may freeze."
        ),
    ),
    "a pod is over its limit": (
        {EXCESS: 2 * GIB},
        Firing(
            "StokerPodOverMemoryLimit",
            SPARK | POD,
            "Including CUDA memory, ml/train is 2GiB over its memory limit.",
        ),
    ),
    "a Deployment is evicted repeatedly": (
        {EVICTIONS: 10},
        Firing(
            "StokerPodsEvictedForMemory",
            {},
            "The memory guard has evicted a pod, and will evict a replacement that uses as much.",
        ),
    ),
    "a GPU flaps": (
        make_gpu_state(GPU, "KeptOut", "GPUFlapping"),
        Firing(
            "StokerGPUKeptOut",
            GPU | {"reason": "GPUFlapping"},
            "GPU 0:1 of a is quarantined after repeated faults.",
        ),
    ),
    "a GPU is hot": (
        {TEMPERATURE: 90},
        Firing("StokerGPUHot", GPU, "GPU 0:1 of a is at 90 degrees Celsius."),
    ),
    "the kubelet does not register the GPUs": (
        make_phase("Advertising"),
        Firing(
            "StokerNodeStuck", NODE, "a has not finished advertising its GPUs after 30 minutes."
        ),
    ),
    "a canary fails": (
        make_stalled("RolloutStopped")
        | {format_series("stoker_rollout_stage", pool="p", stage="Stopped"): 1},
        Firing(
            "StokerRolloutStopped",
            {"pool": "p"},
            "The driver rollout in pool p stopped after a failure.",
        ),
    ),
    "the policy stalls": (
        make_stalled("NFDNotFound"),
        Firing(
            "StokerPolicyStalled",
            {"reason": "NFDNotFound"},
            "The ClusterPolicy is stalled: NFDNotFound.",
        ),
    ),
    "the controller is down": (
        dict.fromkeys((NODES, MONITORED, ERRORS, RECONCILES)),
        Firing(
            "StokerControllerDown",
            {},
            "Stoker's controller is down or is not scraped, so agent failures are not detected.",
        ),
    ),
    "reconciles fail": (
        {ERRORS: 6},
        Firing(
            "StokerControllerFailing",
            {"queue": "nodes"},
            "Most reconciles in the controller's nodes queue fail.",
        ),
    ),
    "NVML hangs": (
        {COLLECTING: 0},
        Firing(
            "StokerCollectionFailing",
            NODE,
            "The GPUs of a cannot be read, so their metrics are missing.",
        ),
    ),
    "a network policy keeps Prometheus from every agent": (
        AGENT_NOT_SCRAPED | {SPARK_PHASE: None},
        Firing(
            "StokerAgentsNotScraped",
            {},
            "Prometheus does not scrape 2 running agents, so their alerts cannot fire.",
        ),
    ),
    "an NVLink is down": (
        make_phase("Degraded") | make_degraded("NVLinkDown"),
        Firing(
            "StokerNodeDegraded",
            NODE | {"reason": "NVLinkDown"},
            "a runs GPU pods, but is degraded: NVLinkDown.",
        ),
    ),
    "a pod does not use its GPU": (
        {IDLE: 3601},
        Firing(
            "StokerGPUIdle", NODE | POD, "ml/train has left 1 of its GPUs idle for over an hour."
        ),
    ),
}


def iter_samples(name, overrides):
    total, previous = 0, None
    for minute in range(LAST_MINUTE + 1):
        value = (
            HEALTHY | overrides if FAULT_START_MINUTE <= minute < FAULT_END_MINUTE else HEALTHY
        ).get(name)
        total += value or 0
        if value is None:
            yield "_" if previous is None else "stale"
        else:
            yield str(total if name in (ERRORS, RECONCILES, EVICTIONS) else value)
        previous = value


def build_expectation(firing):
    (alert,) = (candidate for candidate in ALERTS if candidate.name == firing.alert)
    remedy = alert.remedy.replace("{{ $labels.hostname }}", firing.labels.get("hostname", ""))
    annotations = {
        "summary": firing.summary,
        "description": f"{firing.summary} {remedy}",
        "runbook_url": f"docs/alerts.md#{alert.name.lower()}",
    }
    labels = firing.labels | {"severity": alert.severity}
    return {
        "eval_time": f"{FAULT_END_MINUTE - 1}m",
        "alertname": alert.name,
        "exp_alerts": [{"exp_labels": labels, "exp_annotations": annotations}],
    }


def build_scenario(overrides, *firing):
    firing_now = 'count by (alertname) (ALERTS{alertstate="firing"})'
    ever_fired = 'count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1d]))'
    expected_samples = [
        {"labels": f'{{alertname="{alert.alert}"}}', "value": 1} for alert in firing
    ]
    return {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": " ".join(iter_samples(name, overrides))}
            for name in HEALTHY | overrides
        ],
        "alert_rule_test": list(map(build_expectation, firing)),
        "promql_expr_test": [
            {"expr": firing_now, "eval_time": f"{FAULT_START_MINUTE}m", "exp_samples": []},
            {"expr": firing_now, "eval_time": f"{LAST_MINUTE}m", "exp_samples": []},
            {"expr": ever_fired, "eval_time": f"{LAST_MINUTE}m", "exp_samples": expected_samples},
        ],
    }


@pytest.mark.downloads
@pytest.mark.parametrize("case", CASES)
def test_only_expected_alerts_fire_and_then_resolve(tmp_path, case):
    path = tmp_path / "test.yaml"
    path.write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": [build_scenario(*CASES[case])]})
    )

    result = subprocess.run(
        [program("promtool"), "test", "rules", path], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_case():
    fired = {alert_case.alert for _, *firing in CASES.values() for alert_case in firing}

    assert fired == {alert.name for alert in ALERTS}


def test_runbook_section_matches_alert_severity_and_duration():
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    page = (ROOT / "docs/alerts.md").read_text()
    sections = re.findall(r"^### (\w+)\n\n(\w+), after (\w+)\.", page, re.MULTILINE)

    assert [
        (f"docs/alerts.md#{title.lower()}", severity.lower(), duration)
        for title, severity, duration in sections
    ] == [
        (rule["annotations"]["runbook_url"], rule["labels"]["severity"], rule["for"])
        for rule in group["rules"]
    ]
