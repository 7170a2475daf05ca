"""Builds the hardware archive: Python, Stoker, its dependencies and the compiled simulator."""

import lzma
from pathlib import Path
from tempfile import TemporaryDirectory

from stoker_lab import prebuilt
from stoker_lab.build_tools import write_script
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.errors import LabError
from stoker_lab.offline import runtime, segments, sources

# Child interpreters do not all run with -I, so the environment must not name other packages.
_RUN_MODULE = (
    "unset PYTHONHOME PYTHONPATH\nexport PYTHONNOUSERSITE=1\n"
    f'exec "$directory/../{runtime.INTERPRETER}" -P -m {{}} "$@"'
)
_LAUNCHERS = {
    "bin/stoker": _RUN_MODULE.format("stoker.cli"),
    "bin/stoker-lab": _RUN_MODULE.format("stoker_lab"),
    "stoker": 'exec "$directory/bin/stoker" "$@"',
    "stoker-lab": 'exec "$directory/bin/stoker-lab" "$@"',
    "test-hardware": 'exec "$directory/bin/stoker-lab" test-hardware "$@"',
}


def build_archive(output_directory: Path, preset: int = lzma.PRESET_DEFAULT) -> Path:
    """Write the archive for this machine's architecture, at the xz `preset`. Return its path."""
    name = f"stoker-hardware-{get_host_architecture().name}"
    runtime_directory = runtime.build_runtime()
    interpreter = segments.list_members(runtime_directory, name)
    site_packages = f"{name}/{runtime.SITE_PACKAGES}/"
    dependencies = {
        member: interpreter.pop(member)
        for member in list(interpreter)
        if member.startswith(site_packages)
    }
    with TemporaryDirectory() as staging_directory:
        _stage_project(Path(staging_directory), runtime_directory)
        project = segments.list_members(Path(staging_directory), name)
        content = segments.compress_segments(
            {"python": interpreter, "dependencies": dependencies, "stoker": project}, preset=preset
        )
    if len(content) >= segments.SIZE_LIMIT_BYTES:
        raise LabError(
            f"the hardware archive has {len(content)} bytes, and must have fewer than "
            f"{segments.SIZE_LIMIT_BYTES}. Remove files from it."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    archive = output_directory / f"{name}.tar.xz"
    archive.write_bytes(content)
    return archive


def _stage_project(prefix: Path, runtime_directory: Path) -> None:
    files = {
        f"{runtime.SITE_PACKAGES}/{name}": path
        for name, path in sources.list_source_files().items()
    }
    for binary in sources.build_simulator():
        files[f"{prebuilt.HARDWARE_ENTRIES}/simulator/{binary.parent.name}/{binary.name}"] = binary
    sources.copy_files(files, prefix)
    runtime.compile_bytecode(runtime_directory, prefix)
    for name, body in _LAUNCHERS.items():
        write_script(prefix / name, body)
