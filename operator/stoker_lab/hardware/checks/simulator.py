"""Lists the calls whose results differ between the simulator and this machine."""

import sys

from stoker_lab.errors import LabError
from stoker_lab.hardware.calls import Trace, list_differences
from stoker_lab.hardware.children import build_command, start_child
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import CheckSkipped, Outcome
from stoker_lab.sim import chip_inference, load_machine
from stoker_lab.sim.catalog import list_machine_names


def check_simulator(machine: HardwareContext) -> Outcome:
    """A difference is the simulator's defect and not this machine's, so it is only a note."""
    name = _select_simulated_machine(machine)
    try:
        gpu = machine.select_idle_gpu()
    except CheckSkipped:
        gpu = None
    index = machine.format_gpu_index(gpu)
    machine.run_probe("probe", gpu)
    differences = _compare_with_simulator(machine, "probe", [name], index)
    if "full-memory-probe" in machine.traces and gpu:
        full = _compare_with_simulator(
            machine, "full-memory-probe", [name, "--fault=cuda-busy"], index
        )
        # Only CUDA's results are comparable: the simulated fault has no process.
        differences += [f"With full memory, {text}" for text in full if text.startswith("cu")]
    machine.measurements["simulator_differences"] = differences
    return Outcome(f"{len(differences)} call(s) return other codes on {name}.", notes=differences)


def _select_simulated_machine(machine: HardwareContext) -> str:
    """Return the built-in machine with the same GPU, or else with the same architecture."""
    gpus = list(machine.initial_report.gpus.values())
    product = gpus[0].get_text("product_name") or ""
    architecture = gpus[0].get_text("product_architecture")
    models = {
        name: catalog_gpus[0]
        for name in list_machine_names()
        if (catalog_gpus := load_machine(name).gpus)
    }
    capability = chip_inference.identify_chip(product, architecture, gpus[0].driver_version)[1]
    candidates = [name for name, gpu in models.items() if gpu.name == product]
    candidates += [name for name, gpu in models.items() if gpu.compute_capability == capability]
    if not candidates:
        raise CheckSkipped(f"The simulator has no machine like {product}.")
    return f"{candidates[0]}:{len(gpus)}"


def _compare_with_simulator(
    machine: HardwareContext, trace_name: str, sim_arguments: list[str], gpu_index: str
) -> list[str]:
    trace = Trace(machine.temp_directory / f"simulated-{trace_name}.trace")
    variables = [f"{name}={value}" for name, value in trace.environment.items()]
    command = [sys.executable, "-P", "-m", "stoker_lab", "sim", *sim_arguments, "--", "env"]
    command += [*variables, *build_command("probe_child", gpu_index)]
    try:
        with start_child("the simulator", command, {}) as child:
            child.read_reply()
            child.process.wait()
    except LabError as error:
        raise CheckSkipped(f"The simulator does not run here. {error}") from error
    return list_differences(machine.get_trace(trace_name).read_calls(), trace.read_calls())
