"""Runs kopf, which logs in and handles the events of ClusterPolicies and ComputeDomains."""
