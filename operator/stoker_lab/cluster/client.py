"""Run kubectl and helm against one cluster, without using the user's home directory."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from stoker_lab.errors import LabError
from stoker_lab.programs import LAB_GO_ENVIRONMENT, program

Argument = str | Path


class Client:
    """An administrator's client for the cluster whose files are in `directory`."""

    def __init__(self, directory: Path, kubernetes: str) -> None:
        self.directory = directory
        self.kubernetes = kubernetes

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        """The requests of service accounts: one JSON audit event per line, at Metadata level."""
        return self.directory / "audit.log"

    @property
    def environment(self) -> dict[str, str]:
        """The caller's environment, with the variables that point Kubernetes clients at this
        cluster.
        """
        home = self.directory / "clients"
        # Variables such as HELM_KUBEAPISERVER would override the kubeconfig.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HELM_")}
        return {
            **LAB_GO_ENVIRONMENT,
            **inherited,
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(home / "kubectl"),
            "HELM_CACHE_HOME": str(home / "helm-cache"),
            "HELM_CONFIG_HOME": str(home / "helm-config"),
            "HELM_DATA_HOME": str(home / "helm-data"),
        }

    def command(self, name: str, *args: Argument) -> list[str]:
        """Return the command line of the lab's program `name`, at this cluster's version."""
        return [str(program(name, kubernetes=self.kubernetes)), *map(str, args)]

    @staticmethod
    def stoker_command(*args: Argument) -> list[str]:
        """Return the command line of the `stoker` that is installed with the lab, ignoring PATH."""
        return [sys.executable, "-P", "-m", "stoker.cli", *map(str, args)]

    def kubectl(
        self, *args: Argument, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return self._run_client("kubectl", args, input, check)

    def helm(
        self, *args: Argument, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return self._run_client("helm", args, input, check)

    def _run_client(
        self, name: str, args: Sequence[Argument], input: str | None, check: bool
    ) -> subprocess.CompletedProcess[str]:
        # With only $KUBECONFIG, they would try localhost:8080 once the file is deleted.
        command = self.command(name, f"--kubeconfig={self.kubeconfig}", *args)
        return run_command(command, self.environment, input=input, check=check)


def run_command(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    input: str | BinaryIO | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. With `check`, raise LabError if it fails."""
    result = subprocess.run(
        command,
        env=environment,
        input=input if isinstance(input, str) else None,
        stdin=None if isinstance(input, str) else input or subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if check and result.returncode != 0:
        command_line = shlex.join([Path(command[0]).name, *command[1:]])
        output = (result.stdout + result.stderr).strip()
        raise LabError(f"`{command_line}` exited with status {result.returncode}:\n{output}")
    return result
