"""Runs on a node: sends the gRPC calls on standard input, and prints latencies and responses.

It implements a minimal HTTP/2 client. The kubelet does not use Python's gRPC client, whose threads
and time would count as the agent's.
"""

import json
import socket
import sys
import time

DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def encode_frame(kind: int, flags: int, stream: int, body: bytes = b"") -> bytes:
    return len(body).to_bytes(3) + bytes((kind, flags)) + stream.to_bytes(4) + body


def encode_headers(method: str) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    return b"".join(
        b"\0%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
        for name, value in fields.items()
    )


class Channel:
    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(path)
        self._incoming = self._socket.makefile("rb")
        self._stream = -1
        window = encode_frame(WINDOW_UPDATE, 0, 0, (2**30).to_bytes(4))
        self._socket.sendall(_PREFACE + encode_frame(SETTINGS, 0, 0) + window)

    def call(self, method: str, request: bytes) -> bytes:
        """Return the response message, or exit if the call fails."""
        self._stream += 2
        self._socket.sendall(
            encode_frame(HEADERS, END_HEADERS, self._stream, encode_headers(method))
            + encode_frame(DATA, END_STREAM, self._stream, len(request).to_bytes(5) + request)
        )
        response = body = b""
        while head := self._incoming.read(9):
            kind, flags, body = head[3], head[4], self._incoming.read(int.from_bytes(head[:3]))
            if kind in (SETTINGS, PING) and not flags & ACK:
                self._socket.sendall(encode_frame(kind, ACK, 0, body if kind == PING else b""))
            elif kind == DATA:
                response += body
            elif kind == HEADERS and flags & END_STREAM:
                break
        if not response:
            sys.exit(f"{method} failed: {body!r}")
        return response[5:]


if __name__ == "__main__":
    channel, results = Channel(sys.argv[1]), []
    for method, request in json.load(sys.stdin):
        time.sleep(0.002)  # This lets the calls overlap with the agent's other work.
        started = time.perf_counter()
        response = channel.call(method, bytes.fromhex(request))
        results.append(((time.perf_counter() - started) * 1000, response.hex()))
    print(json.dumps(results))
