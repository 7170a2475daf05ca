"""The device plugin component's I/O on the node."""
