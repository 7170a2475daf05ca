"""Read-only helpers that `explain` and `bundle` execute in an agent's container."""
