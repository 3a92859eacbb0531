"""The options that choose a session and its settings, which `narya run` and `narya chat` share."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import click

from narya.model.choices import Effort, PolicyName

_OPTIONS = (
    click.option(
        "-c", "--continue", "continues", is_flag=True, help="Continue this directory's latest session."
    ),
    click.option(
        "--session", "session_id", metavar="ID", help="Continue this session, in its own directory."
    ),
    click.option("--model", metavar="PROVIDER/MODEL", help="The session's model. See `narya models`."),
    click.option("--agent", metavar="NAME", help="The session's agent. See `narya agents`."),
    click.option("--policy", type=click.Choice(get_args(PolicyName)), help="What the model may do unasked."),
    click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model reasons."),
    click.option("--worktree", is_flag=True, default=None, help="Work in a git worktree, on a new branch."),
    click.option("--setup", metavar="COMMAND", help="Run this in the worktree first, with no sandbox."),
)


def session_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def given_settings(options: Mapping[str, Any], continues: bool, session_id: str | None) -> dict[str, Any]:
    if continues and session_id is not None:
        raise click.UsageError("Give -c or --session, not both.")
    given = {name: value for name, value in options.items() if value is not None}
    if given.keys() & {"worktree", "setup"} and (continues or session_id is not None):
        raise click.UsageError("--worktree and --setup are for a new session.")
    return given
