"""The version of an image that this package's code assembles."""

from pathlib import Path

from stoker_lab.downloads.cache import compute_fingerprint


def get_source_digest(module: str, *inputs: object) -> str:
    """Return a digest of `inputs`, the source file `module` and the modules that it builds on."""
    code = [Path(module).with_name(name) for name in (Path(module).name, "archive.py", "rootfs.py")]
    return compute_fingerprint([path.read_bytes() for path in code], inputs)
