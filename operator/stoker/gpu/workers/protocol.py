"""The worker's side of the protocol: one JSON value per line. Keep the imports cheap."""

import json
import os
import sys
from collections.abc import Callable

JOURNAL_FD_VARIABLE = "STOKER_JOURNAL"
"""The environment variable with the descriptor to which each result of a batch is written."""


def create_responder() -> Callable[[object], None]:
    """Return a function that writes a response to the original stdout.

    Descriptor 1 is redirected to stderr, so that a library's output cannot corrupt a response.
    """
    stream = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return lambda response: print(json.dumps(response), file=stream)


def serve_batches(handle_request: Callable[..., object]) -> None:
    respond, journal = create_responder(), int(os.environ[JOURNAL_FD_VARIABLE])
    for line in sys.stdin:
        for request in json.loads(line):
            os.write(journal, json.dumps(handle_request(*request)).encode() + b"\n")
        respond(None)
