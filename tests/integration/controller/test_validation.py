"""The API server and `stoker validate` accept and reject the same policies."""

import json

import pytest

from stoker.api.policy import ClusterPolicySpec
from stoker.cli.validate import validate_file
from tests.support.cluster import ROOT, make_policy

NIGHT = {"start": "22:00", "end": "02:00"}
POOL = {"name": "old", "nodeSelector": {"gpu": "m4000"}}
MPS = {"strategy": "MPS"}
LAYOUT = {"name": "mine", "gpus": [{"indexes": [0], "instances": {"1g.10gb+me": 1}}, {}]}


def build_service_monitor_spec(**settings):
    return {"prometheus": {"serviceMonitor": settings}}


def build_alert_spec(**settings):
    return {"prometheus": {"prometheusRule": settings}}


def build_access_spec(**settings):
    return {"driver": {"access": settings}}


def build_mig_spec(*gpus, name="mine"):
    return {"mig": {"layouts": [{"name": name, "gpus": list(gpus)}]}}


def build_selector(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


INVALID = [
    ({"driver": {"version": "latest"}}, "spec.driver.version"),
    ({"driver": {"version": "580.95.05\n"}}, "spec.driver.version"),
    ({"driver": {"version": "v580"}}, "spec.driver.version"),
    ({"driver": {"version": 580.1}}, "spec.driver.version"),
    ({"driver": {"version": 580}}, "spec.driver.version"),
    ({"driver": {"verison": "580"}}, "spec.driver.verison"),
    ({"driver": {"enabled": "true"}}, "spec.driver.enabled"),
    ({"driver": {"searchPaths": ["lib"]}}, "spec.driver.searchPaths[0]"),
    ({"driver": {"searchPaths": ["/a\0b"]}}, "spec.driver.searchPaths[0]"),
    ({"driver": {"searchPaths": ["/"] * 17}}, "spec.driver.searchPaths"),
    ({"driver": "580"}, "spec.driver"),
    ({"device_plugin": {}}, "spec.device_plugin"),
    ({"sharing": {"replicas": 0}}, "spec.sharing.replicas"),
    ({"sharing": {"replicas": 257}}, "spec.sharing.replicas"),
    ({"sharing": {"indexes": ["0"]}}, "spec.sharing.indexes[0]"),
    ({"pools": [POOL | {"sharing": {"uuids": ["0"]}}]}, "spec.pools[0].sharing.uuids[0]"),
    ({"sharing": {"strategy": "mps"}}, "spec.sharing.strategy"),
    ({"sharing": {"strategy": "MPS", "replicas": 49}}, "sharing.replicas"),
    ({"sharing": {"mps": {"threadPercent": 0}}}, "spec.sharing.mps.threadPercent"),
    ({"sharing": {"mps": {"memoryMiB": "1Gi"}}}, "spec.sharing.mps.memoryMiB"),
    ({"sharing": {"replicas": 49}, "pools": [POOL | {"sharing": MPS}]}, "sharing.replicas"),
    ({"sharing": MPS, "pools": [POOL | {"sharing": {"replicas": 49}}]}, "sharing.replicas"),
    ({"dra": {"dynamicMig": True}}, "spec.dra.dynamicMig"),
    ({"dra": {"enabled": "true"}}, "spec.dra.enabled"),
    ({"mig": {"strategy": "Mixed"}}, "spec.mig.strategy"),
    ({"mig": {"layout": "all-1g.5gb+me"}}, "spec.mig.layout"),
    ({"mig": {"layout": "all-balanced", "strategy": "none"}}, "spec.mig"),
    (
        {"mig": {"strategy": "none"}, "pools": [POOL | {"mig": {"layout": "all-enabled"}}]},
        "mig.layout",
    ),
    ({"mig": {"layout": "mien", "layouts": [LAYOUT]}}, "mig.layout"),
    ({"mig": {"layout": "all-1g"}}, "mig.layout"),
    ({"pools": [POOL | {"mig": {"layout": "mine"}}]}, "mig.layout"),
    (
        {
            "mig": {"layout": "mine", "layouts": [LAYOUT]},
            "pools": [POOL | {"mig": {"layouts": []}}],
        },
        "mig.layout",
    ),
    ({"mig": {"layouts": [LAYOUT, LAYOUT]}}, "spec.mig.layouts"),
    (build_mig_spec(), "spec.mig.layouts[0].gpus"),
    (build_mig_spec({}, name="all-mine"), "spec.mig.layouts[0].name"),
    (build_mig_spec({"indexes": [-1]}), "spec.mig.layouts[0].gpus[0].indexes[0]"),
    (build_mig_spec({}, {"instances": {"1g": 1}}), "spec.mig.layouts[0].gpus[1].instances"),
    (
        {"pools": [POOL | build_mig_spec({"instances": {"1g.5gb": 0}})]},
        "spec.pools[0].mig.layouts[0].gpus[0].instances",
    ),
    ({"fallback": {"mode": "allow"}}, "spec.fallback.mode"),
    ({"fallback": {"mode": "Refuse"}, "devicePlugin": {"enabled": False}}, "fallback.mode"),
    ({"nodeFeatures": {"discovery": "nfd"}}, "spec.nodeFeatures.discovery"),
    ({"nodeSelector": {"a b": "c"}}, "spec.nodeSelector"),
    ({"nodeSelector": {"a/b/c": "d"}}, "spec.nodeSelector"),
    ({"nodeSelector": {"pool": "a b"}}, "spec.nodeSelector"),
    ({"nodeSelector": {"pool": "x" * 64}}, "spec.nodeSelector"),
    ({"nodeSelector": {"gpu": True}}, "spec.nodeSelector"),
    ({"nodeSelector": {f"k{n}": "v" for n in range(17)}}, "spec.nodeSelector"),
    ({"rollout": {"maxUnavailable": 0}}, "spec.rollout.maxUnavailable"),
    ({"rollout": {"maxUnavailable": "0%"}}, "spec.rollout.maxUnavailable"),
    ({"rollout": {"maxUnavailable": "101%"}}, "spec.rollout.maxUnavailable"),
    ({"rollout": {"maxUnavailable": "3"}}, "spec.rollout.maxUnavailable"),
    ({"rollout": {"maxUnavailable": True}}, "spec.rollout.maxUnavailable"),
    ({"rollout": {"maxUnavailable": 2**31}}, "spec.rollout.maxUnavailable"),
    ({"health": {"xids": {"ignore": [79], "withdraw": [13, 79]}}}, "spec.health.xids"),
    ({"health": {"xids": {"ignore": ["79"]}}}, "spec.health.xids.ignore[0]"),
    ({"health": {"xids": {"withdraw": [0]}}}, "spec.health.xids.withdraw[0]"),
    ({"health": {"ecc": "withdraw"}}, "spec.health.ecc"),
    ({"health": {"quietSeconds": 9}}, "spec.health.quietSeconds"),
    ({"health": {"checkIntervalSeconds": 4}}, "spec.health.checkIntervalSeconds"),
    ({"disruption": {"maxGPUResets": 0}}, "spec.disruption.maxGPUResets"),
    ({"health": {"reset": {"maxNodes": 2}}}, "spec.health.reset.maxNodes"),
    ({"startupTaint": {"key": "not a key"}}, "spec.startupTaint.key"),
    ({"startupTaint": {"key": "stoker.dev/degraded"}}, "spec.startupTaint.key"),
    ({"startupTaint": {"key": "node.kubernetes.io/not-ready"}}, "spec.startupTaint.key"),
    ({"driver": {"repository": "nvcr.io/nvidia/driver:580"}}, "spec.driver.repository"),
    ({"driver": {"repository": "nvcr.io/nvidia", "image": "driver"}}, "spec.driver.image"),
    ({"driver": {"image": "mine:{verison}"}}, "spec.driver.image"),
    ({"driver": {"moduleParameters": {"nvidia": ["a=1 b=2"]}}}, "moduleParameters.nvidia[0]"),
    (build_access_spec(proxy={"httpProxy": "http://me:secret@proxy"}), "secretEnv"),
    ({"driver": {"env": {"KERNEL_MODULE_TYPE": "open"}}}, "spec.driver.env"),
    ({"driver": {"env": {"https_proxy": "x"}}}, "spec.driver.env"),
    (build_access_spec(imagePullSecrets=[{"name": "a"}]), "spec.driver.access.imagePullSecrets[0]"),
    ({"rollout": {"windows": [{"start": 1320, "end": "02:00"}]}}, "spec.rollout.windows[0].start"),
    ({"rollout": {"windows": [{"start": "22:00"}]}}, "spec.rollout.windows[0].end"),
    ({"rollout": {"windows": [NIGHT | {"timeZone": "Europe/Berlni"}]}}, "windows[0].timeZone"),
    ({"rollout": {"windows": [NIGHT | {"days": ["Saturday"]}]}}, "windows[0].days[0]"),
    ({"pools": [POOL, POOL]}, "spec.pools"),
    ({"pools": [POOL | {"name": "default"}]}, "spec.pools[0].name"),
    ({"pools": [{"name": "a"}]}, "needs nodeSelector or matchExpressions"),
    ({"pools": [{"name": "a", "matchExpressions": []}]}, "needs nodeSelector or matchExpressions"),
    (build_selector("a", "In"), "spec.matchExpressions[0]"),
    (build_selector("a", "Exists", "b"), "spec.matchExpressions[0]"),
    (build_selector("a", "Gt", "1.5"), "one integer"),
    (build_selector("a", "Equals", "b"), "spec.matchExpressions[0].operator"),
    (build_selector("stoker.dev/gpu.model", "NotIn", "Tesla-T4"), "a label that Stoker sets"),
    ({"nodeSelector": {"stoker.dev/gpu.model": "Tesla-T4"}}, "a label that Stoker sets"),
    ({"pools": [POOL | build_selector("nvidia.com/mig-1g.5gb.count", "Exists")]}, "hardware label"),
    ({"pools": [POOL | {"driver": {"verison": "580"}}]}, "spec.pools[0].driver.verison"),
    ({"pools": [POOL | {"disruption": {"maxRuntimeRestarts": 2}}]}, "spec.pools[0].disruption"),
    (build_service_monitor_spec(interval="5m"), "serviceMonitor.interval"),
    (
        build_service_monitor_spec(relabelings=[{"replacement": "a"}]),
        "serviceMonitor.relabelings[0]",
    ),
    (
        build_service_monitor_spec(relabelings=[{"action": "hashmod", "targetLabel": "a"}]),
        "needs a modulus",
    ),
    (
        build_service_monitor_spec(
            metricRelabelings=[{"action": "labeldrop", "sourceLabels": ["a"]}]
        ),
        "only a regex",
    ),
    (build_alert_spec(disabledAlerts=["StokerGpuIdle"]), "prometheusRule.disabledAlerts[0]"),
    (build_alert_spec(alertLabels={"severity": "page"}), "prometheusRule.alertLabels"),
    (build_alert_spec(runbookUrl="https://example.com/{{"), "prometheusRule.runbookUrl"),
    ({"pools": [POOL | build_service_monitor_spec(enabled=False)]}, "spec.pools[0].prometheus"),
    ({"toolkit": {"image": "no such image"}}, "spec.toolkit.image"),
    (
        {"fallback": {"mode": "Refuse"}, "pools": [POOL | {"devicePlugin": {"enabled": False}}]},
        "fallback.mode",
    ),
]
VALID = [
    {},
    build_selector("nvidia.com/gpu.workload.config", "NotIn", "vm-vgpu"),
    {"pools": [{"name": "a"} | build_selector("stoker.dev/gpu.memory", "Gt", "40000")]},
    {"pools": [{"name": "a", "nodeSelector": {}}]},
    {"driver": None, "toolkit": {"enabled": None}},
    {"driver": {"version": "580", "searchPaths": ["/opt/my driver"]}},
    {"driver": {"version": "580.95.05", "enabled": False}},
    {"nodeSelector": {"node-role.kubernetes.io/gpu": "", "pool": "a_b.c-d"}},
    {"rollout": {"maxUnavailable": 3}, "fallback": {"mode": "Refuse"}},
    {"rollout": {"maxUnavailable": "100%"}, "monitoring": {"enabled": True}},
    build_service_monitor_spec(
        interval="2m", relabelings=[{"targetLabel": "a", "replacement": ""}]
    ),
    build_service_monitor_spec(
        metricRelabelings=[{"action": "labeldrop", "regex": "a"}], exportedLabels=True
    ),
    {"health": {"xids": {"ignore": [109]}, "checkIntervalSeconds": 0, "taintOnGPULoss": True}},
    {"health": {"xids": {"ignore": [1], "withdraw": [2]}}, "disruption": {"maxGPUResets": "5%"}},
    {"startupTaint": {"enabled": True, "key": "startup-taint.cluster-autoscaler.kubernetes.io/a"}},
    {
        "driver": {
            "image": "r.example:5000/d:{version}-{os}",
            "env": {"A": "$(B)"},
            "rdma": "DMABuf",
        }
    },
    {"driver": {"repository": "r.example:5000/a/b"}},
    {"sharing": {"replicas": 4, "rename": True}, "pools": [POOL | {"sharing": {"indexes": [0]}}]},
    {"sharing": {"replicas": 49}, "pools": [POOL | {"sharing": MPS | {"replicas": 48}}]},
    {
        "mig": {"layout": "all-1g.10gb.me"},
        "pools": [POOL | {"mig": {"strategy": "none"}}],
    },
    {"mig": {"layouts": [LAYOUT]}, "pools": [POOL | {"mig": {"layout": "mine"}}]},
    {
        "dra": {"dynamicMIG": True},
        "pools": [POOL | {"mig": {"layout": "mine", "layouts": [LAYOUT]}}],
    },
    {
        "health": {"xids": {"ignore": [79]}},
        "pools": [POOL | {"health": {"xids": {"withdraw": [79]}}}],
    },
    build_access_spec(proxy={"httpsProxy": "http://p:3128"}),
    {"rollout": {"windows": [NIGHT | {"days": ["Sat"], "timeZone": "Europe/Berlin"}]}},
    {"driver": {"precompiled": True}, "pools": [POOL | {"driver": {"version": "580"}}]},
]


def validate_with_server_and_cli(plane, tmp_path, spec):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(make_policy(spec)))
    online = plane.kubectl("apply", "--dry-run=server", "-ojson", "-f", path, check=False)
    return online, validate_file(path)


