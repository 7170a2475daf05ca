"""The lock that lets only one of a node's agent pods be active."""

import subprocess
import sys

from stoker.host.locks import TransferableLock

HOLDER = """
import sys
from stoker.host.locks import TransferableLock
lock = TransferableLock(sys.argv[1])
print(lock.try_acquire(), flush=True)
input()
print(lock.is_requested(), flush=True)
"""


def test_lock_goes_to_requester_when_holder_exits(tmp_path):
    successor, standby = TransferableLock(tmp_path), TransferableLock(tmp_path)
    command = [sys.executable, "-c", HOLDER, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert not standby.is_requested()

        successor.request()

        assert not successor.try_acquire()
        assert holder.communicate(b"\n")[0] == b"True\n"

    assert not standby.try_acquire()
    assert successor.try_acquire()
    assert not standby.is_requested()
    assert not standby.try_acquire()
    assert list(tmp_path.iterdir()) == []
