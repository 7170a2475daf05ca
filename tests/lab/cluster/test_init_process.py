import signal
import subprocess
import sys

from stoker_lab.cluster import init_process

LOCK_SCRIPT = (
    "import fcntl, sys; lock = open(sys.argv[1], 'w'); fcntl.lockf(lock, fcntl.LOCK_EX)\n"
    "print(flush=True); input()"
)


def start_lock_owner(lock):
    process = subprocess.Popen(
        [sys.executable, "-c", LOCK_SCRIPT, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def test_only_lock_owner_is_killed_regardless_of_file_contents(tmp_path):
    lock = tmp_path / "lock"
    with start_lock_owner(lock) as owner, start_lock_owner(tmp_path / "other") as other:
        lock.write_text(str(other.pid))
        assert init_process.get_lock_owner(lock) == owner.pid
        with init_process.kill_lock_owner(lock):
            pass
        assert owner.poll() == -signal.SIGKILL

        assert init_process.get_lock_owner(lock) is None
        with init_process.kill_lock_owner(lock):
            pass
        other.communicate(b"\n")
        assert other.returncode == 0
