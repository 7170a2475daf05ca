"""Derives the state of a driver installation from the pods that pull and run its image."""

import re
import textwrap
from dataclasses import dataclass
from typing import Self

from stoker.api import names
from stoker.api.base import Object
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import get_node_name

# The kubelet alternates between some of these, which must not count as a change.
_PULL_ERROR_REASONS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
)
_IN_PROGRESS_REASONS = (
    "ContainerCreating",
    "PodInitializing",
    "CrashLoopBackOff",
    "PostStartHookError",
    None,
)
# The messages with which NVIDIA's installers exit.
_ERROR_PATTERNS = {
    Reason.KernelHeadersMissing: "resolve Linux kernel version|locate package linux-headers"
    "|find a match: kernel-(devel|headers)",
    Reason.PackagesUnreachable: "update package cache|reach RHEL package|dnf metadata cache",
    Reason.SecureBootOn: "Key was rejected|Required key not available",
}
_PULL_ERROR_PATTERNS = {
    "The registry rejected the credentials.": "(?i)unauthorized|denied|forbidden|auth",
    "The registry does not have it.": "(?i)not ?found|manifest unknown",
}
_MAX_QUOTE_LENGTH = 400


@dataclass(frozen=True, slots=True)
class InstallerPod:
    """A pod of a driver's DaemonSet, or of the one that only pulls its image."""

    name: str
    uid: str
    node: str
    revision: str
    is_pull_only: bool = False
    has_started: bool = False
    is_ready: bool = False
    is_terminating: bool = False
    digest: str | None = None
    error: Diagnostic | None = None
    created_at: str | None = None

    @classmethod
    def from_object(cls, pod: Object) -> Self:
        metadata, status = pod["metadata"], pod.get("status", {})
        name = pod["spec"]["containers"][0]["name"]
        init_container: Object = next(iter(status.get("initContainerStatuses", ())), {})
        main: Object = next(
            (
                container
                for container in status.get("containerStatuses", ())
                if container["name"] == name
            ),
            {},
        )
        error = (
            _find_start_error(init_container)
            or _find_start_error(main)
            or _find_exit_error(main, init_container)
        )
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            node=get_node_name(pod["spec"]),
            revision=metadata["labels"][names.DRIVER_LABEL],
            is_pull_only=metadata["labels"].get(names.COMPONENT_LABEL) == names.PULLER,
            has_started=bool(main.get("containerID")),
            is_ready=bool(main.get("ready")),
            is_terminating="deletionTimestamp" in metadata,
            digest=metadata.get("annotations", {}).get(names.DIGEST_ANNOTATION),
            error=None if main.get("ready") else error,
            created_at=metadata.get("creationTimestamp"),
        )

    @property
    def is_crashing(self) -> bool:
        return self.error is not None and self.error.reason is not Reason.ImageUnavailable

    @property
    def is_failing(self) -> bool:
        """Whether it has never run or cannot run, so that replacing it does not unload a driver."""
        return not (self.is_ready or self.is_terminating) and (
            not self.has_started or bool(self.error)
        )


def _find_start_error(container: Object) -> Diagnostic | None:
    waiting = container.get("state", {}).get("waiting", {})
    if waiting.get("reason") in _IN_PROGRESS_REASONS:
        return None
    if waiting["reason"] in _PULL_ERROR_REASONS:
        diagnostic = Diagnostic(
            Reason.ImageUnavailable, f"The image {container['image']} cannot be pulled."
        )
        message = waiting.get("message", "")
        return diagnostic.with_detail(
            next(
                (
                    hint
                    for hint in _PULL_ERROR_PATTERNS
                    if re.search(_PULL_ERROR_PATTERNS[hint], message)
                ),
                "",
            )
        )
    cause = waiting.get("message") or waiting["reason"]
    return Diagnostic(
        Reason.ImageUnavailable, f"{container['image']} cannot start: {cause[:_MAX_QUOTE_LENGTH]}."
    )


def _find_exit_error(main: Object, init_container: Object) -> Diagnostic | None:
    """Ignore a single exit, which can be a transient mirror failure, and exits before this boot."""
    state = main.get("state", {})
    termination = state.get("terminated") or main.get("lastState", {}).get("terminated")
    exit_count = main.get("restartCount", 0) + ("running" not in state)
    init_finished_at = (
        init_container.get("state", {}).get("terminated", {}).get("finishedAt")
        if init_container
        else ""
    )
    if (
        not termination
        or exit_count < 2
        or init_finished_at is None
        or termination.get("reason") == "Unknown"
    ):
        return None
    if (termination.get("finishedAt") or "") < init_finished_at:
        return None
    message = termination.get("message", "")
    for reason, pattern in _ERROR_PATTERNS.items():
        if re.search(pattern, message):
            return Diagnostic(reason)
    # The installer cleans up after an error, so its last lines rarely show the cause.
    errors = re.findall("^.*(?:ERROR|FATAL|E: |error: |Could not).*", message, re.MULTILINE)
    tail = textwrap.shorten(
        " ".join(dict.fromkeys(errors or message.splitlines()[-3:])), _MAX_QUOTE_LENGTH
    )
    detail = f"The installer {main['image']} exited with code {termination['exitCode']}."
    return Diagnostic(Reason.InstallerFailed, f"{detail} It says: {tail}" if tail else detail)
