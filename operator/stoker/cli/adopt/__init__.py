"""stoker adopt: migrate nodes from NVIDIA's GPU Operator to Stoker, or back."""
