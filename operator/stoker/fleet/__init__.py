"""Pure decisions for the cluster: desired node state, rollouts, permits and policy status."""
