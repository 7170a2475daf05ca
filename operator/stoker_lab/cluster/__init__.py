"""Real Kubernetes on one Linux machine, without Docker."""

lazy from stoker_lab.cluster.control_plane import ControlPlane
lazy from stoker_lab.cluster.lab import Lab
lazy from stoker_lab.cluster.nodes import NodeSpec, Runtime
lazy from stoker_lab.cluster.prometheus import Prometheus, Sample

__all__ = ["ControlPlane", "Lab", "NodeSpec", "Prometheus", "Runtime", "Sample"]
