"""Simulated Intel devices: GPUs, Gaudi accelerators and QuickAssist."""
