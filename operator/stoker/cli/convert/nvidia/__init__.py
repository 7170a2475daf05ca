"""Conversion of NVIDIA's gpu-operator and device plugin configuration to a policy."""
