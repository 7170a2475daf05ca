"""The driver component's I/O on the node."""
