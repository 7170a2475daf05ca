"""The MIG component's I/O on the node."""
