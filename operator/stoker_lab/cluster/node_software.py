"""The programs and configuration of a node: containerd, the kubelet and CNI, at standard paths."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from stoker_lab.cluster.addresses import CLUSTER_DNS, GATEWAY, REGISTRY_PORT, NodeAddresses
from stoker_lab.cluster.control_plane_commands import get_alpha_dra_gates
from stoker_lab.cluster.nodes import Runtime
from stoker_lab.cluster.registry import PAUSE_IMAGE, REGISTRY
from stoker_lab.kubernetes_releases import get_minor
from stoker_lab.programs import get_cni_directory, program

BIN = Path("/usr/local/bin")
# The RPATH of the cluster archive's runc. It runs a copy of itself, for which $ORIGIN is wrong.
RUNC_LIBRARY_DIRECTORY = Path("/opt/runc/lib")
KUBECONFIG = Path("/etc/kubernetes/kubelet.conf")
CA_CERTIFICATE = Path("/etc/kubernetes/pki/ca.crt")
_KUBELET_CONFIG = Path("/var/lib/kubelet/config.yaml")
_K3S = Path("/var/lib/rancher/k3s/agent")
_K3S_BASE = _K3S.with_name("data") / "containerd-base.toml"
# K3s extracts its binaries to DATA/data/SHA256/bin (cmd/k3s/main.go).
_K3S_BIN = _K3S.with_name("data") / ("0" * 64) / "bin"
# Renders the config template, as K3s does at each start. Only the base include is supported. K3s's
# containerd is a link to the k3s binary (cmd/server/main.go), whose gspt library erases the flags
# from the process title. Bind mounts give the real containerd that `exe` and `cmdline`.
_K3S_START_SCRIPT = f"""\
config={_K3S}/etc/containerd/config.toml
if [ -e $config.tmpl ]; then
    sed -e '/^{{{{ template "base" . }}}}$/{{r {_K3S_BASE}' -e 'd}}' $config.tmpl
else
    cat {_K3S_BASE}
fi >$config
mkdir -p {_K3S_BIN}
ln -sf k3s {_K3S_BIN}/containerd
if ! mountpoint -q {_K3S_BIN}/k3s; then
    touch {_K3S_BIN}/k3s
    mount --bind {BIN}/containerd {_K3S_BIN}/k3s
fi
printf 'containerd \\0' >/run/k3s-process-title
mount --bind /run/k3s-process-title /proc/$$/cmdline
exec {_K3S_BIN}/containerd -c $config
"""


@dataclass(frozen=True)
class ContainerdPaths:
    config: Path
    root: Path
    state: Path

    @property
    def socket(self) -> Path:
        return self.state / "containerd.sock"

    @property
    def registries(self) -> Path:
        return self.config.with_name("certs.d")


def get_containerd_paths(runtime: Runtime | str) -> ContainerdPaths:
    if runtime == Runtime.K3S:
        return ContainerdPaths(
            _K3S / "etc/containerd/config.toml", _K3S / "containerd", Path("/run/k3s/containerd")
        )
    return ContainerdPaths(
        Path("/etc/containerd/config.toml"), Path("/var/lib/containerd"), Path("/run/containerd")
    )


def get_program_links(runtime: Runtime | str, kubernetes: str) -> dict[Path, Path]:
    """Return the node's symlinks and their targets, downloading the programs if necessary."""
    containerd = program("containerd2" if runtime == Runtime.CONTAINERD2 else "containerd")
    return {
        BIN / "containerd": containerd,
        BIN / "containerd-shim-runc-v2": containerd.with_name("containerd-shim-runc-v2"),
        BIN / "ctr": containerd.with_name("ctr"),
        BIN / "runc": program("runc"),
        RUNC_LIBRARY_DIRECTORY: program("runc").parent.parent / "lib",
        BIN / "kubelet": program("kubelet", kubernetes=kubernetes),
        Path("/opt/cni/bin"): get_cni_directory(),
    }


def build_service_commands(
    name: str, runtime: Runtime | str, node: NodeAddresses, kubelet_root: str | None = None
) -> dict[str, list[str]]:
    containerd = [str(BIN / "containerd"), "--config", str(get_containerd_paths(runtime).config)]
    k3s = ["/bin/sh", "-ec", _K3S_START_SCRIPT]
    return {
        "containerd": k3s if runtime == Runtime.K3S else containerd,
        "kubelet": [
            str(BIN / "kubelet"),
            f"--config={_KUBELET_CONFIG}",
            f"--kubeconfig={KUBECONFIG}",
            f"--hostname-override={name}",
            f"--node-ip={node.address}",
            *([f"--root-dir={kubelet_root}"] if kubelet_root else []),
        ],
    }


