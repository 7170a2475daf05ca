"""Container toolkit: CDI specs and the container runtime's configuration."""
