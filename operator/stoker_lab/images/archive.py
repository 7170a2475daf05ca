"""Write a directory as a single-layer image, in the format of `docker save`."""

import hashlib
import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from stoker_lab.downloads.architecture import Architecture, get_host_architecture
from stoker_lab.images.image import Image

PATH_VARIABLE = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@contextmanager
def build_archive(
    image: Image, config: Mapping[str, object], architecture: Architecture | None = None
) -> Iterator[Path]:
    """Yield an empty root file system. On exit, write its contents as `image`."""
    with TemporaryDirectory(dir=image.archive.parent) as root, TemporaryFile(dir=root) as layer:
        yield Path(root)
        with tarfile.open(fileobj=layer, mode="w") as tar:
            for child in sorted(Path(root).iterdir()):
                tar.add(child, child.name, filter=_normalize_member)
        layer.seek(0)
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
        image_config = _encode_json(
            {
                "architecture": (architecture or get_host_architecture()).name,
                "os": "linux",
                "created": "1970-01-01T00:00:00Z",
                "config": config,
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
                "history": [{"created": "1970-01-01T00:00:00Z", "created_by": "stoker-lab"}],
            }
        )
        entry = {"Config": "config.json", "RepoTags": [image.reference], "Layers": ["layer.tar"]}
        with tarfile.open(image.archive, "w") as tar:
            _add_member(tar, "manifest.json", _encode_json([entry]))
            _add_member(tar, "config.json", image_config)
            _add_member(tar, "layer.tar", layer)


def _normalize_member(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make the image reproducible: remove the owner, the timestamp and the effect of the umask."""
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    if member.name in ("tmp", "var/tmp"):
        member.mode = 0o1777
    return member


def _encode_json(document: object) -> IO[bytes]:
    return io.BytesIO(json.dumps(document).encode())


def _add_member(tar: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size = content.seek(0, io.SEEK_END)
    content.seek(0)
    tar.addfile(member, content)
