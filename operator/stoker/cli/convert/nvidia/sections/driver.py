"""Selects each node's driver settings: those of the operator, or those of an NVIDIADriver."""

from stoker.cli.convert.nvidia.context import ConfigVariant, ConversionContext, LabelSelectedConfig
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder
from stoker.cli.convert.nvidia.sections import driver_config, rollout

_CHART_DRIVER_KEYS = ("deployDefaultCR", "driverType", "nodeSelector")
_ALL_GPU_NODES_SELECTOR = {"nvidia.com/gpu.present": "true"}
_DRIVER_DEPENDENT_LABELS = (
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.family",
    "nvidia.com/gpu.memory",
)
_NO_VGPU_MESSAGE = (
    "Stoker has no vGPU, and installs no driver on these nodes. Keep NVIDIA's operator for them."
)


def convert_drivers(context: ConversionContext) -> None:
    operator_driver, objects = context.operator["driver"], context.inputs.drivers
    if not context.has_operator and not objects:
        return
    config = context.add_selected_config()
    uses_crd = operator_driver["useNvidiaDriverCRD"] | operator_driver["nvidiaDriverCRD.enabled"]
    if not operator_driver["enabled"].read_bool(True):
        config.default.set_value("driver.enabled", False, operator_driver["enabled"])
        for unused in (operator_driver, *objects.values()):
            unused.mark_not_needed("The operator installs no driver.")
    elif uses_crd.read_bool(context.uses_dra or not context.has_operator):
        _convert_driver_objects(context, config, uses_crd)
    else:
        config.default.set_value("driver.enabled", True, operator_driver["enabled"])
        uses_crd.mark_not_needed("Pools replace NVIDIADrivers.")
        chart_fields = (operator_driver["nvidiaDriverCRD"][key] for key in _CHART_DRIVER_KEYS)
        for unused in (*chart_fields, *objects.values()):
            unused.mark_not_needed("The operator is not set to use NVIDIADrivers.")
        driver_config.convert_driver_config(context, config.default, operator_driver)
        rollout.convert_upgrade_policy(
            context,
            config.default,
            operator_driver["upgradePolicy"],
            auto_upgrade_default=context.uses_chart_defaults,
        )


def _convert_driver_objects(
    context: ConversionContext, config: LabelSelectedConfig, uses_crd: InputField
) -> None:
    drivers = dict(context.inputs.drivers)
    chart_driver = context.inputs.get_root(InputFormat.OPERATOR_VALUES)["driver"]
    deploys_default = chart_driver["nvidiaDriverCRD.deployDefaultCR"]
    if context.inputs.has_format(InputFormat.OPERATOR_VALUES) and deploys_default.read_bool(True):
        drivers["default"] = drivers.get("default", InputField()) | chart_driver
    else:
        chart_driver["nvidiaDriverCRD"]["driverType"].mark_not_needed(
            "The chart makes no NVIDIADriver."
        )
    if not drivers:
        uses_crd.mark_unsupported(
            "No NVIDIADriver was given, so the policy installs no driver. Add the output of "
            "`kubectl get nvidiadrivers -o yaml` to the input."
        )
    (uses_crd | deploys_default).mark_not_needed("Pools replace NVIDIADrivers.")
    context.operator["driver.enabled"].mark_converted("driver.enabled")
    default_drivers = [driver for driver in drivers.values() if not _read_selector(driver)]
    if default_drivers:
        _convert_driver(
            context,
            config.default,
            InputField(
                tuple(location for driver in default_drivers for location in driver.locations)
            ),
        )
    else:
        config.default.set_value("driver.enabled", False)
        context.add_note(
            "No NVIDIADriver is for every node, so nodes outside the pools get no driver."
        )
    for name, driver in sorted(drivers.items()):
        if selector := _read_selector(driver):
            _convert_pool_driver(
                context, config, ConfigVariant(name, selector, PolicyBuilder()), driver
            )
    unused = context.inputs.get_root(InputFormat.CLUSTER_POLICY)["driver"]
    (unused if "default" in drivers else unused | chart_driver).mark_not_needed(
        "The operator takes the driver's settings from NVIDIADrivers."
    )


def _get_selector_field(driver: InputField) -> InputField:
    return driver["nodeSelector"] | driver["nvidiaDriverCRD.nodeSelector"]


def _read_selector(driver: InputField) -> dict[str, str]:
    labels = _get_selector_field(driver).read_mapping()
    return {} if labels == _ALL_GPU_NODES_SELECTOR else labels


def _convert_pool_driver(
    context: ConversionContext,
    config: LabelSelectedConfig,
    variant: ConfigVariant,
    driver: InputField,
) -> None:
    if driver["default"].read_bool():
        driver["default"].reject("the default NVIDIADriver can have no nodeSelector; remove one")
    if not PolicyBuilder().set_value("nodeSelector", variant.selector):
        _get_selector_field(driver).reject("must be at most 16 labels, with valid names and values")
    _get_selector_field(driver).mark_converted("pools[].nodeSelector")
    for label in variant.selector:
        if label in _DRIVER_DEPENDENT_LABELS or label in _ALL_GPU_NODES_SELECTOR:
            context.add_note(
                f"{variant.name} selects on {label}, which a new node may not have before its "
                "driver is chosen. Select on a label that it has from the start."
            )
    builder = variant.builder
    _convert_driver(context, builder, driver)
    if config.default.get("driver.image") and not builder.get("driver.image"):
        tag = "{branch}-{kernel}-{os}" if builder.get("driver.precompiled") else "{version}-{os}"
        builder.set_value("driver.image", f"{builder.get('driver.repository')}:{tag}")
    config.variants.append(variant)
    context.add_note(
        "Each NVIDIADriver had its own limit on upgrades. The policy's "
        "rollout.maxUnavailable applies to all pools together, and a pool's can only be "
        "lower."
    )


def _convert_driver(context: ConversionContext, builder: PolicyBuilder, driver: InputField) -> None:
    driver_type = driver["driverType"] | driver["nvidiaDriverCRD.driverType"]
    if driver_type.read_choice("gpu", "vgpu", "vgpu-host-manager") != "gpu":
        builder.set_value("driver.enabled", False)
        driver.mark_unsupported(_NO_VGPU_MESSAGE)
        return
    builder.set_value("driver.enabled", True, driver_type)
    (driver["default"] | _get_selector_field(driver)).mark_not_needed(
        "The policy's own driver is for the nodes that are in no pool."
    )
    driver_config.convert_driver_config(context, builder, driver)
    rollout.convert_upgrade_policy(
        context, builder, driver["upgradePolicy"], auto_upgrade_default=True
    )
