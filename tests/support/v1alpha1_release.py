"""Earlier releases, by default the last one whose API was v1alpha1 alone."""

import subprocess

from tests.support.cluster import ROOT, make_policy

COMMIT = "c0c07f2402c5d64406c8a71a7c3336e492ced3f4"
V1_COMMIT = "b9f90a685bf4c66212b69e520bb7f5c308608330"
"""The first release with API v1: CRD revision 5, checkpoint format 2."""
# Their images had os.memfd_create, which the lab's interpreter is built without.
_MEMFD_CREATE = """
import ctypes, os
os.memfd_create = lambda name: ctypes.CDLL(None).memfd_create(name.encode(), 1)
"""

# It sets every field that v1 has moved.
SPEC = {
    "driver": {
        "imagePullSecrets": ["login"],
        "proxy": {"noProxy": "localhost"},
        "secretEnv": "tokens",
        "caConfigMap": "ca",
        "mirrorConfigMap": "mirror",
    },
    "health": {"reset": {"enabled": True, "maxNodes": 3}},
    "rollout": {"maxRuntimeRestarts": "20%", "maxUnavailable": 1},
    "monitoring": {"serviceMonitor": {"interval": "1m"}, "prometheusRule": {"enabled": False}},
    "pools": [{"name": "a", "nodeSelector": {"a": "b"}, "driver": {"secretEnv": "other"}}],
}
POLICY = make_policy(SPEC, version="v1alpha1")


def check_out_release(directory, commit=COMMIT):
    archive = ["git", "archive", commit, "operator/stoker", "deploy/helm", "crds"]
    files = subprocess.run(archive, cwd=ROOT, capture_output=True)
    assert files.returncode == 0, f"this needs a clone with its history: {files.stderr}"
    subprocess.run(["tar", "-x", "-C", directory], input=files.stdout, check=True)
    with (directory / "operator/stoker/__init__.py").open("a") as package:
        package.write(_MEMFD_CREATE)
    return directory


def assert_has_v1_settings(spec):
    """Assert that `spec` has the settings of SPEC at their v1 paths."""
    assert spec["driver"]["access"] == SPEC["driver"]
    assert spec["disruption"] == {"maxGPUResets": 3, "maxRuntimeRestarts": "20%"}
    assert spec["prometheus"]["serviceMonitor"]["interval"] == "1m"
    assert spec["prometheus"]["prometheusRule"]["enabled"] is False
    assert spec["pools"][0]["driver"] == {"access": {"secretEnv": "other"}}
