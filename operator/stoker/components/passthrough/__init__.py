"""VFIO passthrough to virtual machines."""
