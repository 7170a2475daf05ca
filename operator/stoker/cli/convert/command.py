"""Dispatches each input file of `stoker convert` to its converter, and writes the results."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click

from stoker.api.base import API_VERSION
from stoker.cli.common import yaml_loader
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import escape_control_characters
from stoker.cli.convert import api_version, yaml_rewrite
from stoker.cli.convert.nvidia import command as nvidia_command


class ConvertResult(NamedTuple):
    before: bytes
    after: bytes


class _InputFile(NamedTuple):
    data: bytes
    text: str
    parsed: list[yaml_loader.Document]

    @property
    def is_stoker_manifest(self) -> bool:
        return bool(api_version.find_stoker_objects([document.value for document in self.parsed]))

    @property
    def is_nvidia_config(self) -> bool:
        return not self.is_stoker_manifest and nvidia_command.has_nvidia_config(self.parsed)


def convert_files(
    paths: list[Path | None],
    *,
    in_place: bool,
    output: str = "text",
    cluster: nvidia_command.ConnectionOptions | None = None,
) -> bool:
    """Convert `paths` and return whether that succeeded. Nothing is written if any file fails."""
    loaded = {path: _load_file(path) for path in dict.fromkeys(paths)}
    files = {path: file for path, file in loaded.items() if file}
    is_complete = len(files) == len(loaded)
    nvidia_paths = [path for path, file in files.items() if file.is_nvidia_config]
    if nvidia_paths and in_place:
        raise InputError(
            f"{nvidia_paths[0]} is NVIDIA's configuration, which --in-place never "
            "overwrites. Leave that out, and redirect the policy to a new file."
        )
    if nvidia_paths or cluster:
        return is_complete and _convert_nvidia_files(files, cluster, output)
    if len(paths) > 1 and not in_place:
        raise InputError("Only one FILE can be printed. Name one, or add --in-place.")
    if output == "json" and any(file.is_stoker_manifest for file in files.values()):
        raise InputError("-o json is for NVIDIA's configuration. A manifest keeps its own format.")
    results = {path: new for path, file in files.items() if (new := _convert_manifest(path, file))}
    if results.keys() != loaded.keys():
        return False
    if not in_place:
        sys.stdout.buffer.write(results[paths[0]].after)
        return True
    changed = {path: new for path, (old, new) in results.items() if path and new != old}
    _replace_files(changed)
    for path in results:
        _print_message(
            path, f"converted to {API_VERSION}" if path in changed else f"already {API_VERSION}"
        )
    return True


def _load_file(path: Path | None) -> _InputFile | None:
    try:
        data = yaml_loader.read_input(path)
        text = yaml_loader.decode_text(data)
        return _InputFile(data, text, yaml_loader.parse_documents(text))
    except yaml_loader.ManifestError as error:
        _print_message(path, str(error))
        return None


def _convert_nvidia_files(
    files: dict[Path | None, _InputFile],
    cluster: nvidia_command.ConnectionOptions | None,
    output: str,
) -> bool:
    named_objects = []
    for path, file in files.items():
        name = str(path or "standard input")
        if file.is_stoker_manifest:
            raise InputError(
                f"{name} is a Stoker manifest. Convert it separately from NVIDIA's configuration."
            )
        named_objects += [(name, item) for item in nvidia_command.load_raw_objects(file.parsed)]
    return nvidia_command.run_conversion(named_objects, cluster, output)


def _convert_manifest(path: Path | None, file: _InputFile) -> ConvertResult | None:
    if problems := list(
        api_version.validate_documents([document.value for document in file.parsed])
    ):
        for problem in problems:
            _print_message(path, problem)
        return None
    try:
        text, warnings = yaml_rewrite.rewrite_text(file.text, file.parsed)
    except yaml_loader.ManifestError as problem:
        _print_message(path, str(problem))
        return None
    for warning in warnings:
        _print_message(path, f"warning: {warning}")
    bom, codec = yaml_loader.detect_encoding(file.data)
    return ConvertResult(file.data, bom + text.encode(codec))


def _print_message(path: Path | None, message: str) -> None:
    click.echo(escape_control_characters(f"{path or 'standard input'}: {message}"), err=True)


def _replace_files(contents: dict[Path, bytes]) -> None:
    """Write every temporary file to disk, and only then rename each over its original."""
    with ExitStack() as cleanup:
        staged = {}
        for path, content in contents.items():
            with _translate_write_errors(path):
                descriptor, name = tempfile.mkstemp(prefix=".stoker-", dir=path.resolve().parent)
                staged[path] = Path(name)
                cleanup.callback(staged[path].unlink, missing_ok=True)
                _write_file(descriptor, content, original_stat=path.stat())
        for path, temp_path in staged.items():
            with _translate_write_errors(path):
                temp_path.replace(path.resolve())


def _write_file(descriptor: int, content: bytes, original_stat: os.stat_result) -> None:
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(content)
        stream.flush()
        with suppress(PermissionError):  # Only root can change the owner.
            os.fchown(descriptor, original_stat.st_uid, original_stat.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(original_stat.st_mode))
        os.fsync(descriptor)


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it: {error.strerror}. Leave out --in-place to print it."
        ) from None
