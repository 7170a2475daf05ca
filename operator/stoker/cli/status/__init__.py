"""`stoker status`: a summary of the policy and the nodes."""
