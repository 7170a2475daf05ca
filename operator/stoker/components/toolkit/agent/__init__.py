"""The toolkit component's I/O on the node."""
