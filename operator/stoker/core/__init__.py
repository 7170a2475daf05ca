"""Pure types and rules that are stored, or that two components share."""
