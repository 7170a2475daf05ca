"""A lab with a fault-injecting API proxy, and a monitor that checks the invariants."""

import asyncio
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext, suppress
from itertools import cycle

from aiohttp import web

from stoker_lab import images
from stoker_lab.cluster import Lab, NodeSpec
from tests.e2e.chaos.invariants import InvariantChecker
from tests.e2e.chaos.monitor import InvariantMonitor
from tests.e2e.chaos.proxy import NO_FAULTS, FaultInjectionProxy
from tests.e2e.drivers.cluster import INITIAL_VERSION, DriverCluster
from tests.support.cluster import KUBERNETES, MINOR, get_condition, make_policy
from tests.support.lab import FAST_RESTART_OPTIONS
from tests.support.waiting import wait_until

BUDGET = 1
GPU_NODES = ("hgx", "spark")
BASE_SPEC = {
    "driver": {"version": INITIAL_VERSION},
    # Both nodes are canaries, so that the budget alone keeps them from changing together.
    "rollout": {"maxUnavailable": BUDGET, "canary": {"nodes": 2, "soakSeconds": 0}},
    "nodeSelector": {"gpus": "yes"},
}
_TIMEOUT_SECONDS = 900
_QUIET_SECONDS = 17
# Each write of a crashing controller takes two restarts.
_CRASH_GRACE_FACTOR = 4


class InvariantViolationError(Exception):
    """Not an AssertionError, which a wait would retry."""


