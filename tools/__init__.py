"""Generators for the files that are derived from the source."""
