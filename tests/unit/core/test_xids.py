import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.health import Xids
from stoker.core import xids
from stoker.core.xids import Xid, XidAction

ADDRESS = "0000:5f:00.0"
LINK = "XC0 i0 Link 02 (0x00000004 0x00000001)"


@pytest.mark.parametrize(
    ("message", "xid"),
    [
        ("NVRM: Xid (PCI:0000:5f:00): 79, GPU has fallen off the bus.", Xid(ADDRESS, 79)),
        ("NVRM: Xid (0000:5f:00): 48, An uncorrectable error", Xid(ADDRESS, 48)),
        ("NVRM: Xid (PCI:0000:5f:00 GPU-I:05): 94, pid=7, name=a, Contained", Xid(ADDRESS, 94)),
        (
            "NVRM: Xid (PCI:000f:01:00): 13, pid='<unknown>', name=<unknown>,",
            Xid("000f:01:00.0", 13),
        ),
        (
            "NVRM: Xid (PCI:0000:5f:00): 45, Ch 00000001 caused by previous Xid 149",
            Xid(ADDRESS, 45),
        ),
        (f"NVRM: Xid (PCI:0000:5f:00): 145, RLW_REMAP Nonfatal {LINK}", Xid(ADDRESS, 145, False)),
        (
            f"NVRM: Xid (PCI:0000:5f:00): 149, pid=2, name=x, NETIR  Fatal   {LINK}",
            Xid(ADDRESS, 149, True),
        ),
        ("NVRM: GPU 0000:5f:00.0: GPU has fallen off the bus.", Xid(ADDRESS, 79)),
        ("NVRM: GPU at PCI:0000:5f:00: GPU-0", None),
        ("audit: comm=NVRM: Xid (PCI:0000:5f:00): 79, x", None),
        ("nvidia-nvswitch3: SXid (PCI:0000:5f:00.0): 20034, Fatal", None),
    ],
)
def test_kernel_log_lines_are_parsed(message, xid):
    assert xids.parse_xid(message) == xid


@given(
    st.text(max_size=30) | st.sampled_from([f"a Fatal {LINK}", "NVRM: Xid (PCI:0000:00:00): 79,"])
)
def test_process_name_cannot_change_parsed_xid(name):
    start = f"NVRM: Xid (PCI:0000:5f:00): 145, pid=1, name={name}"

    assert xids.parse_xid(f"{start}, RLW Nonfatal {LINK}") == Xid(ADDRESS, 145, False)


@pytest.mark.parametrize(
    ("xid", "policy", "action"),
    [
        *(
            (Xid(ADDRESS, code), {}, XidAction.IGNORE)
            for code in (8, 13, 31, 43, 45, 63, 68, 83, 94, 106)
        ),
        *((Xid(ADDRESS, code), {}, XidAction.RESET) for code in (48, 64, 95, 109, 119)),
        *((Xid(ADDRESS, code), {}, XidAction.WITHDRAW) for code in (74, 79, 777)),
        *((Xid(ADDRESS, code), {}, XidAction.IGNORE) for code in (162, 163, 164, 165, 176, 177)),
        *((Xid(ADDRESS, code), {}, XidAction.RESET) for code in (167, 182)),
        *((Xid(ADDRESS, code), {}, XidAction.RECHECK) for code in (154, 178, 185)),
        (Xid(ADDRESS, 185), {"withdraw": [185]}, XidAction.WITHDRAW),
        (Xid(ADDRESS, 145), {}, XidAction.RECHECK),
        (Xid(ADDRESS, 145, fatal=False), {}, XidAction.IGNORE),
        (Xid(ADDRESS, 145, fatal=True), {}, XidAction.RESET),
        (Xid(ADDRESS, 109), {"ignore": [109]}, XidAction.IGNORE),
        (Xid(ADDRESS, 13), {"withdraw": [13]}, XidAction.WITHDRAW),
        (Xid(ADDRESS, 48), {"withdraw": [48]}, XidAction.RESET),
    ],
)
def test_xid_is_classified_by_catalog_and_policy(xid, policy, action):
    assert xids.classify_xid(xid, Xids(**policy)) is action
