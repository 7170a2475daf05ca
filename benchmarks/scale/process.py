"""The controller's process, as in its pod and under a memory cap, and what it has used."""

import os
import re
import shlex
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from stoker.kube.connection import SERVICE_ACCOUNT_DIRECTORY
from tests.support.controller import Controller

CAP_MIB = 256
_AUTHORITY = "credentials/ca.crt"


class CappedController(Controller):
    """With a kubeconfig it would import the official client, which is 40 MiB that no pod pays."""

    def get_command(self):
        account, (host, port) = (
            self.directory / "account",
            self.server.rpartition("/")[2].split(":"),
        )
        account.mkdir(exist_ok=True)
        (account / "token").write_text(self.token)
        (account / "ca.crt").write_bytes((self.directory.parent / _AUTHORITY).read_bytes())
        script = (
            f"mount -t tmpfs none /var/run/ && mkdir -p {SERVICE_ACCOUNT_DIRECTORY.parent} && "
            f"ln -s {shlex.quote(str(account))} {SERVICE_ACCOUNT_DIRECTORY} && unset KUBECONFIG && "
            f"export KUBERNETES_SERVICE_HOST={host} KUBERNETES_SERVICE_PORT={port} && "
            f'exec prlimit --data={CAP_MIB * 2**20} "$@"'
        )
        return [
            "/usr/bin/env",
            f"PATH={os.defpath}",
            "unshare",
            "-m",
            "sh",
            "-c",
            script,
            "-",
            *super().get_command(),
        ]

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    @property
    def is_idle(self):
        """Whether it is the leader, has synced its caches, and has empty queues."""
        families = text_string_to_metric_families(self.fetch("/metrics"))
        samples = [sample for family in families for sample in family.samples]
        depths = [sample.value for sample in samples if sample.name == "stoker_queue_depth"]
        done = (
            sample for sample in samples if sample.name == "stoker_reconcile_duration_seconds_count"
        )
        return not any(depths) and any(
            sample.value for sample in done if sample.labels["queue"] == "policies"
        )
