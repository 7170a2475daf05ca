"""Writes the bundle's tar.gz, applying redaction and size limits to every file."""

import io
import json
import os
import tarfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stoker.cli.bundle import limits, redact
from stoker.cli.common.errors import InputError
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.kube.client import API_ERRORS

_FILE_MODE = 0o600


class Archive:
    def __init__(self, tar: tarfile.TarFile, root_directory: str) -> None:
        self.files: list[str] = []
        self._tar = tar
        self._root_directory = root_directory
        self._total_bytes = 0
        self._secrets: set[str] = set()

    def register_secrets(self, item: Any) -> None:
        """Redact the secrets in `item` from all later files.

        A status can quote an installer log.
        """
        self._secrets |= redact.find_secrets(item)

    def add_text(self, name: str, text: bytes, secrets: Collection[str] = ()) -> None:
        self._write_within_limits(
            name, redact.redact_text(text.decode(errors="replace"), {*secrets, *self._secrets})
        )

    def add_json(self, name: str, item: Any) -> None:
        self._write_within_limits(name, self._serialize_redacted(item))

    def add_index(self, name: str, item: Any) -> None:
        """Add the list of contents and omissions, which is exempt from the size limits."""
        self._write(name, self._serialize_redacted(item).encode())

    def _serialize_redacted(self, item: Any) -> str:
        secrets = redact.find_secrets(item) | self._secrets
        return json.dumps(redact.redact_document(item, secrets), indent=2) + "\n"

    def _write_within_limits(self, name: str, text: str) -> None:
        data = text.encode()
        if len(data) > limits.MAX_FILE_BYTES:
            raise DataUnavailableError(f"it is larger than {limits.MAX_FILE_BYTES // 2**20} MiB")
        if self._total_bytes + len(data) > limits.MAX_TOTAL_BYTES:
            raise DataUnavailableError(
                f"the bundle is full at {limits.MAX_TOTAL_BYTES // 2**20} MiB"
            )
        self._write(name, data)

    def _write(self, name: str, data: bytes) -> None:
        entry = tarfile.TarInfo(f"{self._root_directory}/{name}")
        entry.size, entry.mode, entry.mtime = len(data), _FILE_MODE, int(time.time())
        self._tar.addfile(entry, io.BytesIO(data))
        self._total_bytes += len(data)
        self.files.append(name)


@contextmanager
def create_archive(path: Path, root_directory: str) -> Iterator[Archive]:
    """Create an archive that only its owner can read, and delete it if the block raises."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _FILE_MODE)
        try:
            with (
                os.fdopen(descriptor, "wb") as file,
                tarfile.open(fileobj=file, mode="w:gz") as tar,
            ):
                yield Archive(tar, root_directory)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
    except API_ERRORS:
        raise  # Network errors are OSErrors too, but are not write errors.
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Name another with -f.") from None
