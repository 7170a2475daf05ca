"""Renders the plan as text, limited to about one screen for each pool."""

from collections.abc import Iterable, Iterator, Sequence

from stoker.cli.common import partial_results, rollout_text
from stoker.cli.common.formatting import (
    format_optional_section,
    format_section,
    group_by_message,
    join_blocks,
)
from stoker.cli.plan.report import (
    DriverChange,
    DriverSummary,
    NodeReconfiguration,
    NodeRemoval,
    Plan,
    PodAction,
    PoolPlan,
)
from stoker.core.text import format_count, format_list

_MAX_ITEMS = 8
_IMAGE_FIELDS = {"version", "repository", "image", "precompiled"}


def render_plan(plan: Plan) -> str:
    unknown = (
        f"{format_list(plan.unknown)}: no GPUNode has reported yet, so nothing "
        "is known of their GPUs or drivers. Stoker would install a driver on each GPU node "
        "that has none, unless another GPU stack manages it or adoption.observeOnly is set."
    )
    return join_blocks(
        format_section(
            f"ClusterPolicy {plan.policy}: {_format_headline(plan)}", _format_summary(plan)
        ),
        *(
            format_section(f"Would stall: {explanation.reason}", [explanation.message])
            for explanation in plan.stalls
        ),
        *(
            format_section(f"Warning: {explanation.reason}", [explanation.message])
            for explanation in plan.warnings
        ),
        *(block for pool in plan.pools for block in _render_pool(pool)),
        format_optional_section("Adopted", _format_adoptions(plan)),
        format_optional_section(
            "Drained for MIG, DRA or passthrough", _format_drains(plan.rearrangements)
        ),
        format_optional_section("Pods on those nodes", _format_drained_pods(plan.rearrangements)),
        format_optional_section("Removed from the policy", _format_removals(plan.leaving)),
        format_optional_section("Not known", [unknown] if plan.unknown else []),
        partial_results.render_missing_data("Not checked:", plan.gaps),
    )


def _format_headline(plan: Plan) -> str:
    changes = [change for pool in plan.pools for change in pool.changes]
    counts = {
        "change driver": len({change.node for change in changes if change.before}),
        "be adopted": len(plan.takeovers),
        "get a first driver": sum(not change.before for change in changes),
        "be drained for MIG, DRA or passthrough": len(plan.rearrangements),
        "be removed": len(plan.leaving),
    }
    clauses = [
        f"{format_count(count, 'node')} would {action}" for action, count in counts.items() if count
    ]
    return ", ".join(clauses) or f"no {'known ' * bool(plan.unknown)}node's driver would change"


def _format_summary(plan: Plan) -> Iterator[str]:
    if plan.edited:
        yield f"Sections that differ from the active policy: {', '.join(plan.edited)}."
    if queued := [pool for pool in plan.pools if pool.canaries or pool.waves]:
        together = ", in all pools together; earlier pools go first" if queued[1:] else ""
        yield f"At most {format_count(plan.max_unavailable, 'node')} at a time{together}."
        yield (
            "The order is based on the current pods. A node pulls its image before any "
            "pod is evicted, and starts as soon as the budget allows, even if the "
            "previous wave is unfinished."
        )
    elif plan.rearrangements or any(removal.needs_permit for removal in plan.leaving):
        yield f"At most {format_count(plan.max_unavailable, 'node')} at a time."


def _render_pool(pool: PoolPlan) -> Iterator[list[str]]:
    title = f"Pool {pool.name}" + (f": driver {pool.version}" if pool.version else "")
    lines = _group_and_truncate(
        (change.node, _format_driver_change(change)) for change in pool.changes
    )
    if pool.unchanged:
        lines.append(f"{format_list(pool.unchanged)}: no change.")
    yield format_section(title, lines) if lines or pool.version else []
    yield format_optional_section(f"Order in {pool.name}", _format_rollout_order(pool))
    yield format_optional_section(f"Pods in {pool.name}", _format_pool_pods(pool))
    skipped = ((node.node, f"{node.reason}. {node.message}") for node in pool.left_alone)
    yield format_optional_section(f"Skipped in {pool.name}", _group_and_truncate(skipped))


