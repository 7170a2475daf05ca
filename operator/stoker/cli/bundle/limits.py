"""Size limits that keep a bundle small enough to attach to an issue, for any cluster."""

MAX_NODES = 20
MAX_PODS = 100
MAX_OBJECTS = 1000
"""For each kind, in addition to the objects of the selected nodes."""
MAX_LOG_LINES = 20_000
MAX_LOG_BYTES = 2 * 2**20
MAX_FILE_BYTES = 32 * 2**20
MAX_TOTAL_BYTES = 256 * 2**20


def truncate_log(log: bytes) -> bytes:
    """Return the last complete lines of `log` that fit in MAX_LOG_BYTES.

    A partial line could contain a secret without the key that redaction matches.
    """
    if len(log) <= MAX_LOG_BYTES:
        return log
    return log[-MAX_LOG_BYTES - 1 :].partition(b"\n")[2]
