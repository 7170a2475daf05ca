"""Converts the operator's toolkit, passthrough and DRA settings, and the driver root."""

import re

from stoker.cli.convert.nvidia.context import ConfigVariant, ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder, get_default
from stoker.cli.convert.nvidia.sections import rollout

WORKLOAD_LABEL = "nvidia.com/gpu.workload.config"

_SANDBOX_SECTIONS = (
    "vfioManager",
    "vgpuManager",
    "vgpuDeviceManager",
    "sandboxDevicePlugin",
    "kataSandboxDevicePlugin",
    "kataManager",
    "ccManager",
)
_DEVICE_PLUGIN_SECTIONS = (
    "toolkit",
    "cdi",
    "devicePlugin",
    "gfd",
    "mig",
    "migManager",
    "sandboxWorkloads",
)
_PATH_BY_FEATURE_GATE = {
    "DynamicMIG": "dra.dynamicMIG",
    "PassthroughSupport": "passthrough.enabled",
}
_DEFAULT_DRIVER_ROOTS = ("", "/run/nvidia/driver")
_DRIVER_SUBDIRECTORIES = (
    "bin",
    "lib",
    "lib64",
    "usr/bin",
    "usr/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
)
_MIN_TOOLKIT_VERSION = (1, 19)
_RUNTIME_PATH = "toolkit.nvidiaRuntime"
_DEFAULT_RUNTIME_NOTE = (
    "NVIDIA's runtime is the default now, and will not be. A pod that gets GPUs by "
    "NVIDIA_VISIBLE_DEVICES alone must request nvidia.com/gpu, or name runtimeClassName: "
    "nvidia."
)


def convert_operands(context: ConversionContext) -> None:
    operator = context.operator
    convert_driver_root(context.builder, operator["hostPaths.driverInstallDir"])
    max_unavailable = operator["daemonsets.rollingUpdate.maxUnavailable"]
    if max_unavailable and not any(
        rollout.MAX_UNAVAILABLE_PATH in config.default.settings
        for config in context.selected_configs
    ):
        context.builder.set_value(
            rollout.MAX_UNAVAILABLE_PATH,
            rollout.read_int_or_percent(max_unavailable, "1"),
            max_unavailable,
        )
    if context.uses_dra:
        _convert_dra(context)
    elif context.has_operator:
        operator["draDriver"].mark_not_needed("The chart deploys no GPUCluster.")
        operator["gpuCluster.deployCR"].mark_converted("dra.enabled")
        _convert_toolkit(context)
        _convert_sandbox(context)


def convert_driver_root(builder: PolicyBuilder, root: InputField) -> None:
    if (directory := root.read_string().rstrip("/")) in _DEFAULT_DRIVER_ROOTS:
        root.mark_not_needed("The agent looks for the driver there.")
    else:
        builder.set_value(
            "driver.searchPaths",
            [f"{directory}/{subdirectory}" for subdirectory in _DRIVER_SUBDIRECTORIES],
            root,
        )


def _convert_dra(context: ConversionContext) -> None:
    operator = context.operator
    deployed, domains = operator["clusterPolicy.deployCR"], operator["draDriver.computeDomains"]
    if deployed.read_bool():
        deployed.reject("a ClusterPolicy and a GPUCluster exclude each other; set one to false")
    context.builder.set_value("dra.enabled", True, operator["gpuCluster.deployCR"])
    context.builder.set_value(
        "computeDomains.enabled", domains["enabled"].read_bool(True), domains["enabled"]
    )
    for name, path in _PATH_BY_FEATURE_GATE.items():
        if gate := operator["draDriver.featureGates"][name]:
            context.builder.set_value(path, gate.read_bool(), gate)
    for name in (*_DEVICE_PLUGIN_SECTIONS, *_SANDBOX_SECTIONS):
        operator[name].mark_not_needed("The operator does not use it beside a GPUCluster.")


