"""The health component's I/O on the node."""
