"""Cluster access, input loading and formatting that the commands share."""
