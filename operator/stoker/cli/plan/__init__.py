"""stoker plan: a dry run of applying a policy."""
