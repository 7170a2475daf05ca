"""Command lines for the control plane's programs."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from stoker_lab.cluster.addresses import SERVICE_NETWORK
from stoker_lab.cluster.credentials import Credentials
from stoker_lab.kubernetes_releases import get_minor
from stoker_lab.programs import program

# Only service accounts are recorded, so the log shows what the operator did and nothing else.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


@dataclass(frozen=True)
class ControlPlaneCommands:
    """The commands of a control plane that keeps its files in `directory`."""

    directory: Path
    kubernetes: str

    @property
    def credentials(self) -> Credentials:
        return Credentials(self.directory / "credentials")

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    @property
    def _audit_policy(self) -> Path:
        return self.directory / "audit-policy.yaml"

    def write_files(self, *addresses: str) -> None:
        """Write the files that an API server reached at `addresses` reads."""
        self.credentials.create(addresses)
        self._audit_policy.write_text(yaml.safe_dump(AUDIT_POLICY))
        self.audit_log.touch(mode=0o600)

    def build_etcd_command(self, port: int, peer_port: int) -> list[str]:
        client_url, peer_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{peer_port}"
        return self._build_command(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--heartbeat-interval=20",
            "--election-timeout=100",  # A single member still waits for an election.
            "--unsafe-no-fsync",
            "--log-level=warn",
        )

    def build_api_server_command(self, *options: str, etcd_port: int) -> list[str]:
        credentials = self.credentials
        return self._build_command(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{etcd_port}",
            f"--tls-cert-file={credentials.certificate}",
            f"--tls-private-key-file={credentials.key}",
            f"--kubelet-client-certificate={credentials.certificate}",
            f"--kubelet-client-key={credentials.key}",
            f"--token-auth-file={credentials.tokens}",
            f"--service-account-key-file={credentials.signing_key}",
            f"--service-account-signing-key-file={credentials.signing_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-cluster-ip-range={SERVICE_NETWORK}",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # As in OpenShift.
            "--kubelet-preferred-address-types=InternalIP",
            "--enable-aggregator-routing",
            f"--audit-policy-file={self._audit_policy}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=4096",  # Rotation would lose events that a test is counting.
            *options,
        )

    def build_controller_manager_command(self, kubeconfig: Path) -> list[str]:
        return self._build_command(
            "kube-controller-manager",
            *_build_client_options(kubeconfig),
            f"--root-ca-file={self.credentials.ca_certificate}",
            f"--service-account-private-key-file={self.credentials.signing_key}",
            # It creates this directory, by default under the host's /usr.
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            "--node-monitor-period=1s",
            *self.dra_gates,
        )

    def build_scheduler_command(self, kubeconfig: Path, *options: str) -> list[str]:
        return self._build_command("kube-scheduler", *_build_client_options(kubeconfig), *options)

    @property
    def dra_gates(self) -> list[str]:
        """The option that turns on DRA's feature gates, in the releases that have them off."""
        gates = ",".join(f"{name}=true" for name in get_alpha_dra_gates(self.kubernetes))
        return [f"--feature-gates={gates}"] if gates else []

    def _build_command(self, name: str, *options: str) -> list[str]:
        return [str(program(name, kubernetes=self.kubernetes)), *options]


def get_alpha_dra_gates(kubernetes: str) -> list[str]:
    """Return the DRA feature gates that Stoker uses and that are off by default in `kubernetes`."""
    gates = [
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "ResourceHealthStatus",
    ]
    return gates if get_minor(kubernetes) in (34, 35) else []


def _build_client_options(kubeconfig: Path) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        "--leader-elect=false",
        "--secure-port=0",
    ]
