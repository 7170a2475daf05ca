"""The controller in a large cluster."""
