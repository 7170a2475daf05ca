"""The MPS component's I/O on the node."""
