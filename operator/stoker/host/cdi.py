"""Selection of the CDI spec directory among those that the container runtime reads."""

from stoker.core.hardware import RuntimeInfo
from stoker.host.filesystem import HostFilesystem


def list_spec_directories(host: HostFilesystem, runtime: RuntimeInfo | None) -> list[str]:
    return host.paths.list_spec_directories(runtime.cdi_directories if runtime else ())


def select_spec_directory(host: HostFilesystem, runtime: RuntimeInfo | None) -> str:
    """Return the dynamic directory, unless `runtime` reads only others, as on MicroK8s."""
    candidates = list_spec_directories(host, runtime)
    return next(
        (
            candidate
            for candidate in candidates
            if runtime and _is_read_by_runtime(host, runtime, candidate)
        ),
        candidates[0],
    )


def describe_unread_directories(host: HostFilesystem, runtime: RuntimeInfo) -> str:
    """Return a message that lists the chart's CDI directories that `runtime` ignores, or ""."""
    chart_paths = {
        "paths.cdiDynamic": host.paths.cdi_dynamic,
        "paths.cdiStatic": host.paths.cdi_static,
    }
    unread_paths = [
        f"{path} ({chart_key})"
        for chart_key, path in chart_paths.items()
        if path and not _is_read_by_runtime(host, runtime, path)
    ]
    return f"{runtime.name} does not read {' or '.join(unread_paths)}." if unread_paths else ""


def _is_read_by_runtime(host: HostFilesystem, runtime: RuntimeInfo, path: str) -> bool:
    """Compare resolved paths too, because /var/run is usually a symlink to /run."""
    try:
        directories = runtime.cdi_directories
        return path in directories or host.resolve_symlinks(path) in map(
            host.resolve_symlinks, directories
        )
    except OSError:
        return False
