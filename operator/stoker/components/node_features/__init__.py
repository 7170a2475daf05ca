"""Node labels that describe the GPUs."""
