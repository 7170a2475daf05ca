"""Stoker runs a Kubernetes cluster's whole GPU stack from one ClusterPolicy."""

__version__ = "0.1.0"
