"""The node's side: one process that wires hardware, host and kubelet together."""
