"""Driver installation."""
