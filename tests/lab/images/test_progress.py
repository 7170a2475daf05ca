import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from stoker_lab.progress import report_step


def test_non_terminal_gets_plain_lines(capsys):
    with pytest.raises(KeyError), report_step("Starting [etcd]"):
        raise KeyError
    assert capsys.readouterr() == ("", "Starting [etcd] ...\nStarting [etcd]: failed\n")


def test_concurrent_steps_share_terminal():
    script = """
import threading
from stoker_lab.progress import report_step
together = threading.Barrier(3)
def work(title):
    with report_step(title) as report:
        report("[/half]")
        together.wait()
for title in ("[bold]one", "two", "three"):
    threading.Thread(target=work, args=(title,)).start()
"""
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stderr=terminal, env={"TERM": "xterm"}):
        os.close(terminal)
        output = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
            while chunk := file.read(4096):
                output += chunk
    text = output.decode()
    assert "Traceback" not in text
    assert text.count("✓") == 3
    assert "[bold]one" in text
    hide_cursor, show_cursor = "\x1b[?25l", "\x1b[?25h"
    assert text.rindex(show_cursor) > text.rindex(hide_cursor)
