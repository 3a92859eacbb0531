"""What commands have in common: options, and server names that the shell completes with no host running."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from narya.errors import NaryaError, Problem
from narya.home import Home

_HOME = "narya.home"


def _remember_home(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is not None:
        ctx.meta[_HOME] = path


home_option = click.option(
    "--home",
    type=click.Path(file_okay=False),
    metavar="DIR",
    expose_value=False,
    is_eager=True,
    callback=_remember_home,
    help="Narya's home. Default: $NARYA_HOME, else ~/.config/narya.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the API's answer as it is.")
yes_option = click.option("-y", "--yes", "is_confirmed", is_flag=True, help="Go ahead without asking.")


def confirm(question: str, is_confirmed: bool) -> None:
    """Ends the command unless the person agrees. Piped text is not their answer."""
    if not is_confirmed:
        if not sys.stdin.isatty():
            raise NaryaError(Problem.INVALID_REQUEST, "Nothing was done. To go ahead, add --yes.")
        click.confirm(question, abort=True, err=True)


def current_home() -> Home:
    return home_of(click.get_current_context())


def home_of(ctx: click.Context) -> Home:
    return Home(ctx.meta.get(_HOME))


def command(
    *examples: str, name: str | None = None, cls: type[click.Command] = click.Command
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command that takes --home, and shows examples in its help."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        epilog = "\b\nExample:\n" + "\n".join(f"  narya {example}" for example in examples)
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        return home_option(click.command(name, cls, epilog=epilog, short_help=summary)(function))

    return decorate


def declared_names(home: Home) -> list[str]:
    """Empty if the config cannot be read."""
    from narya.config.loading import parse_toml, read_text

    with suppress(NaryaError):
        if isinstance(servers := parse_toml(read_text(home.config), home.config).get("servers"), dict):
            return sorted(servers)
    return []


def complete_server(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return [name for name in declared_names(home_of(ctx)) if name.startswith(start) and name.isprintable()]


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
