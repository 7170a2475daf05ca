"""DCGM-style metrics and the memory guard."""
