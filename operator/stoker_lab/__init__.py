"""A local Kubernetes cluster with simulated GPUs, for trying and testing Stoker."""
