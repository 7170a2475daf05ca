"""A node's `systemctl` and `systemd-run`. It runs as a script, with the standard library only."""

import json
import socket
import sys

SOCKET = "/run/stoker-lab-systemd.sock"

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(SOCKET)
        client.sendall(json.dumps(sys.argv[1:]).encode() + b"\n")
        status, output = json.load(client.makefile())
    (sys.stderr if status else sys.stdout).write(output)
    sys.exit(status)
