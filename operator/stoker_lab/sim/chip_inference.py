"""Infer what a recording omits: the GPU's architecture and the driver's properties."""

import re
from collections.abc import Sequence

Capability = tuple[int, int]

# Within an architecture, the first row whose pattern is found in the product name wins.
_CHIPS: tuple[tuple[str, str, Capability], ...] = (
    ("Blackwell", r"\bGB10\b", (12, 1)),
    ("Blackwell", r"\bG?B300\b", (10, 3)),
    ("Blackwell", r"\bG?B[12]00\b", (10, 0)),
    ("Blackwell", r"RTX 50[5-9]0|RTX PRO", (12, 0)),
    ("Hopper", r"\bG?H(100|200|800|20)\b", (9, 0)),
    ("Ada Lovelace", r"RTX 40[5-9]0|\bAda\b|\bL(4|20|40S?)\b", (8, 9)),
    ("Ampere", r"\bA(100|800|30)\b", (8, 0)),
    ("Ampere", r"RTX 30[5-9]0|RTX A\d|\bA(2|10G?|16|40)\b", (8, 6)),
    ("Turing", r"RTX 20[6-8]0|GTX 16\d0|Quadro RTX|TITAN RTX|\bT\d+G?\b", (7, 5)),
    ("Volta", r"V100|TITAN V", (7, 0)),
    ("Pascal", r"P100\b", (6, 0)),
    ("Pascal", r"GTX? 10\d0|\bP\d+\b|TITAN Xp", (6, 1)),
    ("Fermi", r"\b[CMS]20[579][05]\b|GTX? [45]\d0", (2, 0)),
    ("Maxwell", r"GTX 7[45][05]\b|\bK(620|1200|2200)\b|\bM10\b", (5, 0)),
    ("Maxwell", r"GTX 9\d0|\bM\d+\b|TITAN X", (5, 2)),
    ("Kepler", r"GTX? [67]\d0|\bK\d+", (3, 5)),
)
TURING, BLACKWELL = (7, 5), (10, 0)
_FIRST_OPEN_BRANCH = 560  # From this branch, NVIDIA's installer prefers the open modules.
# The newest compute capability that each driver branch supports.
_NEWEST_CAPABILITIES = {570: (12, 0), 520: (8, 9), 450: (8, 6), 410: TURING, 0: (6, 1)}
# The CUDA version of each driver branch.
_CUDA_VERSIONS = {
    595: "13.2",
    590: "13.1",
    580: "13.0",
    570: "12.8",
    550: "12.4",
    535: "12.2",
    525: "12.0",
    470: "11.4",
    450: "11.0",
    418: "10.1",
    410: "10.0",
    396: "9.2",
    384: "9.0",
    0: "8.0",
}


def identify_chip(
    name: str, architecture: str | None, driver_version: str
) -> tuple[str | None, Capability]:
    """Return the architecture and compute capability of the GPU `name`.

    An unknown name gets the last row of its architecture. An unknown architecture gets the newest
    capability that the driver supports.
    """
    rows = [row for row in _CHIPS if row[0] == architecture]
    for row_architecture, pattern, capability in rows or _CHIPS:
        if re.search(pattern, name):
            return architecture or row_architecture, capability
    newest = next(
        _NEWEST_CAPABILITIES[branch]
        for branch in _NEWEST_CAPABILITIES
        if branch <= _parse_branch(driver_version)
    )
    return architecture, rows[-1][2] if rows else newest


def infer_driver(
    capabilities: Sequence[Capability], version: str, cuda: str | None, *, has_gsp: bool
) -> dict[str, object]:
    """Return the fields of a `Driver` whose kernel modules support all of `capabilities`."""
    may_be_open = (
        has_gsp and _parse_branch(version) >= _FIRST_OPEN_BRANCH and min(capabilities) >= TURING
    )
    return {
        "version": version,
        "cuda_version": cuda or get_cuda_version(version),
        "open_modules": may_be_open or max(capabilities) >= BLACKWELL,
    }


def get_cuda_version(driver_version: str) -> str:
    return next(
        _CUDA_VERSIONS[branch]
        for branch in _CUDA_VERSIONS
        if branch <= _parse_branch(driver_version)
    )


def _parse_branch(version: str) -> int:
    return int(match[0]) if (match := re.match(r"[0-9]{1,4}", version)) else 0
