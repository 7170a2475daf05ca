"""stoker convert: upgrade Stoker manifests, and convert NVIDIA's configuration to a policy."""
