"""Errors that the lab reports to its user. Each message states the problem and the fix."""


class LabError(Exception):
    """An operation of the lab failed."""

    exit_code = 1


class InputError(LabError):
    """An argument is invalid, so nothing was attempted."""

    exit_code = 2
