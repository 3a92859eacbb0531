"""What every command has in common."""

import inspect
from collections.abc import Callable
from typing import Any

import click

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
