"""The MPS pod. It runs the control daemons that the agent specifies, across agent restarts."""
