"""Locate the Dockerfile, the chart and the sample policies, in a checkout or an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def get_root() -> Path:
    """Return the directory with Dockerfile, deploy/ and config/: in the wheel or the checkout."""
    packaged = _PACKAGE / "_project"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1]
