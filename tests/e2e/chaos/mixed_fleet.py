"""A fleet with one node each for time-slicing, MIG and DRA, and the steps of its random walk."""

import itertools
import random
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from stoker_lab.cluster import NodeSpec
from tests.e2e.chaos.harness import BUDGET, ChaosHarness
from tests.e2e.chaos.proxy import FREQUENT_FAULTS
from tests.e2e.chaos.snapshot import PRODUCT_LABEL, is_running
from tests.e2e.drivers.cluster import INITIAL_VERSION, select_node
from tests.support.cluster import get_condition, make_policy

SHARED_NODE, MIG_NODE, DRA_NODE = "home", "a100", "hgx"
INSTANCE_COUNTS = {"all-3g.20gb": 2, "all-2g.10gb": 3}
REPLICA_COUNTS = (2, 3)
DRIVER_VERSIONS = (INITIAL_VERSION, "580.105.08")
_CLAIM_PROFILE, _CLAIM_COUNT = "3g.40gb", 2
_MAX_WRITES_BEFORE_FAULT = 12
_IDLE_SECONDS = 3
_LAYOUT_FAULT = "error=nvmlGpuInstanceCreateComputeInstance"
_unique_numbers = itertools.count(1)


@dataclass
class Settings:
    replica_count: int = REPLICA_COUNTS[0]
    layout: str = next(iter(INSTANCE_COUNTS))
    versions: dict[str, str] = field(
        default_factory=lambda: dict.fromkeys((MIG_NODE, DRA_NODE), INITIAL_VERSION)
    )
    is_paused: bool = False

    def build_spec(self):
        """The MIG pool gets each driver first: a reload leaves its GPU with no instance to test."""
        shared_pool = {
            "name": "shared",
            "nodeSelector": {PRODUCT_LABEL: "Tesla-T4"},
            "sharing": {"replicas": self.replica_count},
        }
        mig_pool = {
            "name": "mig",
            "nodeSelector": select_node(MIG_NODE),
            "driver": {"version": self.versions[MIG_NODE]},
            "mig": {"strategy": "single", "layout": self.layout},
        }
        dra_pool = {
            "name": "dra",
            "nodeSelector": select_node(DRA_NODE),
            "driver": {"version": self.versions[DRA_NODE]},
            "dra": {"enabled": True, "dynamicMIG": True},
            "rollout": {"order": 1},
        }
        rollout = {"maxUnavailable": BUDGET, "canary": {"soakSeconds": 0}, "paused": self.is_paused}
        return {"rollout": rollout, "pools": [shared_pool, mig_pool, dra_pool]}

    def get_pod_counts(self):
        """Return how many GPU pods fit on each node."""
        return {
            SHARED_NODE: self.replica_count,
            MIG_NODE: INSTANCE_COUNTS[self.layout],
            DRA_NODE: _CLAIM_COUNT,
        }


