"""Adoption: detection of another GPU stack, and observe-only mode."""
