"""`stoker doctor`: diagnosis of this host's GPU stack, without a cluster."""
