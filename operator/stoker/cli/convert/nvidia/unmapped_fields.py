"""Results for the input fields that map to no policy field.

A pattern is a regular expression in which dots are literal, and it also matches every nested field.
Field names omit list indexes, and an environment variable is env.NAME. The first matching rule
applies, and a field with no rule is reported as unknown.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from stoker.cli.convert.nvidia.field import BOOLEAN_VALUES, InputField
from stoker.cli.convert.nvidia.report import FieldResult, FieldStatus
from stoker.cli.convert.nvidia.source import is_empty, iter_leaves


class UnmappedField(NamedTuple):
    pattern: str
    result: FieldResult
    only: str | bool | None = None
    """If set, the rule applies only to this value."""

    def matches(self, name: str, value: str) -> bool:
        parsed = BOOLEAN_VALUES.get(value.lower()) if isinstance(self.only, bool) else value
        return (
            self.only in (None, parsed) and _compile_pattern(self.pattern).match(name) is not None
        )


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(f"({pattern})(.|$)".replace(".", r"\."))


def apply_rules(rules: Sequence[UnmappedField], root: InputField) -> None:
    for source, start in root.locations:
        for path, value in iter_leaves(source.get_value(start), start):
            if path in source.results or is_empty(value):
                continue
            parts = list(source.iter_name_parts(path))[len(start) :]
            name = "".join(part for part in parts if part[0] == ".").removeprefix(".")
            if rule := next((rule for rule in rules if rule.matches(name, value)), None):
                source.set_result(path, rule.result)


def _make_not_needed_rule(
    pattern: str, reason: str, only: str | bool | None = None
) -> UnmappedField:
    return UnmappedField(pattern, FieldResult(FieldStatus.NOT_NEEDED, reason), only)


def _make_chart_rule(pattern: str, value: str) -> UnmappedField:
    return UnmappedField(pattern, FieldResult(FieldStatus.CHART_VALUE, value))


def _make_unsupported_rule(pattern: str, remedy: str) -> UnmappedField:
    return UnmappedField(pattern, FieldResult(FieldStatus.UNSUPPORTED, remedy))


_DISABLED = "It is off."
_REPLACED_BY_AGENT = "Stoker's agent does this work, and runs none of these containers."
_SAME_BEHAVIOR = "Stoker does the same."
_MANAGED_INSTALLER = "Stoker sets up and watches the installer's pod itself."
_AUTOMATIC_INJECTION = (
    "Stoker detects how to inject GPUs into containers, and sets NVIDIA_VISIBLE_DEVICES=void."
)
_AUTOMATIC_LABELS = "The agent keeps the node's labels up to date itself."
_AUTOMATIC_HEALTH_CHECKS = (
    "The agent checks each GPU's health, and reports failures in the GPUNode's status."
)
_NFD_NOT_REQUIRED = (
    "Stoker does not need Node Feature Discovery. NVIDIA's copy is removed with its chart."
)
_NO_GDS = "Stoker has no GPUDirect Storage or GDRCopy. Keep NVIDIA's operator where you need them."
_NO_VGPU = "Stoker has no vGPU. Keep NVIDIA's operator on such nodes."
_NO_POD_METADATA = "Stoker's pods take no labels or annotations of yours. Add them at admission."
_NO_SECURITY_CONTEXT = (
    "Stoker sets its pods' security context itself. See docs/security.md for what they need."
)
_NO_MOFED = "GPU pods get no InfiniBand devices from Stoker. Use an RDMA device plugin for them."
_NO_IMEX = "Set computeDomains.enabled, and give pods their channel through a ComputeDomain."
_NO_PACKING = "Stoker gives a pod the GPU with the fewest replicas in use. For more, use DRA."
_NO_HOST_NETWORK = "Stoker's pods use the pod network. Scrape the agents on their pods' port 9400."

_IMAGE = "repository|image|version|imagePullPolicy"
_OPERANDS = (
    "toolkit|devicePlugin|dcgm|dcgmExporter|gfd|migManager|nodeStatusExporter|validator"
    "|vfioManager(.driverManager)?|sandboxDevicePlugin|draDriver|operator.initContainer"
    "|draDriver.(gpus|computeDomains).(kubeletPlugin|controller)"
)
_VALIDATORS = "validator(.(cuda|driver|plugin|toolkit|vfioPCI|vgpuDevices|vgpuManager))?"
_DELETION = "upgradePolicy.(podDeletion|gpuPodDeletion|drain)"

# Relative to a ClusterPolicy's spec.driver, or to an NVIDIADriver's spec.
DRIVER_RULES = (
    _make_not_needed_rule(
        f"manager.({_IMAGE}|imagePullSecrets)", "The agent unloads the driver itself."
    ),
    _make_not_needed_rule("manager.env", "Stoker drains GPUs by the policy's rollout section."),
    _make_not_needed_rule(
        "imagePullPolicy|(startup|liveness|readiness)Probe|resources", _MANAGED_INSTALLER
    ),
    _make_not_needed_rule("tolerations|priorityClassName", _MANAGED_INSTALLER),
    _make_not_needed_rule("hostNetwork", _DISABLED, only=False),
    _make_unsupported_rule(
        "hostNetwork", "The installer uses the pod network. Set driver.access.proxy."
    ),
    _make_unsupported_rule(
        "args", "The installer takes no arguments. Use driver.env, or driver.image."
    ),
    _make_unsupported_rule("labels|annotations", _NO_POD_METADATA),
    _make_unsupported_rule("podSecurityContext", _NO_SECURITY_CONTEXT),
    _make_unsupported_rule(
        "nodeAffinity", "Pools select by labels alone. Label these nodes for the pool."
    ),
    _make_not_needed_rule("rdma.useHostMofed", "Stoker detects each node's network driver."),
    _make_not_needed_rule("licensingConfig.nlsEnabled", "It concerns only a vGPU licence."),
    _make_unsupported_rule("licensingConfig.(name|configMapName|secretName)", _NO_VGPU),
    _make_unsupported_rule("virtualTopology.config|virtualTopologyConfig.name", _NO_VGPU),
    _make_not_needed_rule(f"{_DELETION}.(force|deleteEmptyDir|enable)", _DISABLED, only=False),
    _make_not_needed_rule(
        f"{_DELETION}.deleteEmptyDir", "Stoker evicts GPU pods whatever volumes they have."
    ),
    _make_unsupported_rule(
        f"{_DELETION}.force",
        "Stoker waits for pods that have no controller. Set rollout.evictJobsAfterSeconds.",
    ),
    _make_not_needed_rule(
        f"{_DELETION}.timeoutSeconds", "A drain waits for its pods, and names them."
    ),
    _make_unsupported_rule(
        "upgradePolicy.drain.(enable|podSelector)",
        "Stoker evicts only GPU pods, and never cordons. Drain a node yourself to empty it.",
    ),
    _make_unsupported_rule(
        "upgradePolicy.waitForCompletion.podSelector",
        "Stoker waits for jobs, and takes no selector. To have it wait for other pods, annotate "
        "them karpenter.sh/do-not-disrupt=true.",
    ),
)

MODULE_RULES = (
    _make_not_needed_rule("(gds|gdrcopy).enabled", _DISABLED, only=False),
    _make_unsupported_rule("(gds|gdrcopy).enabled", _NO_GDS),
    _make_not_needed_rule(
        f"(gds|gdrcopy).({_IMAGE}|imagePullSecrets|env|args)", "Stoker runs no such container."
    ),
)

OPERATOR_RULES = (
    *(row._replace(pattern=f"driver.({row.pattern})") for row in DRIVER_RULES),
    *MODULE_RULES,
    # Environment variables of the operands.
    _make_not_needed_rule(
        "toolkit.env.((CONTAINERD|CRIO|DOCKER|RUNTIME)_(CONFIG|SOCKET|CONFIG_SOURCE|DROP_IN_CONFIG"
        "|DROP_IN_CONFIG_HOST_PATH|RESTART_MODE)|RUNTIME)|operator.defaultRuntime"
        "|toolkit.installDir",
        "The agent finds each node's runtime and its files.",
    ),
    _make_not_needed_rule(
        "toolkit.env.CONTAINERD_RUNTIME_CLASS.name", "Stoker's runtime class is nvidia."
    ),
    _make_not_needed_rule(
        "toolkit.env.CONTAINERD_RUNTIME_CLASS", "Stoker's runtime class is nvidia.", "nvidia"
    ),
    _make_not_needed_rule(
        "toolkit.env.(CONTAINERD|NVIDIA_RUNTIME)_SET_AS_DEFAULT",
        "Stoker never changes the default runtime, and pods that request a GPU need none.",
    ),
    _make_not_needed_rule(
        "toolkit.env.ACCEPT_NVIDIA_VISIBLE_DEVICES_AS_VOLUME_MOUNTS|devicePlugin.env."
        "(PASS_DEVICE_SPECS|DEVICE_(LIST|ID|DISCOVERY)_STRATEGY|NVIDIA_VISIBLE_DEVICES"
        "|NVIDIA_DRIVER_CAPABILITIES|CDI_ANNOTATION_PREFIX|MPS_ROOT)|devicePlugin.mps.root",
        _AUTOMATIC_INJECTION,
    ),
    _make_not_needed_rule(
        "(devicePlugin|gfd).env.(GFD_)?FAIL_ON_INIT_ERROR", _AUTOMATIC_HEALTH_CHECKS
    ),
    _make_not_needed_rule(
        "gfd.env.GFD_(SLEEP_INTERVAL|NO_TIMESTAMP|USE_NODE_FEATURE_API)", _AUTOMATIC_LABELS
    ),
    _make_not_needed_rule(
        f"{_VALIDATORS}.env", "The agent validates each GPU with CUDA, without a validator pod."
    ),
    _make_not_needed_rule(
        "migManager.env.WITH_REBOOT",
        "Stoker changes MIG without a reboot, or reports why it cannot.",
    ),
    _make_not_needed_rule(
        "dcgmExporter.env.DCGM_EXPORTER_(LISTEN|KUBERNETES|COLLECTORS)",
        "Agents serve monitoring.counters, or the default fields, with pods, on port 9400.",
    ),
    _make_unsupported_rule(
        f"({_OPERANDS}).(env|args)",
        "Stoker runs no such container to pass it to. Look for an equivalent in docs/policy.md.",
    ),
    # Operand containers.
    _make_not_needed_rule(f"({_OPERANDS}).({_IMAGE}|resources|healthcheck)", _REPLACED_BY_AGENT),
    _make_chart_rule(f"({_OPERANDS}|operator).imagePullSecrets", "imagePullSecrets"),
    _make_not_needed_rule(f"({_OPERANDS}).(hostNetwork|hostPID)", _DISABLED, only=False),
    _make_unsupported_rule(f"({_OPERANDS}).hostNetwork|dcgm.hostPort", _NO_HOST_NETWORK),
    _make_not_needed_rule("dcgmExporter.hostPID", "The agent sees the node's processes."),
    _make_not_needed_rule(
        "(dcgm|nodeStatusExporter|vfioManager|sandboxDevicePlugin).enabled", _REPLACED_BY_AGENT
    ),
    _make_not_needed_rule("(vgpuManager|kataManager).enabled", _DISABLED, only=False),
    _make_unsupported_rule("vgpuManager.enabled", _NO_VGPU),
    _make_unsupported_rule(
        "kataManager.enabled", "Stoker sets up no Kata. Keep NVIDIA's operator for it."
    ),
    _make_not_needed_rule(
        "(vgpuManager(.driverManager)?|vgpuDeviceManager|kataManager|kataSandboxDevicePlugin"
        f"|ccManager).({_IMAGE}|imagePullSecrets|env|args|resources|hostNetwork|enabled|config"
        "|kernelModuleConfig|defaultMode)",
        "It is for vGPU or Kata, which Stoker does not run.",
    ),
    _make_not_needed_rule(
        "draDriver.featureGates.(MPSSupport|TimeSlicingSettings|NVMLDeviceHealthCheck)",
        "Stoker has this feature without a feature gate.",
    ),
    _make_unsupported_rule(
        "draDriver.featureGates", "Stoker has no such feature gate. See docs/dra.md."
    ),
    _make_not_needed_rule(
        "cdi.(enabled|default)", "Stoker uses CDI, unless you set toolkit.enabled to false."
    ),
    _make_not_needed_rule("cdi.nriPluginEnabled", _AUTOMATIC_INJECTION),
    _make_unsupported_rule(
        "migManager.gpuClientsConfig.name",
        "Stoker stops no service of the host. Stop those that use a GPU before a layout changes.",
    ),
    # Metrics.
    _make_not_needed_rule(
        "dcgmExporter.(enablePodUID|hpcJobMapping.enabled)", _DISABLED, only=False
    ),
    _make_unsupported_rule(
        "dcgmExporter.enablePodUID", "Series have no pod UID. Join on pod and namespace."
    ),
    _make_unsupported_rule(
        "dcgmExporter.hpcJobMapping.enabled", "Keep dcgm-exporter for HPC jobs' labels."
    ),
    _make_not_needed_rule(
        "dcgmExporter.hpcJobMapping.directory", "Stoker reads no mapping of HPC jobs."
    ),
    _make_not_needed_rule("dcgmExporter.service.type", _SAME_BEHAVIOR, only="ClusterIP"),
    _make_not_needed_rule(
        "dcgmExporter.service.internalTrafficPolicy", _SAME_BEHAVIOR, only="Cluster"
    ),
    _make_unsupported_rule(
        "dcgmExporter.service.(type|internalTrafficPolicy)",
        "Make a Service of your own for the agents' port 9400.",
    ),
    _make_not_needed_rule(
        "dcgmExporter.serviceMonitor.scrapeTimeout", "A scrape returns cached values immediately."
    ),
    _make_not_needed_rule(
        "operator.metrics.serviceMonitor", "Stoker's ServiceMonitor covers its controller."
    ),
    # The pods of all operands.
    _make_not_needed_rule(
        "daemonsets.priorityClassName", _SAME_BEHAVIOR, only="system-node-critical"
    ),
    _make_chart_rule("daemonsets.priorityClassName", "agent.priorityClassName"),
    _make_not_needed_rule(
        "daemonsets.tolerations", "Agents tolerate every taint, by agent.tolerations."
    ),
    _make_not_needed_rule("daemonsets.updateStrategy", _SAME_BEHAVIOR, only="RollingUpdate"),
    _make_unsupported_rule(
        "daemonsets.updateStrategy",
        "Agents are replaced within rollout.maxUnavailable. That stops no GPU pod.",
    ),
    _make_not_needed_rule(
        "daemonsets.rollingUpdate.maxUnavailable", "Agents follow rollout.maxUnavailable."
    ),
    _make_not_needed_rule(
        "daemonsets.labels.(helm.sh/chart|app.kubernetes.io/managed-by)"
        "|operator.annotations.openshift.io/scc",
        "NVIDIA's chart sets it for its own pods.",
    ),
    _make_unsupported_rule(
        "(daemonsets|operator|dcgmExporter).(labels|annotations)", _NO_POD_METADATA
    ),
    _make_unsupported_rule("daemonsets.podSecurityContext", _NO_SECURITY_CONTEXT),
    _make_not_needed_rule("hostPaths.rootFS", _SAME_BEHAVIOR, only="/"),
    _make_unsupported_rule(
        "hostPaths.rootFS", "The agent takes / for the host's root. Try `stoker doctor`."
    ),
    _make_not_needed_rule(
        "hostPaths.kubeletRootDir", "The agent finds it there.", only="/var/lib/kubelet"
    ),
    _make_chart_rule("hostPaths.kubeletRootDir", "paths.kubelet"),
    # The operator and its chart.
    _make_not_needed_rule(
        "operator.use_ocp_driver_toolkit|platform.openshift|psp.enabled", _DISABLED, only=False
    ),
    _make_unsupported_rule(
        "operator.use_ocp_driver_toolkit|platform.openshift",
        "Stoker has not run on OpenShift, and does not use its Driver Toolkit. There, give the "
        "nodes a driver of their own or a precompiled image. Elsewhere, this had no effect.",
    ),
    _make_not_needed_rule("psp.enabled", "Kubernetes has no PodSecurityPolicy any more."),
    _make_not_needed_rule(
        "psa.enabled", "Stoker labels its namespace, by the chart's labelNamespace."
    ),
    _make_not_needed_rule(f"operator.({_IMAGE}|env)", "It is for NVIDIA's own controller."),
    _make_not_needed_rule("operator.runtimeClass", "Pods with a claim need no runtime class."),
    _make_not_needed_rule("operator.defaultGPUMode", "NVIDIA's ClusterPolicy has no such field."),
    *(
        _make_chart_rule(f"operator.{name}", f"controller.{name}")
        for name in ("priorityClassName", "nodeSelector", "tolerations", "affinity", "resources")
    ),
    _make_chart_rule("operator.logging.level", "logLevel"),
    _make_not_needed_rule(
        "operator.logging.(timeEncoding|develMode)", "Stoker's logs have one format."
    ),
    _make_chart_rule("operator.(upgradeCRD|cleanupCRD)", "crds.manage"),
    _make_not_needed_rule("clusterPolicy.deployCR", "You apply this policy yourself."),
    _make_not_needed_rule(
        "nfd.(enabled|nodefeaturerules)|node-feature-discovery", _NFD_NOT_REQUIRED
    ),
    _make_unsupported_rule(
        "extraObjects",
        "Stoker's chart deploys no objects of yours. Apply them yourself, and give any ConfigMap "
        "among them to this command as a file.",
    ),
)

PLUGIN_VALUES_RULES = (
    _make_not_needed_rule(
        "compatWithCPUManager|device(List|ID|Discovery)Strategy|nvidiaDevRoot|mps.root"
        "|cdi.(nvidiaHookPath|featureFlags)",
        _AUTOMATIC_INJECTION,
    ),
    _make_not_needed_rule("failOnInitError", _AUTOMATIC_HEALTH_CHECKS),
    _make_not_needed_rule(
        "(gdrcopy|gds|mofed)Enabled|(devicePlugin|gfd|mps).enableHostNetwork", _DISABLED, False
    ),
    _make_unsupported_rule("(gdrcopy|gds)Enabled", _NO_GDS),
    _make_unsupported_rule("mofedEnabled", _NO_MOFED),
    _make_unsupported_rule("(devicePlugin|gfd|mps).enableHostNetwork", _NO_HOST_NETWORK),
    _make_not_needed_rule("(gfd.)?(noTimestamp|sleepInterval)", _AUTOMATIC_LABELS),
    _make_not_needed_rule(
        "(gfd.)?(nameOverride|securityContext)|fullnameOverride|selectorLabelsOverride|image"
        "|allowDefaultNamespace|gfd.namespaceOverride|mps.enableHostPID|resources",
        _REPLACED_BY_AGENT,
    ),
    _make_chart_rule("namespace(Override)?", "namespaceOverride"),
    _make_chart_rule("imagePullSecrets", "imagePullSecrets"),
    _make_not_needed_rule("priorityClassName", _SAME_BEHAVIOR, only="system-node-critical"),
    _make_chart_rule("priorityClassName", "agent.priorityClassName"),
    _make_not_needed_rule("tolerations", "Agents tolerate every taint, by agent.tolerations."),
    _make_not_needed_rule(
        "updateStrategy", "Agents follow rollout.maxUnavailable, and stop no GPU pod."
    ),
    _make_unsupported_rule(
        "affinity", "Stoker selects nodes by labels alone. Put them in nodeSelector."
    ),
    _make_unsupported_rule("podAnnotations", _NO_POD_METADATA),
    _make_unsupported_rule("podSecurityContext", _NO_SECURITY_CONTEXT),
    _make_not_needed_rule("nfd", _NFD_NOT_REQUIRED),
)

PLUGIN_CONFIG_RULES = (
    _make_not_needed_rule("version", "It is the version of the file's format."),
    _make_not_needed_rule(
        "flags.(mpsRoot|nvidiaDevRoot|deviceDiscoveryStrategy|plugin.(passDeviceSpecs"
        "|device(List|ID)Strategy|cdiAnnotationPrefix|nvidiaCTKPath|containerDriverRoot))",
        _AUTOMATIC_INJECTION,
    ),
    _make_not_needed_rule("flags.failOnInitError", _AUTOMATIC_HEALTH_CHECKS),
    _make_not_needed_rule("flags.(gdrcopy|gds|mofed)Enabled|imex.required", _DISABLED, only=False),
    _make_unsupported_rule("flags.(gdrcopy|gds)Enabled", _NO_GDS),
    _make_unsupported_rule("flags.mofedEnabled", _NO_MOFED),
    _make_not_needed_rule(
        "flags.plugin.sharedDevicesAllocationPolicy", _SAME_BEHAVIOR, only="distributed"
    ),
    _make_unsupported_rule("flags.plugin.sharedDevicesAllocationPolicy", _NO_PACKING),
    _make_not_needed_rule(
        "flags.(useNodeFeatureAPI|gfd.(oneshot|noTimestamp|sleepInterval|outputFile"
        "|machineTypeFile))",
        _AUTOMATIC_LABELS,
    ),
    _make_unsupported_rule("imex.(channelIDs|required)", _NO_IMEX),
    _make_not_needed_rule(
        "sharing.(timeSlicing|mps).resources.devices",
        "NVIDIA's plugin ignores it, and shares every GPU. Stoker has sharing.indexes and uuids.",
    ),
    _make_not_needed_rule(
        "sharing.(timeSlicing|mps).resources.rename|resources.(gpus|mig)",
        "NVIDIA's plugin ignores resource names of your own.",
    ),
)
