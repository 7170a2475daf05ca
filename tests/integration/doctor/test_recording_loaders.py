"""The lab's loaders for recordings and bundles, with valid, corrupt and malicious files."""

import gzip
import io
import json
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab.errors import InputError
from stoker_lab.sim import load_machine
from stoker_lab.sim.bundle import MAX_MEMBERS, MAX_UNPACKED_BYTES
from stoker_lab.sim.recording import MAX_BYTES
from tests.integration.doctor.runner import run_doctor_on_machine

# The original version 1 format, which every later lab must load.
GPU = {"address": "0000:02:00.0", "pciClass": 768, "deviceId": 5105, "driver": "nouveau"}
MINIMAL_RECORDING = {"kind": "HardwareRecording", "version": 1, "machine": "Tower", "gpus": [GPU]}


def make_recording(**changes):
    return json.dumps(MINIMAL_RECORDING | changes).encode()


def make_bundle(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def make_tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("log")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def make_node_bundle(*nodes):
    files = {f"top/nodes/{node}/hardware.json": make_recording(machine=node) for node in nodes}
    return make_bundle({"top/status.json": b"{}", **files})


def load_file(directory, content, suffix=""):
    (directory / "file").write_bytes(content)
    return load_machine(f"{directory}/file{suffix}")


@pytest.fixture(scope="module")
def full_recording():
    return run_doctor_on_machine("h100:2", ("denied=nvmlDeviceGetName", 1)).recording


def test_recording_without_driver_replays(tmp_path):
    (tmp_path / "file").write_bytes(make_recording())
    replayed = run_doctor_on_machine(tmp_path / "file")
    assert replayed.report["reason"] == "DriverNotFound"
    assert "blacklist nouveau" in replayed.report["nextSteps"][0]
    assert GPU.items() <= replayed.recording["gpus"][0].items()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_loader_accepts_windows_encodings(tmp_path, encoding):
    text = json.dumps(MINIMAL_RECORDING, indent=2).replace("\n", "\r\n")
    assert load_file(tmp_path, text.encode(encoding)).product == "Tower"


def test_loader_accepts_markdown_fence(tmp_path):
    assert load_file(tmp_path, b"```json\n%b\n```\n" % make_recording()).product == "Tower"


def test_loader_selects_only_or_named_node_of_bundle(tmp_path):
    assert load_file(tmp_path, make_node_bundle("a")).product == "a"
    assert load_file(tmp_path, make_node_bundle("a", "b", "c"), ":b").product == "b"


@pytest.mark.parametrize(
    ("content", "suffix", "expected_error"),
    [
        (make_node_bundle("a", "b"), "", r"2 nodes: a, b\. Choose one, as in .*file:NODE"),
        (make_node_bundle("a", "b"), ":c", "no recording of node 'c', only of a, b"),
        (make_recording(), ":a", "is no bundle"),
    ],
    ids=["none", "wrong", "no bundle"],
)
def test_loader_rejects_invalid_node_selection(tmp_path, content, suffix, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_file(tmp_path, content, suffix)


INVALID_FILES = {
    "not a whole JSON object": lambda: make_recording()[:-9],
    "recursion limit": lambda: b'{"gpus":' + b"[" * 1_000_000,
    "more than 20000 values": lambda: make_recording(gpus=[0] * 30_000),
    'have "kind"': lambda: b'{"verdict": "Ready"}',
    "version is 2, and this lab reads 1": lambda: make_recording(version=2),
    "describes 33 GPUs": lambda: make_recording(gpus=[GPU] * 33),
    "same PCI address": lambda: make_recording(gpus=[GPU] * 2),
    "gpus.0.pciClass is missing": lambda: make_recording(gpus=[{"address": "0000:02:00.0"}]),
    "address cannot be '../x'": lambda: make_recording(gpus=[GPU | {"address": "../x"}]),
    "driver cannot be '../x'": lambda: make_recording(gpus=[GPU | {"driver": "../x"}]),
    "deviceId cannot be '65536'": lambda: make_recording(gpus=[GPU | {"deviceId": 2**16}]),
    "not a whole tar.gz": lambda: make_node_bundle("a")[:60],
    "not a whole tar.gz archive": lambda: gzip.compress(b"text" * 1000),
    "holds no nodes/NODE/hardware.json": make_node_bundle,
    "unpacks to more than 300 MiB": lambda: gzip.compress(make_tar_header(MAX_UNPACKED_BYTES)),
    "header larger than": lambda: gzip.compress(make_tar_header(2**30, tarfile.XHDTYPE)),
    "more than 20000 files": lambda: gzip.compress(make_tar_header(0) * (MAX_MEMBERS + 1)),
    "larger than 4 MiB": lambda: make_bundle({"nodes/a/hardware.json": b" " * (MAX_BYTES + 1)}),
}


@pytest.mark.parametrize("expected_error", INVALID_FILES)
def test_loader_rejects_invalid_file_with_remedy(tmp_path, expected_error):
    with pytest.raises(InputError, match=rf"file: .*{expected_error}.*Make the file with `stoker "):
        load_file(tmp_path, INVALID_FILES[expected_error]())


def is_load_result_printable(directory, content):
    try:
        outcome = load_file(directory, content).product
    except InputError as error:
        outcome = str(error)
    return outcome.isprintable()


def iter_containers_and_keys(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_containers_and_keys(value[key])


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.text(max_size=3), SCALARS)


@given(st.data())
def test_loader_does_not_crash_on_mutated_recording(tmp_path_factory, full_recording, data):
    document = json.loads(json.dumps(full_recording))
    for _ in range(data.draw(st.integers(1, 3))):
        locations = list(iter_containers_and_keys(document))
        container, key = locations[data.draw(st.integers(0, len(locations) - 1))]
        container[key] = data.draw(VALUES)
    content = json.dumps(document).encode()
    assert is_load_result_printable(tmp_path_factory.getbasetemp(), content)


@given(st.booleans(), st.integers(0, 2500), st.integers(0, 20), st.binary(max_size=20))
def test_loader_does_not_crash_on_corrupt_bundle(tmp_path_factory, packed, start, length, noise):
    original = make_node_bundle("a") if packed else gzip.decompress(make_node_bundle("a"))
    start %= len(original)
    corrupt = original[:start] + noise + original[start + length :]
    content = corrupt if packed else gzip.compress(corrupt)
    assert is_load_result_printable(tmp_path_factory.getbasetemp(), content)
