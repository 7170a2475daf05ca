"""`stoker-lab test-hardware`: checks Stoker against this machine's GPUs, changing no setting."""
