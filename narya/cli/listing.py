"""What the commands that list, and also have subcommands, share."""

from typing import Any

import click


class ListingGroup(click.Group):
    """A group whose own function also runs when no subcommand is named."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(invoke_without_command=True, subcommand_metavar="[COMMAND]")
        super().__init__(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def has_subcommand() -> bool:
    """Refuses the list's own options before a subcommand, which would otherwise ignore them silently."""
    ctx = click.get_current_context()
    if ctx.invoked_subcommand is None:
        return False
    if any(ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE for name in ctx.params):
        raise click.UsageError(f"Put the options of `{ctx.invoked_subcommand}` after it.")
    return True


json_list_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
