"""Clients for NVML, CUDA, procfs and sysfs. Driver libraries load only in worker processes."""