@contextmanager
def _run_in_thread(coroutine, context=nullcontext):
    """Run `coroutine` in a new thread and event loop, until the block exits."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run_loop():
        with context(), suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        yield loop, task
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        for pending_task in asyncio.all_tasks(loop):
            pending_task.cancel()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


@contextmanager
def start_harness(harness_class, directory):
    with (
        Lab.up(
            harness_class.nodes,
            directory,
            KUBERNETES,
            node_status_seconds=1,
            **FAST_RESTART_OPTIONS,
        ) as lab,
        attach_harness(harness_class, lab) as harness,
    ):
        yield harness


@contextmanager
def attach_harness(harness_class, lab):
    """Start the proxy and the invariant monitor in a running `lab`, and install Stoker."""
    proxy, monitor, listening = FaultInjectionProxy(lab), InvariantMonitor(lab), threading.Event()
    with (
        _run_in_thread(proxy.serve(listening), lab.network) as proxy_thread,
        _run_in_thread(monitor.run()) as monitor_thread,
    ):
        assert listening.wait(30), proxy_thread[1]
        lab.kubectl("label", "node", *harness_class.gpu_nodes, "gpus=yes")
        harness = harness_class(
            lab, proxy, monitor, proxy_thread[0], (proxy_thread[1], monitor_thread[1])
        )
        harness.install()
        yield harness


class ChaosHarness(DriverCluster):
    nodes = (
        NodeSpec("home", "cpu"),
        NodeSpec("hgx", "h100:2", bare=True),
        NodeSpec("spark", "gb10", bare=True, runtime="containerd2"),
    )
    gpu_nodes = GPU_NODES

    def __init__(self, lab, proxy, monitor, loop, tasks):
        super().__init__(lab)
        self.proxy, self.monitor = proxy, monitor
        self.needs_reset = False
        self._loop, self._tasks = loop, tasks
        self._has_modified_image = False

    @property
    def exemptions(self):
        return self.monitor.checker.exemptions

    def prepare_test(self):
        if self.needs_reset or self.monitor.checker.violations:
            self.reset_cluster()
        if self._has_modified_image:
            self._install_image()
            self._has_modified_image = False

    def reset_cluster(self):
        """Delete the workloads and the policy without checking invariants, then resume checking."""
        self.kubectl("delete", "deployments,pods", "--all", "--cascade=foreground")
        if MINOR >= 34:
            self.kubectl("delete", "resourceclaims", "--all")
        self.kubectl("delete", "gpupolicy", "default", "--ignore-not-found", "--timeout=300s")
        wait_until(
            lambda: not self.list_objects("daemonset", "stoker") + self.list_objects("gpunode")
        )
        self.monitor.checker = InvariantChecker()
        self.needs_reset = False

    def install_package(self, package):
        """Replace Stoker with the modified source in `package`, for the current test."""
        self.reset_cluster()
        self.lab.import_image(image := images.operator_image(package=package))
        self.needs_reset = self._has_modified_image = True
        self._install_image(f"--set-string=image.repository={image.name},image.tag={image.tag}")

    def _install_image(self, *options):
        self.install(*options)
        self.wait_for_stoker_pod("controller")  # The old controller has exited.

    def call_in_proxy_loop(self, function, *arguments):
        self._loop.call_soon_threadsafe(function, *arguments)

    def wait_until(self, check):
        """Like `wait_until`, with a longer timeout for crashes. A violation raises at once."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            self.check_invariants()
            try:
                if result := check():
                    return result
                last_error = AssertionError(f"{check.__qualname__} still gives {result!r}")
            except AssertionError as error:
                last_error = error
            if time.monotonic() > deadline:
                raise last_error
            time.sleep(0.2)

    def check_invariants(self):
        for task in self._tasks:
            assert not task.done(), task.exception()
        if violations := self.monitor.checker.violations:
            raise InvariantViolationError("; ".join(violations))

    def apply_spec(self, spec):
        self.apply(make_policy(BASE_SPEC | spec))

    def apply_spec_and_wait(self, spec):
        self.apply_spec(spec)
        return self.wait_for_convergence()

    def wait_for_convergence(self):
        return self.wait_until(self.has_converged)

    def assert_reconciled(self):
        """Assert that the policy and every GPUNode are reconciled, and return the policy."""
        item = self.get("gpupolicy", "default")
        for resource in (item, *self.list_objects("gpunode")):
            states = [
                get_condition(resource, kind).get("status") for kind in ("Ready", "Reconciling")
            ]
            assert states == ["True", "False"], resource.get("status")
        return item

    def has_converged(self):
        item = self.assert_reconciled()
        status, version = item["status"], item["spec"]["driver"]["version"]
        assert (status["readyNodes"], status["rollout"]) == (2, "2/2 Complete"), status
        return {self.get_loaded_drivers()[node][0] for node in GPU_NODES} == {version}

    def remove_policy(self):
        self.delete_deployments()
        self.kubectl("delete", "gpupolicy", "default", "--wait=false", "--ignore-not-found")
        self.wait_until(lambda: not self.get("gpupolicy", "default"))
        self.wait_until(
            lambda: not self.list_objects("daemonset", "stoker") + self.list_objects("gpunode")
        )
        assert [self.get_managed_keys(node_spec.name) for node_spec in self.nodes] == [set()] * len(
            self.nodes
        )
        assert [self.get_loaded_drivers()[node][0] for node in GPU_NODES] == [None, None]

    def start_deployments(self):
        """Start a pod on each GPU, and one more on each node that stays Pending."""
        for node in GPU_NODES:
            self.start_deployment(node, replicas=len(self.lab.host(node).gpus) + 1)
        self.wait_for_deployments()

    def wait_for_deployments(self):
        def list_nodes_with_pods():
            pods = self.list_objects("pod", fields="status.phase=Running")
            return {
                pod["spec"]["nodeName"]
                for pod in pods
                if "deletionTimestamp" not in pod["metadata"]
            }

        self.wait_until(lambda: list_nodes_with_pods() == set(GPU_NODES))

    def delete_deployments(self):
        with self.allow_evictions(*self.gpu_nodes):
            self.kubectl("delete", "deployments", "--all", "--cascade=foreground")

    @contextmanager
    def allow_evictions(self, *nodes):
        self.exemptions.evictable_nodes = set(nodes)
        try:
            yield
        finally:
            self.exemptions.evictable_nodes = set()

    @contextmanager
    def inject_api_faults(self, fault_rates):
        self.proxy.fault_rates = fault_rates
        try:
            yield
        finally:
            self.proxy.fault_rates = NO_FAULTS

    @contextmanager
    def isolate_node(self, node):
        network = f"10.244.{[node_spec.name for node_spec in self.nodes].index(node) + 1}."
        self.proxy.isolated_networks.add(network)
        self.end_watches(network)
        try:
            yield
        finally:
            self.proxy.isolated_networks.discard(network)

    def end_watches(self, network=""):
        self.call_in_proxy_loop(self.proxy.end_watches, network)

    @contextmanager
    def crash_controller_at_writes(self):
        """Kill each controller process at its first write, alternately before and after it.

        Each path alternates separately, or a write that always came second would get only one case.
        """
        crashes, kill_lock = [], asyncio.Lock()
        moments = defaultdict(lambda: cycle(("before", "after")))

        async def crash_at_write(request, forward):
            if not kill_lock.locked() and request.transport:
                async with kill_lock:
                    moment = next(moments[request.method, request.path])
                    if moment == "after":
                        await forward()
                    crashes.append(f"{moment} {request.method} {request.path}")
                    await asyncio.to_thread(self._kill_controller)
            async with kill_lock:
                return web.Response(status=503)

        self.proxy.around_write = crash_at_write
        self.exemptions.grace_factor = _CRASH_GRACE_FACTOR
        try:
            yield crashes
        finally:
            self.proxy.around_write = None
            self.exemptions.grace_factor = 1

    def _kill_controller(self):
        listing = (
            "ctr",
            "containers",
            "list",
            "-q",
            'labels."io.kubernetes.container.name"==controller',
        )
        for container in self.lab.exec("home", *listing).stdout.split():
            self.lab.exec("home", "ctr", "tasks", "kill", "-sSIGKILL", container, check=False)

    def wait_for_idle_state(self):
        """Return the state once Stoker has written nothing for an idle agent's poll interval."""
        started_at = time.monotonic()

        def is_idle():
            idle_seconds = time.monotonic() - max(started_at, self.proxy.last_write_at)
            return idle_seconds > _QUIET_SECONDS and self.has_converged()

        self.wait_until(is_idle)
        return self.get_state()

    def get_state(self):
        """Return the result of the policy, without what differs between two installations."""
        return {
            "daemon sets": {
                daemon_set["metadata"]["name"]: daemon_set["spec"]
                for daemon_set in self.list_objects("daemonset", "stoker")
            },
            "classes": self.list_names("deviceclass"),
            "drivers": {node: version for node, (version, _) in self.get_loaded_drivers().items()},
            **{node: self._get_node_state(node) for node in GPU_NODES},
        }

    def _get_node_state(self, name):
        node, gpu_node = self.get("node", name), self.get("gpunode", name)
        allocatable, status = node["status"]["allocatable"].items(), gpu_node["status"]
        patterns = "/var/lib/stoker/* /var/run/cdi/* /run/stoker-*/*"
        return {
            "labels": node["metadata"]["labels"],
            "managed keys": self.get_managed_keys(name),
            "allocatable": {key: count for key, count in allocatable if count != "0"},
            "spec": gpu_node["spec"] | {"installer": gpu_node["spec"]["installer"]["current"]},
            "conditions": [
                (item["type"], item["status"], item["reason"]) for item in status["conditions"]
            ],
            "instances": [
                [item["profile"] for item in gpu.get("instances", ())] for gpu in status["gpus"]
            ],
            "files": self.lab.exec(
                name, "sh", "-c", f"ls -d {patterns}", check=False
            ).stdout.split(),
            "modes": self.lab.host(name).compute_modes,
        }