def _convert_toolkit(context: ConversionContext) -> None:
    toolkit, class_name = context.operator["toolkit"], context.operator["operator.runtimeClass"]
    is_enabled = toolkit["enabled"].read_bool(True)
    context.builder.set_value("toolkit.configureRuntime", is_enabled, toolkit["enabled"])
    variables = toolkit["env"].get_env_variables()
    default_variables = (
        variable for name, variable in variables.items() if name.endswith("_SET_AS_DEFAULT")
    )
    is_default_runtime = any(
        variable["value"].read_string().lower() in ("true", "1") for variable in default_variables
    )
    if is_enabled and (is_default_runtime or not context.operator["cdi.enabled"].read_bool(True)):
        context.add_note(_DEFAULT_RUNTIME_NOTE)
    if not is_enabled:
        toolkit.mark_not_needed("The operator installs no toolkit.")
    if context.operator["cdi.nriPluginEnabled"].read_bool():
        unused = class_name | toolkit["repository"] | toolkit["image"] | toolkit["version"]
        unused.mark_not_needed("With the NRI plugin, no pod names a runtime class.")
        return
    convert_runtime_class(context, class_name, "Image" if is_enabled else "Host")
    if is_enabled:
        _convert_toolkit_image(context.builder, toolkit)


def convert_runtime_class(context: ConversionContext, class_name: InputField, source: str) -> None:
    if class_name.read_string("nvidia") != "nvidia":
        class_name.mark_unsupported(
            "Stoker's runtime class is nvidia. Change the pods that name this one."
        )
    context.builder.set_value(_RUNTIME_PATH, source, class_name)
    context.add_note(
        f"{_RUNTIME_PATH} keeps pods with runtimeClassName: nvidia working. Other "
        "GPU pods do not need it, so take it out if none names that class."
    )


def _convert_toolkit_image(builder: PolicyBuilder, toolkit: InputField) -> None:
    repository, image, version = toolkit["repository"], toolkit["image"], toolkit["version"]
    default_image, _, tag = get_default("toolkit.image").rpartition(":")
    registry, _, name = default_image.rpartition("/")
    name = image.read_string(name)
    if not repository and ":" in name:
        builder.set_value("toolkit.image", name, image)
        return
    release = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", version.read_string())
    if release and tuple(map(int, release.groups())) < _MIN_TOOLKIT_VERSION:
        version.mark_unsupported(
            f"Stoker needs the toolkit 1.19 or later, and takes {tag}. A mirror must have that."
        )
    else:
        tag = version.read_string(tag)
    separator = "@" if tag.startswith("sha256:") else ":"
    reference = f"{repository.read_string(registry).rstrip('/')}/{name}{separator}{tag}"
    builder.set_value("toolkit.image", reference, repository, image, version)


def _convert_sandbox(context: ConversionContext) -> None:
    sandbox = context.operator["sandboxWorkloads"]
    if not sandbox["enabled"].read_bool():
        sandbox["enabled"].mark_converted("passthrough.enabled")
        for name in (
            "sandboxWorkloads.mode",
            "sandboxWorkloads.defaultWorkload",
            *_SANDBOX_SECTIONS,
        ):
            context.operator[name].mark_not_needed("Sandbox workloads are off.")
        return
    if sandbox["mode"].read_choice("kubevirt", "kata") == "kata":
        sandbox.mark_unsupported(
            "Stoker supports passthrough only for KubeVirt. Keep NVIDIA's operator for Kata."
        )
        return
    for name in ("kataSandboxDevicePlugin", "ccManager"):
        context.operator[name].mark_not_needed("It is for Kata, and the sandbox mode is kubevirt.")
    context.builder.set_value("passthrough.enabled", True, sandbox["enabled"], sandbox["mode"])
    default_workload = sandbox["defaultWorkload"]
    workload = default_workload.read_choice("container", "vm-passthrough", "vm-vgpu")
    if workload == "vm-vgpu":
        default_workload.mark_unsupported(
            "Stoker has no vGPU, and would give these nodes' GPUs to containers."
        )
    config = context.add_selected_config()
    config.default.set_value("passthrough.allGPUs", workload == "vm-passthrough", default_workload)
    for name in ("container", "vm-passthrough"):
        config.variants.append(
            ConfigVariant(name, {WORKLOAD_LABEL: name}, builder := PolicyBuilder())
        )
        builder.set_value("passthrough.allGPUs", name == "vm-passthrough")
    context.add_note(
        f"Stoker has no vGPU. Keep nodes with {WORKLOAD_LABEL}=vm-vgpu out of its nodeSelector."
    )