@pytest.mark.parametrize(("spec", "field"), INVALID, ids=str)
def test_invalid_policy_is_rejected_with_field_name(plane, tmp_path, spec, field):
    online, offline = validate_with_server_and_cli(plane, tmp_path, spec)

    assert (online.returncode, offline.valid) == (1, False)
    assert field in online.stderr
    assert field in offline.errors[0]


@pytest.mark.parametrize("spec", VALID, ids=str)
def test_valid_policy_gets_same_defaults_from_server_and_model(plane, tmp_path, spec):
    online, offline = validate_with_server_and_cli(plane, tmp_path, spec)

    assert (online.returncode, offline.errors) == (0, [])
    stored = json.loads(online.stdout)["spec"]
    assert ClusterPolicySpec.model_validate(stored) == ClusterPolicySpec.model_validate(spec)
    assert stored.get("pools") == spec.get("pools")  # A default there would override the policy.
    assert stored["toolkit"]["enabled"] is True


@pytest.mark.parametrize(
    "sample", sorted((ROOT / "config/samples").iterdir()), ids=lambda p: p.name
)
def test_every_sample_is_valid(plane, sample):
    assert "default created" in plane.kubectl("apply", "--dry-run=server", "-f", sample).stdout
    assert validate_file(sample).valid


def test_kubectl_explain_describes_fields(plane):
    assert "a branch such as" in " ".join(
        plane.kubectl("explain", "gpupolicy.spec.driver.version").stdout.split()
    )
