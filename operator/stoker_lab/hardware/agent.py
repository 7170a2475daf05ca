"""Controls and measures an agent that runs outside a cluster."""

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from stoker.host.container_edits import SPEC_NAME
from stoker_lab.cluster.waiting import poll_until
from stoker_lab.errors import LabError
from stoker_lab.hardware.children import ChildProcess, build_command, start_child
from stoker_lab.hardware.references import MetricValue

_START_TIMEOUT_SECONDS = 90

type GpuMetrics = dict[str, MetricValue]


@dataclass(frozen=True)
class AgentProcess:
    child: ChildProcess
    directory: Path

    def scrape_metrics(self) -> dict[str, GpuMetrics]:
        """Return each GPU's metrics by UUID. Text fields, which are labels, are included."""
        gpus: dict[str, GpuMetrics] = defaultdict(dict)
        for family in text_string_to_metric_families(self.child.request_reply()["exposition"]):
            for sample in family.samples:
                if uuid := sample.labels.get("UUID"):
                    # The parser appends _total to a counter's name, which Prometheus does not.
                    name = family.name if family.name.startswith("DCGM") else sample.name
                    gpus[uuid][name] = float(gpus[uuid].get(name, 0)) + sample.value
                    gpus[uuid] |= {k: v for k, v in sample.labels.items() if k.startswith("DCGM")}
                    if name == "stoker_gpu_state":
                        gpus[uuid]["reason"] = sample.labels.get("reason", "")
        return gpus

    def wait_until_validated(self, uuids: Sequence[str]) -> None:
        """Wait until each GPU is sampled and healthy. Raise LabError with the agent's reasons."""

        def has_health_results() -> bool:
            gpus = self.scrape_metrics()
            required = {"stoker_gpu_healthy", "DCGM_FI_DEV_SM_CLOCK"}
            return all(required <= gpus[uuid].keys() for uuid in uuids)

        is_complete = poll_until(has_health_results, _START_TIMEOUT_SECONDS)
        gpus = self.scrape_metrics()
        reasons = [
            f"{uuid}: {gpus[uuid].get('reason') or 'no health result'}"
            for uuid in uuids
            if not gpus[uuid].get("stoker_gpu_healthy")
        ]
        if reasons:
            raise LabError(f"The agent does not validate every GPU. {'; '.join(reasons)}")
        if not is_complete:
            raise LabError(f"The agent sampled no metrics in {_START_TIMEOUT_SECONDS} s.")

    def read_cdi_spec(self) -> Any:
        if not poll_until(lambda: any(self.directory.rglob(SPEC_NAME)), _START_TIMEOUT_SECONDS):
            raise LabError(f"The agent wrote no CDI spec in {_START_TIMEOUT_SECONDS} s.")
        return json.loads(next(self.directory.rglob(SPEC_NAME)).read_bytes())

    def measure_memory_mib(self) -> float:
        """Return the proportional set size of the agent and its children."""
        kib = 0
        for pid in self._read_process_stats():
            with suppress(OSError):
                smaps = Path(f"/proc/{pid}/smaps").read_text(errors="replace")
                kib += sum(map(int, re.findall(r"^Pss: +(\d+) kB", smaps, re.MULTILINE)))
        return kib / 1024

    def measure_child_peak_mib(self) -> float:
        """Return the largest resident set of any child that has exited, such as a CUDA check."""
        return float(self.child.request_reply()["child_peak_kib"]) / 1024

    def measure_cpu_seconds(self) -> float:
        """Return the CPU time of the agent and its children, running or exited."""
        ticks = sum(
            int(value) for stat in self._read_process_stats().values() for value in stat[11:15]
        )
        return ticks / os.sysconf("SC_CLK_TCK")

    def _read_process_stats(self) -> dict[str, list[str]]:
        """Return /proc/PID/stat from its third field on, for the agent's process group."""
        stats = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_text(errors="replace").rpartition(")")[2].split()
                if int(fields[2]) == self.child.process.pid:
                    stats[path.parent.name] = fields
        return stats


@contextmanager
def start_agent(
    search_paths: Sequence[str],
    environment: Mapping[str, str],
    *,
    health: Mapping[str, object] = frozendict(),
    monitoring: Mapping[str, object] = frozendict(),
    all_fields: bool = False,
) -> Iterator[AgentProcess]:
    """Start an agent with the default policy, less its repairs, which can load a module."""
    spec = {
        "driver": {"searchPaths": list(search_paths)},
        "health": {**health, "repair": False},
        "monitoring": dict(monitoring),
    }
    with tempfile.TemporaryDirectory(prefix="stoker-agent-") as directory:
        fields = "all" if all_fields else "default"
        command = build_command("agent_child", directory, json.dumps(spec), fields)
        with start_child("the agent", command, environment) as child:
            yield AgentProcess(child, Path(directory))
