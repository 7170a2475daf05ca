"""Pure decisions for one node: its plan, readiness and status."""