class MixedFleetHarness(ChaosHarness):
    nodes = (
        NodeSpec(SHARED_NODE, "t4:1", runtime="containerd2"),
        NodeSpec(MIG_NODE, "a100:1", bare=True, runtime="containerd2"),
        NodeSpec(DRA_NODE, "h100:1", bare=True),
    )
    gpu_nodes = (SHARED_NODE, MIG_NODE, DRA_NODE)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.settings = Settings()

    def reset_cluster(self):
        self.settings = Settings()
        self.clear_faults()
        super().reset_cluster()

    def apply_settings(self):
        self.apply(make_policy(self.settings.build_spec()))

    def has_converged(self):
        self.assert_reconciled()
        counts, drivers = self.settings.get_pod_counts(), self.get_loaded_drivers()
        assert {name: drivers[name][0] for name in self.settings.versions} == self.settings.versions
        assert self.get("gpunode", DRA_NODE)["status"].get("dra")
        assert get_condition(self.get("gpupolicy", "default"), "Stalled")["status"] == "False"
        return all(self.get_allocatable(name) == counts[name] for name in (SHARED_NODE, MIG_NODE))

    def start_workloads(self):
        """Start more pods than fit, so that any device that is advertised twice is taken."""
        self.exemptions.replica_limits[SHARED_NODE] = max(REPLICA_COUNTS)
        selector = f"device.attributes['gpu.nvidia.com'].profile == '{_CLAIM_PROFILE}'"
        request = {
            "deviceClassName": "mig.nvidia.com",
            "selectors": [{"cel": {"expression": selector}}],
        }
        self.apply(
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "ResourceClaimTemplate",
                "metadata": {"name": "instance"},
                "spec": {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}},
            }
        )
        self.start_deployment(SHARED_NODE, replicas=max(REPLICA_COUNTS) + 1)
        self.start_deployment(MIG_NODE, replicas=max(INSTANCE_COUNTS.values()) + 1)
        self.start_deployment(DRA_NODE, replicas=_CLAIM_COUNT + 1, claim_template="instance")
        self.wait_for_workloads()

    def wait_for_workloads(self):
        """Wait until the fleet has converged, and a pod runs on every device."""

        def is_fully_used():
            pods = filter(is_running, self.list_objects("pod", fields="status.phase=Running"))
            counts = Counter(pod["spec"]["nodeName"] for pod in pods)
            assert counts >= Counter(self.settings.get_pod_counts()), counts
            return True

        self.wait_until(lambda: self.has_converged() and is_fully_used())

    def wait_for_writes(self, write_count):
        """Wait for `write_count` writes by Stoker, or until it has been idle for a few seconds."""
        last_count, started_at = self.proxy.write_count + write_count, time.monotonic()
        self.wait_until(
            lambda: (
                self.proxy.write_count >= last_count
                or time.monotonic() - max(started_at, self.proxy.last_write_at) > _IDLE_SECONDS
            )
        )


# A change edits `harness.settings` and yields. The walk then applies them and injects a fault.
# After that, the change waits for its expected result, and leaves settings with which the fleet
# works.


@contextmanager
def change_sharing(harness, generator):
    harness.settings.replica_count = _get_other(REPLICA_COUNTS, harness.settings.replica_count)
    yield
    if harness.settings.replica_count == min(REPLICA_COUNTS):
        # The GPU takes no pod until its running pods fit the new count, so one has to end.
        harness.wait_until(lambda: harness.get_allocatable(SHARED_NODE) == 0)
        pod, *_ = harness.list_objects(
            "pod", fields=f"spec.nodeName={SHARED_NODE},status.phase=Running"
        )
        harness.exemptions.evictable_nodes = {SHARED_NODE}
        harness.kubectl("delete", "pod", pod["metadata"]["name"])


@contextmanager
def change_layout(harness, generator):
    harness.exemptions.evictable_nodes = {MIG_NODE}
    harness.settings.layout = _get_other(INSTANCE_COUNTS, harness.settings.layout)
    yield


@contextmanager
def apply_failing_layout(harness, generator):
    """Neither the new layout nor the old one can be created until the fault is cleared."""
    old_layout = harness.settings.layout
    harness.inject_fault(MIG_NODE, _LAYOUT_FAULT, gpu=0)
    with change_layout(harness, generator):
        yield
    harness.wait_until(lambda: harness.get("gpunode", MIG_NODE)["status"].get("layoutFailure"))
    harness.clear_faults()
    if generator.random() < 0.5:
        harness.settings.layout = old_layout
    else:
        retry = f"stoker.dev/retry={next(_unique_numbers)}"
        harness.kubectl("annotate", "gpupolicy", "default", "--overwrite", retry)


@contextmanager
def upgrade_drivers(harness, generator):
    versions = harness.settings.versions
    harness.exemptions.evictable_nodes = set(versions)
    harness.settings.versions = dict.fromkeys(
        versions, _get_other(DRIVER_VERSIONS, versions[MIG_NODE])
    )
    yield


def roll_out_bad_driver_to_both_pools(harness, generator):
    return _roll_out_bad_driver(harness, "cuda", MIG_NODE, DRA_NODE)


def roll_out_bad_driver_to_dra_pool(harness, generator):
    return _roll_out_bad_driver(harness, generator.choice(("cuda", "build")), DRA_NODE)