def _format_adoptions(plan: Plan) -> Iterator[str]:
    yield from _group_and_truncate(
        (adoption.node, " ".join(adoption.steps)) for adoption in plan.takeovers
    )
    if plan.takeovers and set(plan.edited) != {"adoption"}:
        yield (
            "These steps are for the active policy. To see this file's, apply it with "
            "observeOnly still on, and plan again."
        )


def _format_driver_change(change: DriverChange) -> str:
    after = _format_installed_driver(change.after)
    if change.before is None:
        return f"first driver, {after}."
    other_fields = [name for name in change.settings if name not in _IMAGE_FIELDS]
    settings = f", with changed {', '.join(other_fields)}" if other_fields else ""
    if change.before == change.after:
        return f"reloads {after}{settings}."
    return f"from {_format_installed_driver(change.before)} to {after}{settings}."


def _format_installed_driver(installed: DriverSummary) -> str:
    return rollout_text.format_driver(installed.image, installed.module_type)


def _format_rollout_order(pool: PoolPlan) -> Iterator[str]:
    if immediate := [*pool.first_drivers, *pool.at_once]:
        yield f"At once: {_format_node_names(immediate)}."
    if pool.hold and (pool.canaries or pool.waves):
        yield f"{pool.hold.reason}: {pool.hold.message}"
    if pool.canaries:
        yield (
            f"{'Canaries' if pool.canaries[1:] else 'Canary'}: {_format_node_names(pool.canaries)}."
        )
    if pool.soaks_on:
        since = f", since {pool.soaking_since}" if pool.soaking_since else ""
        yield (
            f"Soak: {format_count(pool.soak_seconds, 'second')} on "
            f"{format_list(pool.soaks_on)}{since}."
        )
    waves = [
        f"Wave {number}: {_format_node_names(wave)}." for number, wave in enumerate(pool.waves, 1)
    ]
    yield from _truncate_lines(
        waves, "wave", f" of at most {format_count(pool.max_unavailable, 'node')}"
    )


def _format_pool_pods(pool: PoolPlan) -> Iterator[str]:
    actions = [(change.node, action) for change in pool.changes for action in change.pods]
    yield from _format_pod_actions(actions, pool.evict_jobs_after_seconds)
    if not actions and (pool.canaries or pool.waves):
        yield "No GPU pod was found on the nodes that change."


def _format_pod_actions(
    actions: Sequence[tuple[str, PodAction]], delay_seconds: int | None
) -> Iterator[str]:
    delay = format_count(delay_seconds or 0, "second")
    titles = {
        "Evict": "Evicted",
        "WaitThenEvict": f"Evicted after {delay}",
        "Wait": "Left to finish",
    }
    for action, title in titles.items():
        if pods := [
            f"{pod_action.pod} on {node}"
            for node, pod_action in actions
            if pod_action.action == action
        ]:
            yield f"{title}: {format_list(pods, _MAX_ITEMS)}."
    yield from _group_and_truncate(
        (pod_action.pod, pod_action.refusal) for _, pod_action in actions if pod_action.refusal
    )


