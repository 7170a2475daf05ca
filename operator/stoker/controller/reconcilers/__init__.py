"""The controller's reconcilers, one for each kind of object or operation."""
