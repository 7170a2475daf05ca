"""Converts one driver's configuration from a ClusterPolicy, chart values or an NVIDIADriver."""

from stoker.cli.convert.nvidia.context import ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder
from stoker.components.driver.builds import DEFAULT_VERSION

_MODULE_BY_FILE_NAME = {
    "nvidia.conf": "nvidia",
    "nvidia-uvm.conf": "uvm",
    "nvidia-modeset.conf": "modeset",
    "nvidia-peermem.conf": "peermem",
}
_PROXY_FIELDS = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy", "NO_PROXY": "noProxy"}
_CREDENTIAL_MESSAGE = (
    "It is or may be a credential, and a policy is not secret. Put it in a Secret in Stoker's "
    "namespace, and name that in driver.access.secretEnv."
)


def convert_driver_config(
    context: ConversionContext, builder: PolicyBuilder, driver: InputField
) -> None:
    _convert_image(context, builder, driver)
    _convert_kernel_modules(context, builder, driver)
    _convert_repository_access(context, builder, driver)
    for name, variable in driver["env"].get_env_variables().items():
        _convert_env_variable(context, builder, name, variable)
    precompiled, rdma = driver["usePrecompiled"], driver["rdma.enabled"]
    builder.set_value("driver.precompiled", precompiled.read_bool(), precompiled)
    builder.set_value("driver.rdma", "Peermem" if rdma.read_bool() else "Disabled", rdma)


def _convert_image(context: ConversionContext, builder: PolicyBuilder, driver: InputField) -> None:
    repository, image, version = driver["repository"], driver["image"], driver["version"]
    name = image.read_string("driver")
    if repository or "/" not in name:
        name = f"{repository.read_string('nvcr.io/nvidia').rstrip('/')}/{name}"
    if version.read_string().startswith("sha256:"):
        builder.set_value(
            "driver.image", f"{name}@{version.read_string()}", repository, image, version
        )
    elif ":" in name.rpartition("/")[2]:
        builder.set_value("driver.image", name, repository, image)
    else:
        builder.set_value("driver.repository", name, repository, image)
    if version and not version.read_string().startswith("sha256:"):
        builder.set_value("driver.version", version.read_string().strip(), version)
    else:
        context.add_note(
            "No driver version is given, so NVIDIA's release or the image chose it. Stoker's "
            f"default is {DEFAULT_VERSION}, which may be older: to keep the version that you run, "
            "set driver.version."
        )


def _convert_kernel_modules(
    context: ConversionContext, builder: PolicyBuilder, driver: InputField
) -> None:
    module_type, deprecated_flag = driver["kernelModuleType"], driver["useOpenKernelModules"]
    if deprecated_flag.read_bool() and not module_type:
        builder.set_value("driver.moduleType", "Open", deprecated_flag)
    else:
        builder.set_value(
            "driver.moduleType",
            module_type.read_choice("auto", "open", "proprietary").title(),
            module_type,
        )
        deprecated_flag.mark_not_needed("kernelModuleType has replaced it.")
    reference = driver["kernelModuleConfig.name"]
    if (files := context.resolve_config_map(reference)) is None:
        return
    reference.mark_converted("driver.moduleParameters")
    for name, file in files.get_children().items():
        if name not in _MODULE_BY_FILE_NAME:
            file.mark_unsupported(
                f"Stoker takes parameters only from {', '.join(_MODULE_BY_FILE_NAME)}."
            )
            continue
        lines = (line.partition("#")[0] for line in file.read_string().splitlines())
        parameters = [word for line in lines for word in line.split()]
        builder.set_value(f"driver.moduleParameters.{_MODULE_BY_FILE_NAME[name]}", parameters, file)


def _convert_repository_access(
    context: ConversionContext, builder: PolicyBuilder, driver: InputField
) -> None:
    mirror = driver["repoConfig.configMapName"] | driver["repoConfig.name"]
    for kind, reference, path in (
        ("ConfigMap", mirror, "driver.access.mirrorConfigMap"),
        ("ConfigMap", driver["certConfig.name"], "driver.access.caConfigMap"),
        ("Secret", driver["secretEnv"], "driver.access.secretEnv"),
    ):
        if reference and builder.set_value(path, reference.read_string(), reference):
            context.add_copy_note(kind, reference.read_string(), path)
    path = "driver.access.imagePullSecrets"
    for item in driver["imagePullSecrets"].get_items():
        is_object = any(isinstance(location.value, dict) for location in item.locations)
        secret = item["name"] if is_object else item
        if secret and builder.extend_value(path, [secret.read_string()], secret):
            context.add_copy_note("Secret", secret.read_string(), path)


def _convert_env_variable(
    context: ConversionContext, builder: PolicyBuilder, name: str, variable: InputField
) -> None:
    value, origins = variable["value"].read_string(), (variable["name"], variable["value"])
    proxy = _PROXY_FIELDS.get(name.upper())
    if variable["valueFrom"] or context.parsers.is_secret(name, value):
        variable.mark_unsupported(_CREDENTIAL_MESSAGE)
    elif not proxy:
        builder.extend_value("driver.env", {name: value}, *origins)
    elif value:
        builder.set_value(f"driver.access.proxy.{proxy}", value, *origins)
    else:
        variable["name"].mark_not_needed("It has no value.")
