"""The policy that `stoker convert` builds from NVIDIA's settings."""

import pytest

from stoker.api.parse import parse_spec
from stoker.core.effective_policy import EffectivePolicy
from tests.support.nvidia import (
    CONFIG_LABEL,
    FLEET,
    ConvertOutput,
    dump_yaml,
    make_cluster_policy,
    make_config_map,
    make_env,
    make_gpu_cluster,
    make_mig_config,
    make_mig_entry,
    make_nvidia_driver,
    make_sharing_config,
    run_stoker,
)


def resolve_node_spec(converted, labels):
    spec = parse_spec(converted.spec)
    pools = [pool for pool in spec.pools if pool.node_selector.items() <= labels.items()]
    return spec.merge_pool(pools[0]) if pools else spec


def test_partial_values_use_chart_defaults():
    assert ConvertOutput({"driver": {"enabled": True}}).spec == {
        "toolkit": {"nvidiaRuntime": "Image"},
        "mig": {"layout": "all-disabled"},
        "prometheus": {"serviceMonitor": {"exportedLabels": True}},
        "rollout": {"maxUnavailable": 1},
    }


def test_notes_list_defaults_that_differ_from_cluster_policy():
    converted = ConvertOutput(make_cluster_policy())

    assert converted.spec.keys() == {"toolkit", "rollout"}
    for difference in ("autoUpgrade", "No MIG strategy", "no ServiceMonitor", "No driver version"):
        assert difference in converted.notes


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"enabled": False, "version": "550.1"}, {"enabled": False}),
        ({"repository": "mirror:5000/nv/"}, {"repository": "mirror:5000/nv/driver"}),
        ({"image": "nvcr.io/nvidia/driver", "version": "580"}, {"version": "580"}),
        ({"version": "sha256:abc"}, {"image": "nvcr.io/nvidia/driver@sha256:abc"}),
        ({"image": "mirror/own:1"}, {"image": "mirror/own:1"}),
        ({"usePrecompiled": "true"}, {"precompiled": True}),
        ({"useOpenKernelModules": True}, {"moduleType": "Open"}),
        ({"useOpenKernelModules": True, "kernelModuleType": "auto"}, None),
        ({"rdma": {"enabled": True}}, {"rdma": "Peermem"}),
        ({"imagePullSecrets": ["a", {"name": "b"}]}, {"access": {"imagePullSecrets": ["a", "b"]}}),
        ({"repoConfig": {"configMapName": "apt"}}, {"access": {"mirrorConfigMap": "apt"}}),
        (
            {"env": make_env(no_proxy="a,b", NO_PROXY="a,b", MODE=1)},
            {"env": {"MODE": "1"}, "access": {"proxy": {"noProxy": "a,b"}}},
        ),
    ],
)
def test_driver_settings_are_converted(settings, expected):
    converted = ConvertOutput(make_cluster_policy(driver=settings))

    assert (converted.spec.get("driver"), converted.unsupported) == (expected, set())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"maxParallelUpgrades": 0}, {"maxUnavailable": "25%"}),
        ({"maxParallelUpgrades": 5, "maxUnavailable": "3"}, {"maxUnavailable": 3}),
        ({"maxParallelUpgrades": 5}, {"maxUnavailable": 5}),
        ({"autoUpgrade": False}, {"maxUnavailable": 1, "paused": True}),
        ({"waitForCompletion": {"timeoutSeconds": 60}}, {"maxUnavailable": 1}),
        (
            {"waitForCompletion": {"timeoutSeconds": 60, "podSelector": "a=b"}},
            {"maxUnavailable": 1, "evictJobsAfterSeconds": 60},
        ),
    ],
)
def test_upgrade_policy_is_converted_to_rollout(settings, expected):
    assert (
        ConvertOutput(make_cluster_policy(driver={"upgradePolicy": settings})).spec["rollout"]
        == expected
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"toolkit": {"enabled": False}}, {"configureRuntime": False, "nvidiaRuntime": "Host"}),
        ({"cdi": {"nriPluginEnabled": True}}, None),
        (
            {"toolkit": {"repository": "mirror", "version": "v1.17.8-ubi8"}},
            {"nvidiaRuntime": "Image", "image": "mirror/container-toolkit:v1.20.3"},
        ),
    ],
)
def test_toolkit_settings_are_converted(values, expected):
    assert ConvertOutput(values).spec.get("toolkit") == expected


