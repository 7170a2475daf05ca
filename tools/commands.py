"""Render the CLI reference from the help text of the `stoker` command."""

import textwrap
from collections.abc import Iterator

import click

from stoker.cli.main import main

_SHARED_OPTIONS = {"kubeconfig", "context", "output"}


def render_page() -> str:
    commands = sorted(main.commands.items())
    shared = [
        parameter
        for parameter in main.commands["status"].params
        if parameter.name in _SHARED_OPTIONS
    ]
    sections = "\n".join(_render_command(name, command) for name, command in commands)
    return f"""# CLI reference

`pipx install .` installs `stoker`, which also works as `kubectl stoker`. Every command exits 2 for
invalid input, and [Troubleshooting](troubleshooting.md) has examples. Several share these options:

{_render_option_table(shared, click.Context(main))}
{sections}"""


def _render_command(name: str, command: click.Command) -> str:
    context = click.Context(command, info_name=name)
    options = [option for option in command.params if isinstance(option, click.Option)]
    own_options = [option for option in options if option.name not in _SHARED_OPTIONS]
    shared = ", ".join(f"`{option.opts[-1]}`" for option in options if option not in own_options)
    usage = " ".join(["stoker", name, *command.collect_usage_pieces(context)])
    description = " ".join((command.help or "").replace("\b", "").split())
    parts = [
        f"## `{usage}`\n",
        textwrap.fill(description + (f" Shared options: {shared}." if shared else ""), 120) + "\n",
        _render_option_table(own_options, context) if own_options else "",
    ]
    return "\n".join(filter(None, parts))


def _render_option_table(
    options: list[click.Parameter] | list[click.Option], context: click.Context
) -> str:
    def iter_rows() -> Iterator[str]:
        for record in filter(None, (option.get_help_record(context) for option in options)):
            flags, meaning = (part.replace("|", "\\|") for part in record)
            yield f"| `{flags}` | {' '.join(meaning.split())} |\n"

    return "| Option | Meaning |\n|---|---|\n" + "".join(iter_rows())
