"""Kubernetes API access: a client for plain dicts, informers, server-side apply and work queues."""