@pytest.mark.parametrize(
    ("dotted_path", "value", "expected_result"),
    [
        ("driver.verison", "580", "Unsupported: Stoker does not know this field"),
        ("sandboxWorkloads.enable", True, "Unsupported: Stoker does not know this field"),
        ("driver.version", "550.54.15-grid", "driver.version: must be a driver version"),
        ("driver.kernelModuleConfig.name", "gone", "The ConfigMap gone was not given"),
        ("devicePlugin.config.name", "gone", "kubectl get configmap gone"),
        ("migManager.config.name", "gone", "The ConfigMap gone was not given"),
        ("migManager.config.default", "gone", "Unsupported: The policy has no such layout"),
        ("driver.licensingConfig.secretName", "grid", "Unsupported: Stoker has no vGPU"),
        ("dcgmExporter.serviceMonitor.interval", "5m", "must be a time from 1s to 120s"),
        ("operator.runtimeClass", "gpu", "Unsupported: Stoker's runtime class is nvidia"),
        ("gds.enabled", True, "Unsupported: Stoker has no GPUDirect Storage"),
        ("gds.enabled", False, "NotNeeded: It is off"),
        ("hostPaths.kubeletRootDir", "/var/lib/k0s/kubelet", "ChartValue: paths.kubelet"),
        ("hostPaths.kubeletRootDir", "/var/lib/kubelet", "NotNeeded"),
        ("hostPaths.driverInstallDir", "/opt/nvidia", "Carried: driver.searchPaths"),
    ],
)
def test_field_has_expected_result(dotted_path, value, expected_result):
    for key in reversed(dotted_path.split(".")):
        value = {key: value}

    assert expected_result in ConvertOutput(value).results[dotted_path]


def test_default_config_is_unsupported_without_config_map():
    results = ConvertOutput(
        {"devicePlugin": {"config": {"name": "gone", "default": "any"}}}
    ).results

    assert results["devicePlugin.config.default"].startswith("Unsupported: It chooses among")


def test_notes_list_objects_to_copy():
    settings = {"certConfig": {"name": "ca"}, "secretEnv": "pro", "imagePullSecrets": ["pull"]}

    notes = ConvertOutput({"driver": settings, "dcgmExporter": {"config": {"name": "csv"}}}).notes

    for description in ("ConfigMap ca", "Secret pro", "Secret pull", "ConfigMap csv"):
        assert f"Copy the {description} to Stoker's namespace" in notes


def test_pools_preserve_driver_and_plugin_config_of_each_node():
    converted = ConvertOutput(*FLEET)
    volta = {"example.com/gpu": "v100"}

    def get_settings(labels):
        spec = resolve_node_spec(converted, labels)
        return spec.driver.version, spec.sharing.strategy, spec.sharing.replicas

    assert (
        get_settings({}) == get_settings({CONFIG_LABEL: "halves"}) == ("580.10", "TimeSlicing", 2)
    )
    assert get_settings({CONFIG_LABEL: "whole"}) == ("580.10", "TimeSlicing", 1)
    assert get_settings(volta) == ("570.20", "TimeSlicing", 2)
    assert get_settings(volta | {CONFIG_LABEL: "mps"}) == ("570.20", "MPS", 4)
    assert resolve_node_spec(converted, volta).driver.module_parameters.nvidia == [
        "NVreg_EnableGpuFirmware=0"
    ]
    policy = EffectivePolicy(parse_spec(converted.spec))
    assert len(policy.match_pools(volta | {CONFIG_LABEL: "mps"})) == 1
    assert "PoolsOverlap" not in converted.notes
    assert "volta had no driver.access.proxy.httpsProxy" in converted.notes
    assert converted.unsupported == set()


def test_monitoring_and_health_settings_are_converted():
    spec = ConvertOutput(*FLEET).spec

    assert spec["health"] == {"xids": {"ignore": [109]}}
    assert spec["monitoring"] == {"counters": {"configMap": "counters"}, "podLabels": ["app"]}
    assert spec["prometheus"]["serviceMonitor"]["relabelings"] == [
        {"action": "drop", "sourceLabels": ["pod"], "regex": "test-.*"}
    ]


