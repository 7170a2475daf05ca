"""Planning the minimal change of a runtime's config that satisfies the policy."""

from dataclasses import dataclass

from stoker.api.toolkit import Toolkit
from stoker.core.digest import compute_digest
from stoker.core.hardware import RuntimeInfo
from stoker.core.node_paths import NodePaths
from stoker.host import cdi
from stoker.host.runtimes import nvidia
from stoker.host.runtimes.base import CDI_PURPOSE, RuntimeAdapter
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError

_DIRECTORIES_PURPOSE_PREFIX = "cdi directories"


@dataclass
class ConfigPlan:
    staged: StagedFiles
    enables_cdi: bool = False
    adds_handler: bool = False
    """Whether the restart adds the `nvidia` runtime handler."""
    cdi_error: str = ""
    handler_error: str = ""
    """Why the handler cannot be added safely, or ""."""

    @property
    def is_needed(self) -> bool:
        return self.enables_cdi or self.adds_handler or bool(self.staged.changes)

    @property
    def digest(self) -> str:
        existing_files = {
            path: text for path, text in self.staged.original_texts.items() if text is not None
        }
        return compute_digest(
            [self.enables_cdi, self.adds_handler, existing_files, self.staged.changes]
        )


def is_satisfied(settings: Toolkit, runtime: RuntimeInfo, staged: StagedFiles) -> bool:
    """Whether `runtime` needs no change. This reads no file, so it is cheap on an idle node."""
    return (
        bool(runtime.cdi_directories)
        and (runtime.has_nvidia_handler or not settings.nvidia_source)
        and not any(_is_stale(edit.purpose, settings, staged.host.paths) for edit in staged.edits)
        and not (
            any(edit.purpose == CDI_PURPOSE for edit in staged.edits)
            and cdi.describe_unread_directories(staged.host, runtime)
        )
    )


def plan_config_change(
    settings: Toolkit, runtime: RuntimeInfo, adapter: RuntimeAdapter, staged: StagedFiles
) -> ConfigPlan:
    """Stage the edits that `settings` requires, and revert those that are stale.

    A handler whose program path changes is removed by one plan and added again by the next.
    """
    plan, paths = ConfigPlan(staged), staged.host.paths
    staged.revert_edits(lambda purpose: _is_stale(purpose, settings, paths))
    if not runtime.cdi_directories:
        try:
            with staged.rollback_on_error():
                adapter.enable_cdi(staged)
            plan.enables_cdi = True
        except UnsafeEditError as error:
            plan.cdi_error = str(error)
    if (
        paths.has_cdi_directory
        and not plan.cdi_error
        and any(edit.purpose == CDI_PURPOSE for edit in staged.list_applied_edits())
    ):
        try:
            with staged.rollback_on_error():
                adapter.set_cdi_directories(
                    staged, _format_directories_purpose(paths), paths.cdi_directories
                )
        except UnsafeEditError as error:
            plan.cdi_error = str(error)
    if (source := settings.nvidia_source) and not runtime.has_nvidia_handler:
        try:
            with staged.rollback_on_error():
                adapter.add_handler(staged, nvidia.find_runtime_program(staged.host, source))
            plan.adds_handler = True
        except UnsafeEditError as error:
            plan.handler_error = str(error)
    return plan


def _format_directories_purpose(paths: NodePaths) -> str:
    return " ".join((_DIRECTORIES_PURPOSE_PREFIX, *paths.cdi_directories))


def _is_stale(purpose: str, settings: Toolkit, paths: NodePaths) -> bool:
    if purpose.startswith(_DIRECTORIES_PURPOSE_PREFIX):
        return not paths.has_cdi_directory or purpose != _format_directories_purpose(paths)
    source = "Image" if purpose == nvidia.IMAGE_RUNTIME_PATH else "Host"
    return purpose != CDI_PURPOSE and source != settings.nvidia_source
