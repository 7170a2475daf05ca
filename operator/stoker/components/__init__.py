"""One package for each feature that a node runs. I/O is in each package's `agent`."""
