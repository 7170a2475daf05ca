"""Fuzzing of each of Stoker's parsers with randomly mutated valid input."""

import json
import os
import re
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api.gpunode import GPUNodeSpec
from stoker.components import checkpoint, device_state
from stoker.components.monitoring import counters_file
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import GPUInfo, Inventory
from stoker.gpu.kernel_log import KernelLog
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.staged_files import UnsafeEditError
from stoker_lab.errors import InputError
from stoker_lab.sim import load_machine
from tests.integration.agent.toolkit.hosts import CRI, FakeHost
from tests.support.factories import PASSED_CHECK

fuzz = settings(max_examples=3000 if os.environ.get("STOKER_CHAOS") == "all" else 100)
FRAGMENTS = st.binary(max_size=4) | st.sampled_from(
    [
        *(bytes([byte]) for byte in b"\0\r\n\"'[]{}<>,;=:#.-\\\xff"),
        *(
            b"9" * 5000,
            b"[" * 5000,
            b"1e999",
            b"null",
            b"true",
            b"\xef\xbb\xbf",
            b"\\ud800",
            b"NaN",
        ),
    ]
)
RUNTIMES = [
    (
        ("containerd", "1.7.24", "/etc/containerd/config.toml"),
        f'version = 2\nimports = ["conf.d/*.toml"]\n{CRI}\n  enable_cdi = false\n'
        f'{CRI[:-1]}.containerd.runtimes.runc]\n  runtime_type = "io.containerd.runc.v2"\n',
    ),
    (
        ("cri-o", "1.30.0", "/etc/crio/crio.conf"),
        '[crio.runtime]\ndefault_runtime = "crun"\n'
        '[crio.runtime.runtimes.crun]\nruntime_path = ""\n',
    ),
    (
        ("docker", "27.1.0", "/etc/docker/daemon.json"),
        '{"features": {"cdi": false}, "runtimes": {"other": {"path": "/bin/other"}}}',
    ),
]
BUILT_IN = r"\r?\n# Added by Stoker\.\r?\n\[.*\.runc\]\r?\n  runtime_type = \S*"
KERNEL_LOG = (
    b"3,7,120034,-;NVRM: Xid (PCI:0000:01:00): 79, pid=12, name=python, "
    b"GPU has fallen off the bus.\n"
    b" SUBSYSTEM=pci\n4,8,120035,-;NVRM: Xid (PCI:000f:01:00): 119, Timeout after 6s\n"
)


@st.composite
def mutations(draw, valid):
    data = valid.encode() if isinstance(valid, str) else valid
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        end = min(start + draw(st.sampled_from([0, 0, 1, 3, 12, 200])), len(data))
        data = data[:start] + draw(FRAGMENTS | st.just(data[start:end] * 2)) + data[end:]
    return data


def make_host_with_file(directory, path, data):
    target = Path(directory + path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return HostFilesystem(Path(directory))


def make_checkpoint_json():
    return checkpoint.Checkpoint(
        spec=GPUNodeSpec(),
        managed_paths={"/var/run/cdi": None},
        boot_id="boot",
        inventory=Inventory((GPUInfo("0000:01:00.0", "GPU-0", 0, compute_capability=(9, 0)),)),
        passed_checks={"GPU-0": PASSED_CHECK},
        histories={"GPU-0": HealthHistory()},
        kernel_log_position=7,
    ).model_dump_json(by_alias=True)


@fuzz
@given(st.sampled_from(RUNTIMES), st.data())
def test_mutated_runtime_config_is_rejected_or_edited_reversibly(sample, data):
    (name, version, path), valid = sample
    text = data.draw(mutations(valid)).decode(errors="replace")
    with tempfile.TemporaryDirectory() as directory:
        fake_host = FakeHost(directory, {path: text}, command=f"/usr/bin/{name}")

        with suppress(UnsafeEditError):
            fake_host.configure(version, name, nvidia="Host")

        for changed, content in fake_host.read_changed_files().items():
            (json if changed.endswith(".json") else tomllib).loads(content.removeprefix("\ufeff"))
        restored = fake_host.revert_edits()
        # The declaration of runc is kept while the file appears to declare another runtime.
        restored[path] = re.sub(BUILT_IN, "", restored[path])
        assert restored == fake_host.original_files


@fuzz
@given(mutations(make_checkpoint_json()))
def test_mutated_checkpoint_round_trips_after_load(data):
    with tempfile.TemporaryDirectory() as directory:
        store = checkpoint.CheckpointStore(
            host := make_host_with_file(directory, checkpoint.PATH, data)
        )

        store.update(boot_id="another")

        assert checkpoint.CheckpointStore(host).state.to_wire() == store.state.to_wire()


@fuzz
@given(
    mutations(
        device_state.DeviceState(boot_id="boot", dynamic_mig_gpus=("GPU-0",)).model_dump_json(
            by_alias=True
        )
    )
)
def test_mutated_device_state_loads_with_current_boot_id(data):
    with tempfile.TemporaryDirectory() as directory:
        host = make_host_with_file(directory, device_state.PATH, data)

        assert device_state.DeviceStateStore(host, "boot").state.boot_id == "boot"


@fuzz
@given(mutations(KERNEL_LOG))
def test_kernel_log_is_read_past_corrupt_records(data):
    last = b"\n3,99999999999999999999,1,-;NVRM: Xid (PCI:0000:02:00): 48, An error\n"
    with tempfile.TemporaryDirectory() as directory:
        log = KernelLog(make_host_with_file(directory, "/dev/kmsg", data + last), 0)

        xids = log.read_xids()

        log.close()
    assert xids[-1].code == 48


@fuzz
@given(
    mutations("# Clocks\nDCGM_FI_DEV_SM_CLOCK, gauge, In MHz.\nDCGM_FI_DRIVER_VERSION, label, x\n")
)
def test_mutated_counters_file_is_rejected_or_selects_listed_fields(data):
    text = data.decode(errors="replace")

    with suppress(counters_file.InvalidCountersError):
        assert all(field.name in text for field in counters_file.parse_counters(text).sensors)


@fuzz
@given(st.sampled_from(["qx-t4", "rtx-3080-v13", "quadro-p400"]), st.data())
def test_mutated_recording_loads_or_error_names_file(shared_data, name, data):
    valid = (shared_data / f"machines/{name}.xml").read_bytes()
    with tempfile.NamedTemporaryFile() as file:
        file.write(data.draw(mutations(valid)))
        file.flush()
        try:
            message = file.name if load_machine(file.name).gpus else "a machine with no GPU"
        except InputError as error:
            message = str(error)

    assert file.name in message
