"""Migration of nodes from another GPU stack to Stoker, and its rollback."""
