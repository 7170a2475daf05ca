"""Driver rollout: which driver each node gets, and how a pool upgrades or rolls back."""
