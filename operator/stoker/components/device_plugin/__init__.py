"""The device plugin, which advertises extended resources."""
