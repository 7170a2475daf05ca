"""Simulated GPUs: NVIDIA's libraries, programs and kernel interfaces. Their callers are real."""

lazy from stoker_lab.sim.build import cuda_check_program
lazy from stoker_lab.sim.catalog import load_machine
lazy from stoker_lab.sim.host import SimulatedHost
lazy from stoker_lab.sim.machine import Gpu, Machine
lazy from stoker_lab.sim.sandbox import run_on

__all__ = ["Gpu", "Machine", "SimulatedHost", "cuda_check_program", "load_machine", "run_on"]
