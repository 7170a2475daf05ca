"""The DRA component's I/O on the node."""
