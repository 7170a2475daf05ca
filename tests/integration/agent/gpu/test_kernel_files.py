"""Parsing of the kernel log and of the driver's files in /proc."""

from hypothesis import given
from hypothesis import strategies as st

from stoker.core.nvml_results import is_uuid
from stoker.gpu import procfs
from stoker.gpu.kernel_log import KernelLog

UUID = "GPU-87bb7b7c-d302-2d72-f82c-0e8cd08e8c23"


def append_to_log(host, text):
    host.resolve_path("/dev").mkdir(exist_ok=True)
    with host.resolve_path("/dev/kmsg").open("ab") as log:
        log.write(text.encode(errors="surrogateescape"))


def format_record(sequence, code):
    return f"4,{sequence},1000,-;NVRM: Xid (PCI:0000:01:00): {code}, text\n"


def read_codes(log):
    return [xid.code for xid in log.read_xids()]


def test_kernel_log_skips_old_xids_and_resumes_exactly_after_restart(host):
    append_to_log(host, format_record(1, 48))
    log = KernelLog(host, None)
    assert read_codes(log) == []

    append_to_log(host, f"{format_record(2, 79)} SUBSYSTEM=pci\n6,3,1000,-;\udcff{'x' * 20000}\n")
    assert read_codes(log) == [79]
    log.close()
    append_to_log(host, format_record(4, 95))

    assert read_codes(KernelLog(host, log.position)) == [95]


def test_unreadable_kernel_log_is_reported_and_retried(host):
    log = KernelLog(host, None)
    assert (read_codes(log), log.is_readable) == ([], False)

    append_to_log(host, "")
    assert (read_codes(log), log.is_readable) == ([], True)
    append_to_log(host, format_record(0, 79)[:30])
    assert read_codes(log) == []
    append_to_log(host, format_record(0, 79)[30:])
    assert read_codes(log) == [79]


def test_procfs_information_is_parsed():
    text = f"Model: \t\t Tesla T4\nGPU UUID: \t {UUID}\nBus Location: \t 0:1\nDevice Minor: \t 3\n"
    gpu = procfs.parse_information("a", text)

    assert (gpu.name, gpu.uuid, gpu.minor) == ("Tesla T4", UUID, 3)


rows = st.tuples(
    st.sampled_from(["Model", "GPU UUID", "Device Minor", ""]),
    st.text() | st.sampled_from([UUID, "GPU-????????", "Unknown", "255", "-1", "\u0663"]),
)


@given(st.lists(rows))
def test_arbitrary_procfs_information_yields_only_valid_values(lines):
    gpu = procfs.parse_information("a", "\n".join(map(": \t".join, lines)))

    assert gpu.uuid is None or is_uuid(gpu.uuid)
    assert gpu.minor is None or 0 <= gpu.minor < 254
    assert gpu.name is None or (gpu.name.isprintable() and gpu.name != "Unknown")
