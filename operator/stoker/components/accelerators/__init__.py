"""Accelerators of other vendors."""
