"""Converts NVIDIA's upgradePolicy to the policy's rollout section."""

from stoker.cli.convert.nvidia.context import ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder

MAX_UNAVAILABLE_PATH = "rollout.maxUnavailable"


def convert_upgrade_policy(
    context: ConversionContext,
    builder: PolicyBuilder,
    policy: InputField,
    *,
    auto_upgrade_default: bool,
) -> None:
    """Convert `policy`. `auto_upgrade_default` is NVIDIA's value for an unset autoUpgrade."""
    auto_upgrade = policy["autoUpgrade"]
    builder.set_value("rollout.paused", not auto_upgrade.read_bool(True), auto_upgrade)
    if not auto_upgrade.read_bool(True):
        context.add_note(
            "autoUpgrade is off, so the rollout is paused. That also pauses the drains "
            "for MIG layouts, DRA and passthrough, `stoker adopt`, GPU resets, runtime "
            "restarts and leaving nodeSelector, until you set rollout.paused to false."
        )
    elif not auto_upgrade and not auto_upgrade_default:
        context.add_note(
            "autoUpgrade is unset, so NVIDIA's operator left a new driver for you to roll out. "
            "Stoker rolls it out, unless you set rollout.paused."
        )
    _convert_max_unavailable(builder, policy["maxParallelUpgrades"], policy["maxUnavailable"])
    waiting = policy["waitForCompletion"]
    timeout = waiting["timeoutSeconds"]
    if waiting["podSelector"] and timeout.read_int():
        builder.set_value("rollout.evictJobsAfterSeconds", timeout.read_int(), timeout)
    else:
        timeout.mark_not_needed("It set no limit on the wait for any pod.")
        context.add_note(
            "A new driver goes to a canary first, and a node's drain evicts no job by default. To "
            "evict jobs, set rollout.evictJobsAfterSeconds."
        )


def read_int_or_percent(field: InputField, default: str) -> int | str:
    text = field.read_string(default).strip()
    return text if text.endswith("%") else field.read_int() if field else int(text)


def _convert_max_unavailable(
    builder: PolicyBuilder, parallel: InputField, unavailable: InputField
) -> None:
    """NVIDIA applies the lower of the two limits, or only `unavailable` if `parallel` is 0."""
    node_count, limit = parallel.read_int(1), read_int_or_percent(unavailable, "25%")
    if node_count < 0:
        parallel.reject("must be a number of nodes, or 0 for no limit")
    if node_count == 0:
        builder.set_value(MAX_UNAVAILABLE_PATH, limit, parallel, unavailable)
    elif isinstance(limit, int):
        builder.set_value(MAX_UNAVAILABLE_PATH, min(node_count, limit), parallel, unavailable)
    else:
        builder.set_value(MAX_UNAVAILABLE_PATH, node_count, parallel)
        if node_count == 1:
            unavailable.mark_not_needed("One node at a time is the lower limit.")
        unavailable.mark_unsupported(
            "Stoker has one limit, and used maxParallelUpgrades for it. If this "
            f"percentage is fewer nodes, set it in {MAX_UNAVAILABLE_PATH}."
        )
