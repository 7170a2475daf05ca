"""The stoker command, also installed as kubectl-stoker."""
