"""Reconfiguration: changes to GPUs that need a drain."""
