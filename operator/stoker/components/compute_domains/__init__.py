"""ComputeDomains: multi-node NVLink through IMEX."""
