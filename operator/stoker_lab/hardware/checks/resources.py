"""Measures the agent's memory and CPU with this machine's driver libraries."""

import statistics
import time

import yaml

from stoker.api.health import Health
from stoker_lab import project
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import Outcome

_MIB_PER_UNIT = {"Mi": 1, "Gi": 1024}
_SAMPLE_INTERVAL_SECONDS = 2
# One routine CUDA check falls within this.
DEFAULT_WINDOW_SECONDS = Health().check_interval_seconds + 5
# The chart sets no CPU limit. An agent above this is spinning.
_MAX_CPU_PERCENT = 10


def check_resources(machine: HardwareContext, window_seconds: float) -> Outcome:
    """The agent is not traced here, because tracing costs CPU time."""
    with machine.start_agent(None) as agent:
        started, initial_cpu_seconds, samples = time.monotonic(), agent.measure_cpu_seconds(), []
        while (elapsed := time.monotonic() - started) < window_seconds:
            time.sleep(_SAMPLE_INTERVAL_SECONDS)
            samples.append(agent.measure_memory_mib())
        cpu_percent = 100 * (agent.measure_cpu_seconds() - initial_cpu_seconds) / elapsed
        idle_mib, cuda_check_mib = statistics.median(samples), agent.measure_child_peak_mib()
    machine.measurements["agent_resources"] = {
        "idle_pss_mib": round(idle_mib, 1),
        "cuda_check_rss_mib": round(cuda_check_mib, 1),
        "cpu_percent": round(cpu_percent, 2),
        "window_seconds": round(elapsed),
    }
    errors = []
    if (peak_mib := idle_mib + cuda_check_mib) > (limit_mib := _read_memory_limit_mib()):
        errors.append(f"{peak_mib:.0f} MiB is above the chart's memory limit, {limit_mib} MiB")
    if window_seconds >= DEFAULT_WINDOW_SECONDS and cpu_percent > _MAX_CPU_PERCENT:
        errors.append(f"{cpu_percent:.1f}% of a core is above {_MAX_CPU_PERCENT}%")
    summary = (
        f"{idle_mib:.0f} MiB at rest, up to {peak_mib:.0f} MiB during a CUDA check, and "
        f"{cpu_percent:.2f}% of a core over {elapsed:.0f} s."
    )
    return Outcome(summary, errors)


def _read_memory_limit_mib() -> int:
    values = yaml.safe_load((project.get_root() / "deploy/helm/stoker/values.yaml").read_bytes())
    quantity: str = values["agent"]["resources"]["limits"]["memory"]
    return int(quantity[:-2]) * _MIB_PER_UNIT[quantity[-2:]]
