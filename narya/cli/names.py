"""Server names as arguments, which the shell can complete with no host running."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from narya.cli.options import command, home_of
from narya.errors import NaryaError
from narya.home import Home


def declared_servers(home: Home) -> dict[str, Any]:
    """The config's server entries as written, or none if the config cannot be read."""
    from narya.config.loading import parse_toml, read_text

    with suppress(NaryaError):
        if isinstance(servers := parse_toml(read_text(home.config), home.config).get("servers"), dict):
            return servers
    return {}


def declared_names(home: Home) -> list[str]:
    return sorted(declared_servers(home))


def complete_server(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return [name for name in declared_names(home_of(ctx)) if name.startswith(start) and name.isprintable()]


def complete_servers(ctx: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """Complete the last name of a comma-separated list."""
    *given, last = start.split(",")
    return [",".join([*given, name]) for name in complete_server(ctx, parameter, last) if name not in given]


def server_argument(name: str = "name", *, required: bool = True) -> Callable[[Any], Any]:
    return click.argument(name, required=required, shell_complete=complete_server)


@command("completion fish > ~/.config/fish/completions/narya.fish")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    For bash or zsh, add this to your .bashrc or .zshrc: eval "$(narya completion SHELL)"
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(
        script(click.get_current_context().find_root().command, {}, "narya", "_NARYA_COMPLETE").source()
    )
