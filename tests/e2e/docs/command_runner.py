"""Runs the manual's commands, in a checkout whose sample pods use the lab's image."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from stoker_lab.programs import program
from tests.e2e.docs.pages import get_runnable_commands
from tests.support.cluster import ROOT
from tests.support.waiting import wait_until


class DocsCommandRunner:
    def __init__(self, directory, environment):
        self.directory, tools = directory / "checkout", directory / "bin"
        for tree in ("config", "crds", "deploy"):
            shutil.copytree(ROOT / tree, self.directory / tree)
        for sample in (self.directory / "config").glob("*.yaml"):
            text = re.sub(r"image: .*", "image: stoker.local/cuda-check", sample.read_text())
            sample.write_text(text)
        tools.mkdir()
        for name in ("kubectl", "helm"):
            (tools / name).symlink_to(program(name))
        (tools / "sudo").write_text('#!/bin/sh\nexec "$@"\n')
        (tools / "sudo").chmod(0o755)
        self.environment = dict(environment)
        self.environment["PATH"] = f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.placeholders = {}
        """The value of each placeholder."""

    def run_page(self, page, only="", fails=None):
        """Run each command of `page`, retrying until it succeeds, and return their output."""
        selected = [command for command in get_runnable_commands(page) if re.search(only, command)]
        assert selected
        return "".join(
            self.run_command(command, int(bool(fails and re.search(fails, command))))
            for command in selected
        )

    def run_command(self, command, status=0):
        for placeholder, value in self.placeholders.items():
            command = command.replace(placeholder, value)

        def try_command():
            result = subprocess.run(
                ["bash", "-o", "pipefail", "-c", command.replace(" --watch", "")],
                cwd=self.directory,
                env=self.environment,
                capture_output=True,
                text=True,
            )
            assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
            assert result.stdout or "kubectl logs" not in command  # Its pod has yet to start.
            return f"{result.stdout}{result.stderr}\n"

        return wait_until(try_command, interval=1)
