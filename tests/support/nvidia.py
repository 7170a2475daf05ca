"""Factories for NVIDIA's configuration objects, and helpers that run `stoker convert`."""

import json

import yaml
from click.testing import CliRunner

from stoker.cli.main import main

CONFIG_LABEL = "nvidia.com/device-plugin.config"
INVALID_SAMPLE = "configmap-mps.yaml"


def _make_nvidia_object(kind, version, name, spec):
    head = {"apiVersion": f"nvidia.com/{version}", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def make_cluster_policy(name="theirs", **spec):
    return _make_nvidia_object("ClusterPolicy", "v1", name, spec)


def make_gpu_cluster(**spec):
    return _make_nvidia_object("GPUCluster", "v1alpha1", "theirs", spec)


def make_nvidia_driver(name, **spec):
    return _make_nvidia_object("NVIDIADriver", "v1alpha1", name, spec)


def make_config_map(name, files):
    data = {
        key: content if isinstance(content, str) else yaml.safe_dump(content)
        for key, content in files.items()
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def make_sharing_config(replicas, strategy="timeSlicing", **fields):
    resources = [{"name": "nvidia.com/gpu", "replicas": replicas}]
    return {"version": "v1", "sharing": {strategy: {"resources": resources, **fields}}}


def make_mig_entry(devices, instances):
    return {"devices": devices, "mig-enabled": bool(instances), "mig-devices": instances}


def make_mig_config(configs):
    return {"version": "v1", "mig-configs": configs}


def make_env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def dump_yaml(documents):
    return "---\n".join(
        document if isinstance(document, str) else yaml.safe_dump(document)
        for document in documents
    )


def run_stoker(*arguments, data=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=data, catch_exceptions=False)


class ConvertOutput:
    def __init__(self, *documents):
        result = run_stoker("convert", "-ojson", "-", data=dump_yaml(documents))
        assert (result.exit_code, result.stderr) == (0, "")
        self.report = json.loads(result.stdout)
        self.spec, self.notes = self.report["policy"]["spec"], " ".join(self.report["notes"])
        self.results = {
            field["field"]: f"{field['verdict']}: {field['detail']}"
            for field in self.report["fields"]
        }
        self.unsupported = {
            field
            for field, field_result in self.results.items()
            if field_result.startswith("Unsupported")
        }


# An installation that uses every kind of input.
FLEET = [
    make_cluster_policy(
        driver={"useNvidiaDriverCRD": True},
        mig={"strategy": "mixed"},
        migManager={"config": {"name": "cuts", "default": "all-disabled"}},
        devicePlugin={
            "config": {"name": "plugin", "default": "halves"},
            "env": make_env(DP_DISABLE_HEALTHCHECKS="109"),
        },
        dcgmExporter={
            "config": {"name": "counters"},
            "enablePodLabels": True,
            "podLabelAllowlistRegex": ["^app$"],
            "serviceMonitor": {
                "enabled": True,
                "additionalLabels": {"release": "y", "shard": "1e3"},
                "relabelings": [{"action": "Drop", "sourceLabels": ["pod"], "regex": "test-.*"}],
            },
        },
    ),
    make_nvidia_driver(
        "default", default=True, version="580.10", env=make_env(HTTPS_PROXY="http://proxy:3128")
    ),
    make_nvidia_driver(
        "volta",
        nodeSelector={"example.com/gpu": "v100"},
        version="570.20",
        kernelModuleType="proprietary",
        kernelModuleConfig={"name": "modules"},
        upgradePolicy={"maxParallelUpgrades": 0, "maxUnavailable": "50%"},
    ),
    make_config_map(
        "plugin",
        {
            "halves": make_sharing_config(2),
            "mps": make_sharing_config(4, "mps"),
            "whole": "version: v1",
        },
    ),
    make_config_map(
        "cuts", {"config.yaml": make_mig_config({"small": [make_mig_entry([0], {"1g.10gb": 7})]})}
    ),
    make_config_map("counters", {"dcgm-metrics.csv": "DCGM_FI_DEV_GPU_UTIL, gauge, Load\n"}),
    make_config_map("modules", {"nvidia.conf": "# No GSP.\nNVreg_EnableGpuFirmware=0\n"}),
]
