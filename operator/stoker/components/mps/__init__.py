"""GPU sharing through MPS."""
