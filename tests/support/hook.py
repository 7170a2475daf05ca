"""A stub of nvidia-cdi-hook, with the strings that identify the real binary."""

_PACKAGE = "github.com/NVIDIA/nvidia-container-toolkit/internal/info"


def make_hook_script(version, body=""):
    """Return a shell script with Go's build info for `version`, or with none if that is None.

    The line has the format of a binary from `make cmd-nvidia-cdi-hook` in the toolkit's v1.20.3.
    """
    flags = f"-s -w -X {_PACKAGE}.gitCommit=0a1b2c -X {_PACKAGE}.version={version}"
    build_info = f'build\t-ldflags="{flags}"' if version else ""
    return f"#!/bin/sh\n# create-symlinks update-ldcache\n# {build_info}\n{body}"
