"""What the checks share: this machine's driver, its GPUs, and ways to run code on them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from stoker.core.hardware import DriverFiles
from stoker.gpu import discovery
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.filesystem import HostFilesystem
from stoker_lab.cluster.waiting import poll_until
from stoker_lab.errors import LabError
from stoker_lab.hardware.agent import AgentProcess, start_agent
from stoker_lab.hardware.calls import Trace
from stoker_lab.hardware.children import ChildProcess, build_command, start_child
from stoker_lab.hardware.results import CheckSkipped
from stoker_lab.hardware.smi import SmiGpu, SmiReport, query_smi

# After a workload exits, the driver takes a moment to report the GPU as idle.
_RELEASE_TIMEOUT_SECONDS = 15


@dataclass
class HardwareContext:
    temp_directory: Path
    search_paths: Sequence[str]
    traces: dict[str, Trace] = field(default_factory=dict)
    measurements: dict[str, object] = field(default_factory=dict)
    """Values for the recording, by name."""
    # Each took up to a timeout to find, so later checks fail at once with the same error.
    _smi_error: LabError | None = None
    _agent_error: LabError | None = None

    @cached_property
    def driver(self) -> DriverFiles:
        hardware = discovery.read_hardware(HostFilesystem(Path("/")), self.search_paths)
        if not (files := discovery.get_loadable_files(hardware)):
            raise LabError(
                "Stoker finds no libraries of the loaded driver. `stoker doctor` says why. "
                "If they are in an unusual directory, pass --search-path DIRECTORY."
            )
        return files

    @cached_property
    def initial_report(self) -> SmiReport:
        """What nvidia-smi reported before any check used a GPU."""
        return self.query_smi()

    def query_smi(self) -> SmiReport:
        if self._smi_error is None:
            try:
                return query_smi(self.driver)
            except LabError as error:
                self._smi_error = error
        raise self._smi_error

    @contextmanager
    def start_agent(self, trace_name: str | None, **options: Any) -> Iterator[AgentProcess]:
        """Yield an agent that has validated every GPU. `options` are those of `start_agent`."""
        if self._agent_error:
            raise self._agent_error
        uuids = list(self.initial_report.gpus)
        environment = self.get_trace(trace_name).environment if trace_name else {}
        with start_agent(self.search_paths, environment, **options) as agent:
            try:
                agent.wait_until_validated(uuids)
            except LabError as error:
                self._agent_error = error
                raise
            yield agent

    def get_trace(self, name: str) -> Trace:
        return self.traces.setdefault(name, Trace(self.temp_directory / f"{name}.trace"))

    def select_idle_gpu(self, *, needs_own_memory: bool = False) -> SmiGpu:
        """Return a GPU that was idle at the start and still is, or raise CheckSkipped."""
        reasons = []
        for index, gpu in enumerate(self.initial_report.gpus.values()):
            if gpu.is_partitioned:
                reasons.append(f"GPU {index} is in MIG mode")
            elif needs_own_memory and gpu.has_unified_memory:
                reasons.append(f"GPU {index} has unified memory, which is never filled")
            elif usage := gpu.describe_usage() or self._wait_until_idle(gpu.uuid):
                reasons.append(f"GPU {index} is in use: {usage}")
            else:
                return gpu
        raise CheckSkipped("; ".join(reasons) + ".")

    @contextmanager
    def start_workload(self, gpu: SmiGpu, mode: str) -> Iterator[ChildProcess]:
        """Run `workload_child` on `gpu`. The caller reads its reply."""
        libraries = DriverLibraryDirectory(
            HostFilesystem(Path("/")), self.temp_directory / "driver"
        )
        libraries.update_symlinks(self.driver.libraries)
        environment = libraries.environment | {
            "CUDA_VISIBLE_DEVICES": gpu.uuid,
            "CUDA_CACHE_DISABLE": "1",
            "STOKER_SIM_SM_PERCENT": "100" if mode == "load" else "0",
        }
        with start_child(
            "the workload", build_command("workload_child", mode), environment
        ) as child:
            yield child

    def format_gpu_index(self, gpu: SmiGpu | None) -> str:
        """Return the argument that makes `probe_child` select `gpu`, or no GPU."""
        return str(list(self.initial_report.gpus).index(gpu.uuid)) if gpu else "none"

    def run_probe(self, trace_name: str, gpu: SmiGpu | None) -> Any:
        """Return the reply of `probe_child`, which runs its CUDA check on `gpu`."""
        command = build_command("probe_child", self.format_gpu_index(gpu), *self.search_paths)
        with start_child("the probe", command, self.get_trace(trace_name).environment) as child:
            return child.read_reply()

    def run_doctor(self, trace_name: str, *options: str | Path) -> Any:
        """Return the report of `stoker doctor`."""
        command = [sys.executable, "-P", "-m", "stoker.cli", "doctor", "--output=json", *options]
        command += [f"--search-path={path}" for path in self.search_paths]
        environment = {**os.environ, **self.get_trace(trace_name).environment}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if not result.stdout:
            raise LabError(f"`stoker doctor` failed: {result.stderr.strip()}")
        return json.loads(result.stdout)

    def _wait_until_idle(self, uuid: str) -> str | None:
        """Return None once the GPU is idle, or the evidence of its use after the timeout."""

        def describe_usage() -> str | None:
            return self.query_smi().gpus[uuid].describe_usage()

        is_idle = poll_until(lambda: not describe_usage(), _RELEASE_TIMEOUT_SECONDS)
        return None if is_idle else describe_usage()
