"""The accelerators component's I/O on the node."""
