"""Measurements. Each prints a table, and exits 1 if a stated limit is exceeded."""
