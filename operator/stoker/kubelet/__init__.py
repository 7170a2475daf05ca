"""Clients and servers for the kubelet's gRPC APIs and the container runtime's CRI."""
