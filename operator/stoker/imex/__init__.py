"""The IMEX pod. It runs the daemon that the agent specifies, across agent restarts."""