@contextmanager
def _roll_out_bad_driver(harness, failure, canary, *other_nodes):
    """Only `canary` may be disturbed, and it must recover before the policy is corrected."""
    good_versions, version = harness.settings.versions, f"580.{next(_unique_numbers)}.1"
    harness.lab.publish_driver(version, os="ubuntu24.04", fails=failure)
    harness.exemptions.evictable_nodes = {canary}
    harness.settings.versions = good_versions | dict.fromkeys((canary, *other_nodes), version)
    yield

    def is_rolled_back():
        stalled = get_condition(harness.get("gpupolicy", "default"), "Stalled")
        assert stalled.get("reason") == "RolloutStopped", stalled
        gpu_node = harness.get("gpunode", canary)
        assert get_condition(gpu_node, "Ready").get("status") == "True", gpu_node["status"]
        installer_spec = gpu_node["spec"]["installer"]
        return (
            installer_spec["step"] == "Serve"
            and harness.get_loaded_drivers()[canary][0] == good_versions[canary]
        )

    harness.wait_until(is_rolled_back)
    harness.settings.versions = good_versions


def _get_other(choices, current):
    return next(choice for choice in choices if choice != current)


# A fault is injected while a change is in progress.


def _lose_state_files(harness, generator, node):
    command = generator.choice(("truncate -s0", "truncate -s20", "rm -f"))
    harness.exemptions.killed_agent_nodes = {node}
    pod = harness.wait_for_stoker_pod("agent", node)
    harness.send_signal(pod, "SIGSTOP")  # A running agent would rewrite the files.
    files = "$(find /var/lib/stoker /var/run/cdi -maxdepth 1 -name '*.json')"
    harness.lab.exec(node, "sh", "-c", f"{command} {files}")
    harness.kubectl("delete", "pod", "-nstoker", pod["metadata"]["name"], "--grace-period=1")
    old_uid = pod["metadata"]["uid"]
    harness.wait_until(lambda: harness.get("gpunode", node)["status"]["agent"]["podUID"] != old_uid)


def lose_state_on_shared_node(harness, generator):
    _lose_state_files(harness, generator, SHARED_NODE)


def lose_state_on_mig_node(harness, generator):
    _lose_state_files(harness, generator, MIG_NODE)


def lose_state_on_dra_node(harness, generator):
    _lose_state_files(harness, generator, DRA_NODE)


def black_hole_connections(harness, generator):
    harness.call_in_proxy_loop(harness.proxy.black_hole_connections)
    harness.wait_until(lambda: harness.proxy.fault_counts["black hole"])


def inject_api_errors(harness, generator):
    harness.proxy.fault_rates = FREQUENT_FAULTS


def pause_rollout(harness, generator):
    harness.settings.is_paused = True
    harness.apply_settings()
    harness.wait_until(lambda: get_condition(harness.get("gpupolicy", "default"), "Reconciling"))
    harness.wait_for_writes(_MAX_WRITES_BEFORE_FAULT)
    harness.settings.is_paused = False
    harness.apply_settings()


CHANGES = (
    change_sharing,
    change_layout,
    apply_failing_layout,
    upgrade_drivers,
    roll_out_bad_driver_to_both_pools,
    roll_out_bad_driver_to_dra_pool,
)
FAULTS = (
    lose_state_on_shared_node,
    lose_state_on_mig_node,
    lose_state_on_dra_node,
    black_hole_connections,
    inject_api_errors,
    pause_rollout,
)


def plan_walk(seed):
    """Return every change once, in random order, each paired with a different fault."""
    generator = random.Random(seed)
    changes, faults = (generator.sample(options, len(options)) for options in (CHANGES, FAULTS))
    return list(zip(changes, faults, strict=True))


def run_step(harness, seed, change, fault=None):
    generator = random.Random(f"{seed} {change.__name__}")
    with harness.inject_api_faults(
        harness.proxy.fault_rates
    ):  # Ends the API errors that `fault` may start.
        with change(harness, generator):
            harness.apply_settings()
            if fault:
                harness.wait_for_writes(generator.randrange(_MAX_WRITES_BEFORE_FAULT))
                fault(harness, generator)
        harness.apply_settings()
        harness.wait_for_workloads()
    harness.exemptions.evictable_nodes = set()
    harness.exemptions.killed_agent_nodes = set()
