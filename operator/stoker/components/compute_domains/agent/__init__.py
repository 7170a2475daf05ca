"""The compute domains component's I/O on the node."""
