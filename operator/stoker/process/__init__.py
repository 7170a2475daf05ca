"""Process infrastructure: logging, signals, HTTP endpoints, timeouts and background workers."""
