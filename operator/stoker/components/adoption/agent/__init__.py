"""The adoption component's I/O on the node."""
