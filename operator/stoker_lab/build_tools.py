"""Runs the external programs that building an image or an archive needs."""

import subprocess
from pathlib import Path

from stoker_lab.errors import LabError


def run_tool(*command: str | Path) -> str:
    """Return the standard output of `command`, or raise LabError if it fails."""
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise LabError(
            f"this build needs {command[0]}, which cannot be run: {error.strerror}."
        ) from error
    if result.returncode:
        output = (result.stdout + result.stderr).strip()
        raise LabError(f"{command[0]} exited with status {result.returncode}:\n{output}")
    return result.stdout


def strip_symbols(*binaries: Path) -> None:
    """Remove the symbol tables and debug sections of `binaries`, in place."""
    run_tool("strip", "--strip-unneeded", *binaries)


def write_script(path: Path, body: str) -> None:
    """Write a shell script whose `body` may use $directory, the real directory of `path`."""
    header = '#!/bin/sh\ndirectory=$(command -p readlink -f -- "$0")\ndirectory=${directory%/*}\n'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{header}{body}\n")
    path.chmod(0o755)
