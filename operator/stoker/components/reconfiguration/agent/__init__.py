"""The reconfiguration component's I/O on the node."""
