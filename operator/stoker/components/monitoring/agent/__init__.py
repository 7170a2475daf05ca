"""The monitoring component's I/O on the node."""