def get_systemd_units(runtime: Runtime | str) -> dict[str, str]:
    """Return the supervisor's service name for each systemd unit."""
    unit = "k3s.service" if runtime == Runtime.K3S else "containerd.service"
    return {unit: "containerd", "kubelet.service": "kubelet"}


def render_config_files(
    runtime: Runtime | str,
    node: NodeAddresses,
    kubernetes: str,
    status_seconds: int,
    restart_seconds: int | None,
    cdi_directories: Sequence[str] = (),
) -> dict[Path, str]:
    paths = get_containerd_paths(runtime)
    url = f"http://{GATEWAY}:{REGISTRY_PORT}"
    mirror = f'server = "{url}"\n\n[host."{url}"]\n'
    containerd = _render_containerd_config(runtime, paths, cdi_directories)
    return {
        _K3S_BASE if runtime == Runtime.K3S else paths.config: containerd,
        paths.registries / REGISTRY / "hosts.toml": mirror,
        Path("/etc/cni/net.d/10-lab.conflist"): json.dumps(_build_cni_config(node), indent=2),
        _KUBELET_CONFIG: yaml.safe_dump(
            _build_kubelet_config(paths, status_seconds)
            | _allow_cgroup_v1(kubernetes)
            | _get_restart_backoff(restart_seconds)
            | _get_feature_gates(kubernetes, restart_seconds)
        ),
    }


def _render_containerd_config(
    runtime: Runtime | str, paths: ContainerdPaths, cdi_directories: Sequence[str]
) -> str:
    common = f"""\
root = "{paths.root}"
state = "{paths.state}"

[grpc]
  address = "{paths.socket}"
"""
    # The host may lack cgroup controllers, or the permission to lower OOM scores.
    restrictions = """\
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  disable_apparmor = true
"""
    cdi_spec_dirs = f"  cdi_spec_dirs = {json.dumps(cdi_directories)}\n" if cdi_directories else ""
    if runtime == Runtime.CONTAINERD2:
        return f"""\
version = 3
{common}
[plugins."io.containerd.cri.v1.runtime"]
{restrictions}{cdi_spec_dirs}
[plugins."io.containerd.cri.v1.images".pinned_images]
  sandbox = "{PAUSE_IMAGE}"

[plugins."io.containerd.cri.v1.images".registry]
  config_path = "{paths.registries}"
"""
    cdi = "  enable_cdi = true\n" if runtime == Runtime.CONTAINERD else ""
    return f"""\
version = 2
{common}
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE_IMAGE}"
{restrictions}{cdi}{cdi_spec_dirs}
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/opt/cni/bin"

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = "{paths.registries}"
"""


def _build_cni_config(node: NodeAddresses) -> dict[str, object]:
    addresses = {
        "type": "host-local",
        "dataDir": "/run/cni/networks",
        "ranges": [[{"subnet": node.pod_network}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    return {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _build_kubelet_config(paths: ContainerdPaths, status_seconds: int) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{paths.socket}",
        "authentication": {"x509": {"clientCAFile": str(CA_CERTIFICATE)}},
        "authorization": {"mode": "AlwaysAllow"},  # Only the API server has a certificate.
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "clusterDNS": [CLUSTER_DNS],  # No DNS server runs. This avoids a warning on every pod.
        "resolvConf": "",
        "nodeStatusUpdateFrequency": f"{status_seconds}s",
        "nodeStatusReportFrequency": "5m",  # The default only while the update frequency is unset.
        "serializeImagePulls": False,
        "registryPullQPS": 0,
        # The disk and the memory are the host's, so their usage must not evict pods.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
    }


def _allow_cgroup_v1(kubernetes: str) -> dict[str, object]:
    """Nodes have the host's cgroup version, and from 1.35 the kubelet rejects v1 by default."""
    return {"failCgroupV1": False} if get_minor(kubernetes) >= 35 else {}


def _get_restart_backoff(seconds: int | None) -> dict[str, object]:
    if seconds is None:
        return {}
    return {"crashLoopBackOff": {"maxContainerRestartPeriod": f"{seconds}s"}}


def _get_feature_gates(kubernetes: str, restart_seconds: int | None) -> dict[str, object]:
    gates = get_alpha_dra_gates(kubernetes)
    if restart_seconds is not None:
        gates.append("KubeletCrashLoopBackOffMax")
    return {"featureGates": dict.fromkeys(gates, True)}
