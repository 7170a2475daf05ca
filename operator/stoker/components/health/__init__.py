"""GPU discovery, validation, health checks and resets."""
