"""Compares each metric that the agent serves with nvidia-smi, at idle and under load."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager

from stoker_lab.cluster.waiting import poll_until
from stoker_lab.errors import LabError
from stoker_lab.hardware.agent import AgentProcess, GpuMetrics
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.references import POWER_DRAW, Comparison, Reference
from stoker_lab.hardware.results import Outcome

_INTERVAL_SECONDS = 1
# A reading and nvidia-smi's are never simultaneous, so a changing value gets several attempts.
_MAX_ATTEMPTS = 8
_LOAD_TIMEOUT_SECONDS = 30
_LOADED_PERCENT = 50
_ENERGY = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
# The window's ends are known only to within one sampling interval.
_ENERGY_WINDOW_SECONDS = 5
_ENERGY_RATE = Reference(POWER_DRAW.read, absolute_tolerance=5, relative_tolerance=0.35)


def check_idle_metrics(machine: HardwareContext) -> Outcome:
    with _start_sampling_agent(machine, "idle-metrics") as agent:
        return _compare_metrics(machine, agent, "idle_metrics")


def check_loaded_metrics(machine: HardwareContext) -> Outcome:
    gpu = machine.select_idle_gpu()

    def is_loaded() -> bool:
        current = machine.query_smi().gpus[gpu.uuid]
        return sum(current.get_numbers("utilization/gpu_util")) >= _LOADED_PERCENT

    with (
        _start_sampling_agent(machine, "loaded-metrics") as agent,
        machine.start_workload(gpu, "load") as workload,
    ):
        workload.read_reply()
        if not poll_until(is_loaded, _LOAD_TIMEOUT_SECONDS):
            raise LabError(f"The workload did not bring {gpu.uuid} to {_LOADED_PERCENT}%.")
        return _compare_metrics(machine, agent, "loaded_metrics")


def _start_sampling_agent(
    machine: HardwareContext, trace_name: str
) -> AbstractContextManager[AgentProcess]:
    return machine.start_agent(
        trace_name,
        health={"checkIntervalSeconds": 0},
        monitoring={"intervalSeconds": _INTERVAL_SECONDS},
        all_fields=True,
    )


def _compare_metrics(machine: HardwareContext, agent: AgentProcess, measurement: str) -> Outcome:
    comparisons: dict[str, Comparison] = defaultdict(Comparison)
    reports = [machine.query_smi()]
    scrapes: list[tuple[float, dict[str, GpuMetrics]]] = []
    for _ in range(_MAX_ATTEMPTS):
        time.sleep(1.5 * _INTERVAL_SECONDS)  # So that the agent has sampled since the last report.
        now, gpus = time.monotonic(), agent.scrape_metrics()
        reports.append(machine.query_smi())
        for uuid in machine.initial_report.gpus:
            comparisons[uuid].add_attempt(
                gpus[uuid], [report.gpus[uuid] for report in reports[-2:]]
            )
        scrapes.append((now, gpus))
        first_time, first_gpus = scrapes[0]
        if (seconds := now - first_time) < _ENERGY_WINDOW_SECONDS:
            continue
        for uuid, comparison in comparisons.items():
            watts = [value for report in reports for value in POWER_DRAW.read(report.gpus[uuid])]
            if watts and _ENERGY in gpus[uuid] and _ENERGY in first_gpus[uuid]:
                joules = (float(gpus[uuid][_ENERGY]) - float(first_gpus[uuid][_ENERGY])) / 1000
                comparison.add_value(_ENERGY, _ENERGY_RATE, round(joules / seconds, 1), watts)
        if not any(comparison.mismatches for comparison in comparisons.values()):
            break
    machine.measurements[measurement] = gpus
    compared = {name for at in comparisons.values() for name in (*at.matched, *at.mismatches)}
    served = {name for metrics in gpus.values() for name in metrics if name.startswith("DCGM")}
    machine.measurements[f"{measurement}_without_reference"] = sorted(served - compared)
    errors = [
        f"{uuid}: {text}"
        for uuid, entry in comparisons.items()
        for text in entry.mismatches.values()
    ]
    summary = (
        f"{len(compared)} metric names compared with nvidia-smi, which has no value for "
        f"{len(served - compared)} others."
    )
    return Outcome(summary, errors)