def test_driver_is_disabled_on_nodes_without_nvidiadriver():
    converted = ConvertOutput(
        make_nvidia_driver("a", nodeSelector={"pool": "a"}, version="580.1"),
        make_nvidia_driver("guests", nodeSelector={"pool": "b"}, driverType="vgpu"),
    )

    installs = [resolve_node_spec(converted, {"pool": pool}).driver.enabled for pool in "abc"]

    assert installs == [True, False, False]
    assert "spec.driverType" in converted.unsupported


def test_pool_does_not_inherit_image_that_overrides_its_version():
    converted = ConvertOutput(
        make_nvidia_driver("default", version="sha256:abc"),
        make_nvidia_driver("a", nodeSelector={"a": "b"}, version="570.1"),
    )

    assert (
        resolve_node_spec(converted, {"a": "b"}).driver.image
        == "nvcr.io/nvidia/driver:{version}-{os}"
    )


def test_chart_nvidiadriver_becomes_default_driver():
    converted = ConvertOutput(
        {"driver": {"version": "570.1", "nvidiaDriverCRD": {"enabled": True}}}
    )

    assert (converted.spec["driver"], converted.unsupported) == ({"version": "570.1"}, set())


def test_nvidiadrivers_apply_only_when_operator_uses_them():
    unused = ConvertOutput(make_cluster_policy(), make_nvidia_driver("a", version="570.1"))
    missing = ConvertOutput(make_cluster_policy(driver={"useNvidiaDriverCRD": True}))

    assert "driver" not in unused.spec
    assert "not set to use NVIDIADrivers" in unused.results["spec.version"]
    assert missing.spec["driver"] == {"enabled": False}
    assert missing.unsupported == {"spec.driver.useNvidiaDriverCRD"}


def test_combined_pools_are_omitted_above_pool_limit():
    drivers = [make_nvidia_driver(f"d{n}", nodeSelector={"d": str(n)}) for n in range(4)]

    converted = ConvertOutput(
        *drivers, make_config_map("c", {f"c{n}": make_sharing_config(n) for n in range(2, 6)})
    )

    assert len(converted.spec["pools"]) == 8
    assert "add pools for the combinations that you have" in converted.notes


def test_pool_names_are_valid_and_unique():
    configs = {
        "A100_40GB": make_sharing_config(2),
        "a100.40gb": make_sharing_config(3),
        "default": make_sharing_config(4),
    }
    plugin = {
        "config": {"name": "c", "create": True, "data": make_config_map("c", configs)["data"]}
    }

    spec = ConvertOutput({"devicePlugin": plugin}).spec

    assert "sharing" not in spec  # The operator has no fallback config, even one named default.
    assert {pool["name"]: pool["nodeSelector"][CONFIG_LABEL] for pool in spec["pools"]} == {
        "a100-40gb": "A100_40GB",
        "a100-40gb-2": "a100.40gb",
        "default-2": "default",
    }


@pytest.mark.parametrize(
    ("config", "expected", "unsupported"),
    [
        (make_sharing_config(4, renameByDefault=True), {"replicas": 4, "rename": True}, 0),
        (make_sharing_config("4", "mps"), {"replicas": 4, "strategy": "MPS"}, 0),
        (make_sharing_config(99, "mps"), {"replicas": 48, "strategy": "MPS"}, 2),
        (make_sharing_config(1000), {"replicas": 256}, 2),
        (
            make_sharing_config(2, resources=[{"name": "gpu", "replicas": 3, "devices": [0]}]),
            {"replicas": 3},
            0,
        ),
        (make_sharing_config(2, resources=[{"name": "nvidia.com/gpus", "replicas": 3}]), None, 0),
        (
            make_sharing_config(
                2, resources=[{"name": "mig-1g.5gb", "replicas": 2}, {"name": "gpu", "replicas": 8}]
            ),
            {"replicas": 8},
            2,
        ),
    ],
)
def test_sharing_config_is_converted(config, expected, unsupported):
    for converted in (ConvertOutput(config), ConvertOutput(make_config_map("c", {"only": config}))):
        assert (converted.spec.get("sharing"), len(converted.unsupported)) == (
            expected,
            unsupported,
        )


def test_operator_mig_strategy_overrides_plugin_config():
    config = make_config_map(
        "c", {"any": make_sharing_config(2) | {"flags": {"migStrategy": "none"}}}
    )
    policy = make_cluster_policy(
        mig={"strategy": "mixed"}, devicePlugin={"config": {"name": "c", "default": "any"}}
    )

    assert ConvertOutput(config).spec["mig"] == {"strategy": "none"}
    assert ConvertOutput(policy, config).spec["mig"] == {"strategy": "mixed"}


