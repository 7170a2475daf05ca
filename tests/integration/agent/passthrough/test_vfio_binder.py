"""Binding a GPU and its audio function to vfio-pci and back, on the simulated kernel."""

import asyncio
import multiprocessing
import os
import signal
import tempfile
from contextlib import nullcontext
from functools import wraps
from itertools import count
from pathlib import Path

import pytest

from stoker.components.device_state import DeviceStateStore
from stoker.components.mig.agent.manager import GPUAccessLock
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.gpu.pci_binding import BindError, PciDriverBinder
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine, run_process

pytestmark = pytest.mark.slow

GPU, AUDIO, OTHER = "0000:03:00.0", "0000:03:00.1", "0000:02:00.0"
HOST_BINDINGS = {GPU: ("nvidia", ""), AUDIO: ("snd_hda_intel", ""), OTHER: ("nvidia", "")}
VFIO_BINDINGS = HOST_BINDINGS | dict.fromkeys((GPU, AUDIO), ("vfio-pci", "vfio-pci"))


def read_bindings():
    """Return each function's driver and driver_override, by address."""
    bindings = {}
    for address in HOST_BINDINGS:
        device = Path("/sys/bus/pci/devices", address)
        driver = (device / "driver").readlink().name if (device / "driver").is_symlink() else None
        bindings[address] = driver, (device / "driver_override").read_text().strip("(nul)\n")
    return bindings


class BinderHarness:
    def __init__(self, node):
        self.host = redirect_host(tempfile.mkdtemp(dir=node.directory))

    @property
    def saved_bindings(self):
        return DeviceStateStore(self.host, "boot").state.vfio_bindings

    def run_operation(self, operation, timeout=60):
        """Run `operation` with a new VfioBinder, like a restarted agent."""
        no_op, timing = lambda: None, Timing(rebind_timeout=timeout)
        gpu_access = GPUAccessLock(asyncio.Lock(), no_op, nullcontext)
        binder = VfioBinder(
            self.host, DeviceStateStore(self.host, "boot"), gpu_access, timing, no_op
        )
        binder.device_nodes = {OTHER: "/dev/nvidia0", GPU: "/dev/nvidia1"}
        asyncio.run(operation(binder, GPU))

    def run_until_killed(self, operation, kill_index):
        """Kill the agent before write `kill_index` to sysfs or the state. Return whether it was."""

        def add_kill_point(function):
            @wraps(function)
            def call(*arguments):
                if next(write_indexes) == kill_index:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments)

            return call

        def run_agent():
            PciDriverBinder.write_sysfs, DeviceStateStore.set_vfio_binding = (
                add_kill_point(PciDriverBinder.write_sysfs),
                add_kill_point(DeviceStateStore.set_vfio_binding),
            )
            self.run_operation(operation)

        write_indexes = count()
        process = multiprocessing.get_context("fork").Process(target=run_agent)
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0


@run_on_machine("m4000:2")
def test_bind_and_restore_move_gpu_and_audio_but_not_other_gpu(node):
    harness, (other, gpu) = BinderHarness(node), (device.uuid for device in node.gpus)

    harness.run_operation(VfioBinder.bind_vfio)

    assert read_bindings() == VFIO_BINDINGS
    assert Path("/dev/vfio/2").exists()
    listing = run_process("nvidia-smi", "-L")[1]
    assert (other in listing, gpu in listing) == (True, False)

    harness.run_operation(VfioBinder.restore_driver)

    assert (read_bindings(), harness.saved_bindings) == (HOST_BINDINGS, {})
    assert not Path("/dev/vfio/2").exists()
    assert gpu in run_process("nvidia-smi", "-L")[1]


@pytest.mark.parametrize("should_resume", [True, False])
@run_on_machine("m4000:2")
def test_next_agent_resumes_or_reverts_after_kill_at_any_step(node, should_resume):
    harness = BinderHarness(node)
    directions = [(VfioBinder.bind_vfio, VFIO_BINDINGS), (VfioBinder.restore_driver, HOST_BINDINGS)]
    for (operation, final_bindings), (undo, initial_bindings) in (directions, directions[::-1]):
        for step in count():
            harness.run_operation(undo)
            assert read_bindings() == initial_bindings
            was_killed = harness.run_until_killed(operation, step)
            if should_resume:
                harness.run_operation(operation)
                assert (read_bindings(), bool(harness.saved_bindings)) == (
                    final_bindings,
                    final_bindings == VFIO_BINDINGS,
                )
            if not was_killed:
                break
        assert step >= 7


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("no-iommu", "IOMMU is disabled"),
        ("shared-group", r"also has the disk controller 0000:03:1f.0 \(ahci\)"),
        ("console", "drives the host's console"),
        ("no-vfio", "Install the kernel's vfio-pci module"),
        ("vfio-refuses", "Timed out binding 0000:03:00.0 to vfio-pci"),
    ],
)
@run_on_machine("m4000:2")
def test_failed_bind_leaves_original_drivers(node, fault, expected_message):
    harness = BinderHarness(node)
    node.set_fault(fault)

    with pytest.raises(BindError, match=expected_message):
        harness.run_operation(VfioBinder.bind_vfio, timeout=4)

    assert (read_bindings(), harness.saved_bindings) == (HOST_BINDINGS, {})


@run_on_machine("m4000:2")
def test_bind_and_restore_fail_while_device_is_open(node):
    harness = BinderHarness(node)
    for operation, device, initial_bindings in (
        (VfioBinder.bind_vfio, "/dev/nvidia1", HOST_BINDINGS),
        (VfioBinder.restore_driver, "/dev/vfio/2", VFIO_BINDINGS),
    ):
        descriptor = os.open(device, os.O_PATH)
        with pytest.raises(BindError, match=f"open in .*{os.getpid()}"):
            harness.run_operation(operation)
        assert read_bindings() == initial_bindings
        os.close(descriptor)
        harness.run_operation(operation)

    assert read_bindings() == HOST_BINDINGS
