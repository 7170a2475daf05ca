"""The worker that reads the driver's files in /proc, one for each request."""

import json
import sys
from pathlib import Path

from stoker.gpu.workers import protocol as protocol_worker

if __name__ == "__main__":
    reply = protocol_worker.create_responder()
    for line in sys.stdin:
        try:
            with Path(json.loads(line)).open(errors="replace") as stream:
                reply(stream.read(4096))
        except OSError:
            reply(None)