def test_standalone_plugin_chart_disables_driver():
    configs = make_config_map(
        "c", {"default": make_sharing_config(2), "more": make_sharing_config(8)}
    )["data"]

    converted = ConvertOutput(
        {"runtimeClassName": "nvidia", "nodeSelector": {"gpu": True}, "config": {"map": configs}}
    )

    assert converted.spec == {
        "driver": {"enabled": False},
        "toolkit": {"configureRuntime": False, "nvidiaRuntime": "Host"},
        "sharing": {"replicas": 2},
        "nodeSelector": {"gpu": "true"},
        "pools": [
            {"name": "more", "nodeSelector": {CONFIG_LABEL: "more"}, "sharing": {"replicas": 8}}
        ],
    }


def test_mig_parted_configs_are_converted_to_layouts():
    models = [
        make_mig_entry("all", {"1g.5gb": 7}) | {"device-filter": item} for item in ("0x1", "0x2")
    ]
    configs = {
        "all-1g.10gb": [make_mig_entry("all", {"1g.10gb": 7})],
        "all-2g.20gb": [make_mig_entry("all", {"2g.20gb": 1})],
        "by-model": models,
        "compute": [make_mig_entry("all", {"1c.3g.40gb": 1})],
        "later-wins": [
            make_mig_entry("all", {}),
            make_mig_entry([1], {"3g.40gb": 2, "1g.10gb": 0}),
        ],
    }
    data = make_config_map("m", {"config.yaml": make_mig_config(configs)})["data"]
    config = {"name": "m", "create": True, "default": "all-2g.20gb", "data": data}

    converted = ConvertOutput({"migManager": {"config": config}})

    assert converted.spec["mig"] == {
        "layout": "custom-all-2g.20gb",
        "layouts": [
            {"name": "custom-all-2g.20gb", "gpus": [{"instances": {"2g.20gb": 1}}]},
            {"name": "later-wins", "gpus": [{"indexes": [1], "instances": {"3g.40gb": 2}}, {}]},
        ],
    }
    unsupported = {
        item.partition("mig-configs.")[2].partition("[")[0] for item in converted.unsupported
    }
    assert unsupported == {"by-model", "compute"}
    assert "nvidia.com/mig.config=custom-all-2g.20gb" in converted.notes
    assert "before a node requests later-wins" in converted.notes


def test_inline_counters_are_validated():
    def convert_counters(text):
        return ConvertOutput(
            {"dcgmExporter": {"config": {"name": "c", "create": True, "data": text}}}
        )

    valid = convert_counters(
        "DCGM_FI_DEV_GPU_UTIL, gauge, Load\nDCGM_EXP_XID_ERRORS_COUNT, gauge, Xids"
    )

    assert "Make the ConfigMap c" in valid.notes
    assert "does not serve these counters of c: DCGM_EXP_XID_ERRORS_COUNT" in valid.notes
    assert "monitoring" not in convert_counters("DCGM_FI_DEV_GPU_UTIL").spec


def test_passthrough_follows_the_workload_label():
    sandbox = {"enabled": True, "defaultWorkload": "vm-passthrough"}

    converted = ConvertOutput(make_cluster_policy(sandboxWorkloads=sandbox))

    labelled = resolve_node_spec(converted, {"nvidia.com/gpu.workload.config": "container"})
    assert resolve_node_spec(converted, {}).passthrough.reserves_gpu("0000:03:00.0")
    assert not labelled.passthrough.reserves_gpu("0000:03:00.0")


def test_gpu_cluster_enables_dra():
    spec = ConvertOutput(
        make_gpu_cluster(draDriver={"featureGates": {"DynamicMIG": True}}), make_nvidia_driver("a")
    ).spec

    assert spec["dra"] == {"enabled": True, "dynamicMIG": True}
    assert spec["computeDomains"] == {"enabled": True}
    assert "toolkit" not in spec


