"""Errors that end a command without a report."""

import click

from stoker.cli.common.formatting import escape_control_characters


class CommandError(click.ClickException):
    """A command failed because of the cluster or its API server. The exit code is 1."""

    def __init__(self, message: str) -> None:
        super().__init__(escape_control_characters(message))


class InputError(CommandError):
    """An argument or an input file is invalid. The message says how to correct it."""

    exit_code = 2
