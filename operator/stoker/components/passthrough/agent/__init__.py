"""The passthrough component's I/O on the node."""