def test_oldest_cluster_policy_is_used():
    def make_dated_policy(name, year, version):
        metadata = {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
        return make_cluster_policy(driver={"version": version}) | {"metadata": metadata}

    spec = ConvertOutput(
        make_dated_policy("new", 2026, "580.1"), make_dated_policy("old", 2025, "570.1")
    ).spec

    assert spec["driver"] == {"version": "570.1"}


def test_inputs_are_merged_including_subchart_values():
    spec = ConvertOutput(
        {"driver": {"repository": "a"}}, {"gpu-operator": {"driver": {"image": "b"}}}
    ).spec

    assert spec["driver"] == {"repository": "a/b"}


@pytest.mark.parametrize(
    ("documents", "expected_error"),
    [
        (
            [make_config_map("c", {"x": make_sharing_config(0, "mps")})],
            "ConfigMap c: data.x.sharing.mps.resources[0].replicas: is 0",
        ),
        ([make_cluster_policy() | {"kind": "clusterpolicy"}], "did you mean ClusterPolicy?"),
        (
            [make_cluster_policy(), make_config_map("c", {}) | {"kind": "Configmap"}],
            "did you mean ConfigMap?",
        ),
        (["platform:\n  openshift:\N{NO-BREAK SPACE}true"], "platform: it has no-break spaces"),
        ([make_sharing_config("many")], "replicas: must be a whole number"),
        ([make_sharing_config(2) | {"version": "v2"}], "version: must be v1"),
        ([make_config_map("c", {"x": "mps: ["})], "data.x: line 1 is not valid YAML"),
        ([make_config_map("c", {"x": "mps: {{ .Values.x }}"})], "Helm template"),
        (['driver: {version: "{{ .Values.v }}"}'], "driver.version: it looks like a Helm template"),
        ([{"driver": {"enabled": "maybe"}}], "driver.enabled: must be true or false"),
        ([{"driver": True}], "driver: must be a section"),
        ([{"driver": {"env": {"A": "b"}}}], "driver.env: must be a list"),
        ([{"mig": {"strategy": "both"}}], "must be single or mixed or none"),
        ([make_mig_config({"a": [{"devices": "all"}]})], "needs both devices and mig-enabled"),
        (
            [make_cluster_policy(driver={"version": "580.1"}), {"driver": {"version": "580.10"}}],
            "driver.version: contradicts spec.driver.version in standard input: ClusterPolicy",
        ),
        ([make_sharing_config(2), make_sharing_config(3)], "replicas: contradicts"),
        ([make_cluster_policy(), {"migStrategy": "none"}], "the operator runs a plugin too"),
        (
            [make_config_map(name, {"x": make_sharing_config(2)}) for name in "ab"],
            "a and b each contain",
        ),
        (
            [
                {"devicePlugin": {"config": {"default": "y"}}},
                make_config_map("c", {"x": make_sharing_config(2)}),
            ],
            "there is no config y; the configs are x",
        ),
        (
            [make_nvidia_driver("a", default=True, nodeSelector={"a": "b"})],
            "can have no nodeSelector",
        ),
        (
            [make_config_map("c", {f"c{n}": make_sharing_config(2) for n in range(17)})],
            "needs 17 pools",
        ),
        ([make_cluster_policy(), {"colour": "red"}], "a document that is not a ClusterPolicy"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_invalid_input_is_rejected_with_cause(documents, expected_error):
    result = run_stoker("convert", "-", data=dump_yaml(documents))

    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_error in result.stderr


def test_report_names_single_variable_not_its_section():
    values = {"driver": {"env": [{"name": "HTTPS_PROXY", "value": "http://bob:secret@proxy"}]}}

    report = run_stoker("convert", "-", data=dump_yaml([values])).stderr

    assert "driver.env.HTTPS_PROXY: It is or may be a credential" in report


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({"cdi": {"enabled": False}}, "is the default now"),
        (
            {"toolkit": {"env": [{"name": "CONTAINERD_SET_AS_DEFAULT", "value": "true"}]}},
            "default now",
        ),
        ({"migManager": {"config": {"default": "all-1g.10gb"}}}, "are drained for it"),
        ({"driver": {"upgradePolicy": {"autoUpgrade": False}}}, "`stoker adopt`"),
    ],
)
def test_notes_list_behavior_differences(values, note):
    assert note in ConvertOutput(values).notes
    assert note not in ConvertOutput({"driver": {"enabled": True}}).notes


def test_quoted_template_is_rejected_and_validate_suggests_convert():
    template = run_stoker("convert", "-", data='driver: {repository: "{{ registry }}/nvidia"}')
    checked = run_stoker("validate", "-", data="driver: {enabled: true}")

    assert (template.exit_code, "Helm template" in template.stderr) == (2, True)
    assert (checked.exit_code, "`stoker convert`" in checked.stderr) == (2, True)