def _format_drains(changes: Sequence[NodeReconfiguration]) -> Iterator[str]:
    yield from _group_and_truncate(
        (change.node, _format_reconfiguration(change)) for change in changes
    )
    yield from _group_and_truncate(
        (change.node, f"{change.hold.reason}: {change.hold.message}")
        for change in changes
        if change.hold
    )
    yield from _group_and_truncate(
        (
            change.node,
            f"If on a GPU that changes, {change.blocker.reason}: {change.blocker.message}",
        )
        for change in changes
        if change.blocker
    )
    if changes:
        yield "They share rollout.maxUnavailable with driver changes."
    if changes[1:]:
        canaries = format_count(min(change.canary_nodes for change in changes), "node")
        yield f"A new configuration starts on {canaries}, and a failure there stops the others."
    if len(orders := sorted({change.order for change in changes})) > 1:
        groups = (
            format_list([change.node for change in changes if change.order == order])
            for order in orders
        )
        yield f"By rollout.order, for the same change: {', then '.join(groups)}."
    if any(change.layout for change in changes):
        yield "A node that its layout does not fit reports LayoutRefused, and keeps its pods."


def _format_reconfiguration(change: NodeReconfiguration) -> str:
    clauses = [_format_mig_or_dra_change(change)] if change.layout or change.dra is not None else []
    if change.set_aside:
        clauses.append(f"reserves {format_list(change.set_aside, _MAX_ITEMS)} for passthrough.")
    return " It ".join(clauses)


def _format_mig_or_dra_change(change: NodeReconfiguration) -> str:
    dra_clause = f"moves to {'DRA' if change.dra else 'the device plugin'}"
    if change.dra is not None:
        return (
            f"{dra_clause}, with the MIG layout {change.layout}."
            if change.layout
            else f"{dra_clause}."
        )
    if change.set_aside:
        return f"gets the MIG layout {change.layout}."
    gpus = f"GPU{'s' * (len(change.gpus) > 1)} {format_list([*map(str, change.gpus)], _MAX_ITEMS)}"
    return f"gets the MIG layout {change.layout}, which changes {gpus}."


def _format_drained_pods(changes: Sequence[NodeReconfiguration]) -> Iterator[str]:
    actions_by_delay: dict[int | None, list[tuple[str, PodAction]]] = {}
    for change in changes:
        actions = actions_by_delay.setdefault(change.evict_jobs_after_seconds, [])
        actions += [(change.node, action) for action in change.pods]
    for seconds, actions in actions_by_delay.items():
        yield from _format_pod_actions(actions, seconds)
    if any(change.pods and change.dra is None for change in changes):
        yield "A pod on a GPU that does not change stays."
    if any(change.pods and change.dra is not None for change in changes):
        yield (
            "After a move to DRA, pods need a claim or, from Kubernetes 1.36, a limit on "
            "nvidia.com/gpu, which is then a whole GPU. After a move back, they need a GPU limit."
        )


def _format_removals(removals: Sequence[NodeRemoval]) -> Iterator[str]:
    yield from _group_and_truncate((removal.node, _format_removal(removal)) for removal in removals)
    yield from _group_and_truncate(
        (removal.node, f"{removal.hold.reason}: {removal.hold.message}")
        for removal in removals
        if removal.hold
    )
    if any(removal.needs_permit for removal in removals):
        yield "Each stays in service until rollout.maxUnavailable allows its removal."


def _format_removal(removal: NodeRemoval) -> str:
    if removal.loses is None:
        wait = (
            f" It waits for {format_list(removal.waits_for)} to end." if removal.waits_for else ""
        )
        return f"Stoker stops advertising the GPUs, and unloads no driver.{wait}"
    wait = f", after waiting for {format_list(removal.waits_for)}" if removal.waits_for else ""
    return f"loses its driver, {removal.loses.image}{wait}. No pod is evicted."


def _format_node_names(changes: Sequence[DriverChange]) -> str:
    return format_list([change.node for change in changes], _MAX_ITEMS)


def _group_and_truncate(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return _truncate_lines(group_by_message(pairs), "case")


def _truncate_lines(lines: list[str], noun: str, suffix: str = "") -> list[str]:
    if not (omitted := lines[_MAX_ITEMS:]):
        return lines
    return [
        *lines[:_MAX_ITEMS],
        f"And {format_count(len(omitted), f'more {noun}')}{suffix}; -o json lists all.",
    ]
