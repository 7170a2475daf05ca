"""MIG partitioning."""
