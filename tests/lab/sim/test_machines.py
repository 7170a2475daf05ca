"""The machine catalog, compared with recordings of real machines."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost, load_machine
from stoker_lab.sim.catalog import list_machine_names
from stoker_lab.sim.machine import MAX_GPUS
from stoker_lab.sim.recording import MAX_BYTES
from stoker_lab.sim.smi_xml import MAX_DEPTH, MAX_TAGS

GPU_MACHINES = ["a100", "b200", "gb10", "h100", "m4000", "rtx5090", "t4"]
INTEL_MACHINES = ["arc", "flex", "gaudi", "qat"]
GPU_TEMPLATE = """<gpu id="00000000:{bus}:00.0"><product_name>{name}</product_name>
  <fb_memory_usage><total>{memory}</total></fb_memory_usage></gpu>"""


def render_report(*gpus, head=""):
    return f"<nvidia_smi_log>{head}{''.join(gpus)}</nvidia_smi_log>"


def render_gpu(name="Tesla T4", memory="15360 MiB", bus="01"):
    return GPU_TEMPLATE.format(name=name, memory=memory, bus=bus)


def load_content(directory, content):
    path = directory / "machine.xml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_machine(str(path))


def test_catalog_lists_documented_machines():
    assert list_machine_names() == sorted([*GPU_MACHINES, "gb200", "cpu", *INTEL_MACHINES])
    assert [len(load_machine(name).gpus) for name in GPU_MACHINES] == [1] * len(GPU_MACHINES)
    assert [len(load_machine(name).gpus) for name in ("gb200", "gb200:1")] == [4, 1]
    assert load_machine("cpu").gpus == ()


@pytest.mark.parametrize(
    ("name", "count"), [("h100", 8), ("b200", 8), ("gb200", 4), ("a100", 1), ("t4", 1)]
)
def test_catalog_entry_matches_recording(shared_data, name, count):
    catalog_machine = load_machine(f"{name}:{count}")
    recorded = load_machine(str(shared_data / "machines" / f"qx-{name}.xml"))
    unrecorded = {"multiprocessors", "numa_node", "nvlinks_up", "serial"}
    assert catalog_machine.driver == recorded.driver
    assert catalog_machine.gpus[0].model_dump(exclude=unrecorded) == recorded.gpus[0].model_dump(
        exclude=unrecorded
    )
    assert [gpu.pci_address for gpu in catalog_machine.gpus] == [
        gpu.pci_address for gpu in recorded.gpus
    ]


def test_every_recording_loads(shared_data):
    capabilities = {}
    for path in (shared_data / "machines").glob("*.xml"):
        gpus = load_machine(str(path)).gpus
        assert [(gpu.name, f"{gpu.memory_mib} MiB") for gpu in gpus] == [
            (element.findtext("product_name"), element.findtext("fb_memory_usage/total"))
            for element in ElementTree.parse(path).findall("gpu")
        ]
        capabilities[path.stem] = gpus[0].compute_capability
    known = {"a10g": (8, 6), "gtx-1070-ti": (6, 1), "quadro-p400": (6, 1), "qx-gb200": (10, 0)}
    assert known.items() <= capabilities.items()


@given(st.sampled_from(GPU_MACHINES), st.integers(2, MAX_GPUS))
def test_gpus_have_unique_addresses_and_minors_differ_from_indexes(name, count):
    machine = load_machine(f"{name}:{count}")
    addresses = [gpu.pci_address for gpu in machine.gpus]
    assert addresses == sorted(set(addresses) - {other.address for other in machine.other_devices})
    assert sorted(gpu.minor for gpu in machine.gpus) == list(range(count))
    assert all(gpu.minor != gpu.index for gpu in machine.gpus)


def test_servers_have_numa_nodes_and_desktops_have_none():
    assert [gpu.numa_node for gpu in load_machine("h100:8").gpus] == [0, 0, 0, 0, 1, 1, 1, 1]
    assert {load_machine(name).gpus[0].numa_node for name in ("gb10", "rtx5090", "m4000")} == {-1}


def test_uuids_derive_from_node_name_and_persist(tmp_path):
    def create_and_list_uuids(directory, name):
        SimulatedHost.create(load_machine("h100:8"), tmp_path / directory, name=name, bare=True)
        return [gpu.uuid for gpu in SimulatedHost(tmp_path / directory).gpus]

    first, repeated, other = (
        create_and_list_uuids("1", "a"),
        create_and_list_uuids("2", "a"),
        create_and_list_uuids("3", "b"),
    )
    assert first == repeated
    assert len({*first, *other}) == 16
    assert re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", first[0])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("h200", "use one of a100, arc, b200, cpu"),
        ("h100:0", "from 1 to 32"),
        ("h100:33", "from 1 to 32"),
        ("h100:", "from 1 to 32"),
        ("h100:-1", "from 1 to 32"),
        ("h100:two", "from 1 to 32"),
        ("cpu:2", "no GPUs to count"),
        ("/", "Is a directory"),
        ("/dev/zero", "larger than 4 MiB"),
    ],
)
def test_invalid_machine_spec_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        load_machine(spec)


INVALID_REPORTS = {
    "truncated": render_report(render_gpu())[:-9],
    "not well-formed.*line 4": "$ nvidia-smi -q -x\n\n"
    + render_report(render_gpu().replace("</total>", "")),
    "no <nvidia_smi_log> element": "==============NVSMI LOG==============",
    "more than one report": render_report(render_gpu()) * 2,
    "nest more than 32 deep": render_report(
        render_gpu(), head="<a>" * MAX_DEPTH + "</a>" * MAX_DEPTH
    ),
    "describes 0 GPUs": render_report(),
    "describes 33 GPUs": render_report(render_gpu() * 33),
    "same PCI address": render_report(render_gpu(), render_gpu()),
    "no <product_name>": render_report(render_gpu(name="")),
    "no PCI address": render_report(render_gpu(bus="")),
    "fb_memory_usage/total> holds 'lots'": render_report(render_gpu(memory="lots")),
    "name cannot be": render_report(render_gpu(name="x" * 200)),
    "driver.version cannot be": render_report(
        render_gpu(), head="<driver_version>../x</driver_version>"
    ),
    "declares XML entities": '<!DOCTYPE x [<!ENTITY a "b">]>'
    + render_report(render_gpu(name="&a;")),
    "more than 250000 tags": "<a>" * (MAX_TAGS + 1),
    "larger than 4 MiB": " " * (MAX_BYTES + 1),
}


@pytest.mark.parametrize("message", INVALID_REPORTS)
def test_invalid_recording_is_rejected_with_advice(tmp_path, message):
    with pytest.raises(InputError, match=rf"machine\.xml: .*{message}.*nvidia-smi -q -x"):
        load_content(tmp_path, INVALID_REPORTS[message])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_recording_loads_with_windows_encodings(tmp_path, encoding):
    text = '\r\n<?xml version="1.0" ?>\r\n' + render_report(render_gpu()).replace("\n", "\r\n")
    assert load_content(tmp_path, text.encode(encoding)).gpus[0].memory_mib == 15360


def render_gpu_with(extra_xml):
    return render_gpu().replace("</gpu>", f"{extra_xml}</gpu>")


PASTED_REPORTS = {
    "after a prompt": "me@gpu:~$ nvidia-smi -q -x\n<?xml version='1.0' ?>\n{}\nme@gpu:~$ ",
    "after a warning": "WARNING: infoROM is corrupted at gpu 0000:01:00.0 <see log>\n{}",
    "in a code fence": "```xml\n{}\n```\n",
    "with a raw command line": render_report(
        render_gpu_with("<process_name>a && b <in</process_name>")
    ),
    "with a sensor that rambles": render_report(
        render_gpu_with("<fan_speed>4294967295 %</fan_speed>")
    ),
    "with its ids redacted": render_report(
        render_gpu_with("<pci><pci_device_id>[REDACTED]</pci_device_id></pci>")
    ).replace("00000000:01:00.0", "[REDACTED]"),
}


@pytest.mark.parametrize("how", PASTED_REPORTS)
def test_pasted_recording_loads(tmp_path, how):
    (gpu,) = load_content(tmp_path, PASTED_REPORTS[how].format(render_report(render_gpu()))).gpus
    assert (gpu.name, gpu.memory_mib, gpu.pci_address) == ("Tesla T4", 15360, "0000:01:00.0")


def test_oldest_schema_loads(tmp_path):
    old = """<gpu id="0:14:0"><product_name>Tesla M2090</product_name>
      <memory_usage><total>5375 MB</total></memory_usage>
      <compute_mode>Exclusive_Thread</compute_mode></gpu>"""
    machine = load_content(
        tmp_path, render_report(old, head="<driver_version>295.41</driver_version>")
    )
    (gpu,) = machine.gpus
    assert (gpu.pci_address, gpu.memory_mib, gpu.compute_capability) == (
        "0000:14:00.0",
        5375,
        (2, 0),
    )
    assert (gpu.compute_mode, machine.driver.cuda_version) == ("Exclusive_Process", "8.0")


def test_newest_schema_loads(tmp_path):
    head = """<driver_version>Deprecated, see KMD version</driver_version>
      <kmd_version>615.71.09</kmd_version><cuda_umd_version>13.4</cuda_umd_version>"""
    driver = load_content(tmp_path, render_report(render_gpu(), head=head)).driver
    assert (driver.version, driver.cuda_version) == ("615.71.09", "13.4")


@pytest.mark.parametrize(
    ("version", "capability", "open_modules"),
    [("418.43", (7, 5), False), ("580.95.05", (12, 0), True)],
)
def test_unknown_gpu_gets_newest_capability_of_its_driver(
    tmp_path, version, capability, open_modules
):
    head = f"<driver_version>{version}</driver_version>"
    machine = load_content(tmp_path, render_report(render_gpu("Graphics Device"), head=head))
    assert machine.gpus[0].compute_capability == capability
    assert machine.driver.open_modules is open_modules


def test_recorded_errors_become_faults_and_quirks(tmp_path):
    errors_xml = """<ecc_errors><volatile><sram_uncorrectable>1</sram_uncorrectable>
      <dram_correctable>9</dram_correctable><dram_uncorrectable>2</dram_uncorrectable></volatile>
      </ecc_errors><remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>
      <gpu_recovery_action>Reset</gpu_recovery_action><fabric><state>In Progress</state></fabric>"""
    gpus = (
        render_gpu_with(errors_xml),
        render_gpu(bus="02", memory="GPU is lost"),
        render_gpu(bus="03", memory="Insufficient Permissions"),
    )
    machine = load_content(tmp_path, render_report(*gpus))
    first = machine.gpus[0]
    assert (first.uncorrected_ecc_errors, first.recovery_action) == (3, 1)
    assert first.remapped_rows.pending
    assert machine.faults == (("fabric-down", 0), ("gpu-lost", 1))
    assert [gpu.quirks for gpu in machine.gpus] == [(), (), ("denied=nvmlDeviceGetMemoryInfo",)]


@pytest.mark.parametrize(("memory", "integrated"), [("N/A", True), ("49152 MiB", False)])
def test_gb10_is_integrated_only_without_reported_memory(tmp_path, memory, integrated):
    machine = load_content(tmp_path, render_report(render_gpu("NVIDIA GB10", memory)))
    assert machine.gpus[0].integrated is integrated
    assert (machine.system_memory_kib is not None) is integrated


@given(st.data())
def test_corrupt_recording_loads_or_is_rejected(tmp_path_factory, data):
    valid = render_report(
        render_gpu(), render_gpu(bus="02"), head="<driver_version>580.95.05</driver_version>"
    )
    start = data.draw(st.integers(0, len(valid)))
    end = data.draw(st.integers(start, start + 12))
    corrupt = valid[:start] + data.draw(st.text(max_size=12)) + valid[end:]
    try:
        outcome = load_content(tmp_path_factory.getbasetemp(), corrupt).gpus[0].name
    except InputError as error:
        outcome = str(error)
    assert outcome.splitlines() == [outcome]
