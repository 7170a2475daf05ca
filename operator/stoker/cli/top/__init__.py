"""stoker top: GPUs and their pods, from the agents' metrics."""
