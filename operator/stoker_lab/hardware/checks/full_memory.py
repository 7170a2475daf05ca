"""Checks that a GPU whose memory is full counts as busy, not as broken."""

from stoker.core.hardware import CudaCheckResult
from stoker_lab.errors import LabError
from stoker_lab.hardware.agent import start_agent
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import Outcome


def check_full_memory(machine: HardwareContext) -> Outcome:
    gpu, errors = machine.select_idle_gpu(needs_own_memory=True), []
    with machine.start_workload(gpu, "fill") as workload:
        allocated_mib = workload.read_reply() // 2**20
        cuda_check = machine.run_probe("full-memory-probe", gpu)
        if cuda_check["result"] == CudaCheckResult.FAILED.value:
            errors.append(f"The CUDA check counts as failed: {cuda_check['detail']}")
        report = machine.run_doctor("full-memory-doctor")
        errors += [
            f"The doctor reports {entry['reason']}"
            for entry in report["gpus"]
            if entry.get("uuid") == gpu.uuid and not entry["usable"]
        ]
        environment = machine.get_trace("full-memory-agent").environment
        with start_agent(machine.search_paths, environment) as agent:
            try:
                agent.wait_until_validated([gpu.uuid])
            except LabError as error:
                errors.append(str(error))
    summary = f"With {allocated_mib} MiB allocated, the doctor and a new agent evaluate the GPU."
    return Outcome(summary, errors, [cuda_check["detail"]] if cuda_check["detail"] else [])
