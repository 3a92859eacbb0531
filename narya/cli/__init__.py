"""The `narya` command."""

import errno
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from narya._util.startup import loading_code
from narya._util.text import printable
from narya.cli.options import home_option
from narya.errors import NaryaError, NoHostError
from narya.version import VERSION

# Each topic's commands, with their modules. A module is loaded only when one of its commands is wanted.
_TOPICS = {
    "Conversations": {
        "chat": "narya.terminal.command",
        "run": "run",
        "acp": "narya.acp.command",
        "sessions": "sessions",
        "providers": "providers",
        "models": "models",
        "usage": "usage",
        **dict.fromkeys(["ladder", "agents", "trust"], "ladder"),
        "packages": "packages",
    },
    "Work with nobody typing": {name: name for name in ("monitors", "intercom", "schedules", "workflows")},
    "Tool servers": {
        "status": "status",
        "import": "importing",
        **dict.fromkeys(["add", "remove", "enable", "disable"], "entries"),
        **dict.fromkeys(["login", "logout"], "signin"),
        "logs": "logs",
    },
    "Tools": {"tools": "tools", "call": "call", "catalogue": "catalogue", "mcp": "mcp"},
    "Permissions and records": {
        **dict.fromkeys(["permissions", "approve", "deny"], "permissions"),
        **dict.fromkeys(["events", "records"], "records"),
    },
    "The host": {
        **dict.fromkeys(["start", "stop", "restart", "serve", "host"], "lifecycle"),
        "service": "service",
        "completion": "options",
        "demo": "demo",
    },
}
_COMMANDS = {name: module for topic in _TOPICS.values() for name, module in topic.items()}
_EXIT_FAILED = 1
_EXIT_NO_HOST = 3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with loading_code():
            module = _COMMANDS[cmd_name]
            members = vars(import_module(module if "." in module else f"narya.cli.{module}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for topic, names in _TOPICS.items():
            found = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(topic):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(80)) for each in found])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NaryaError as error:
            click.echo(click.style("narya: ", fg="red") + printable(error.message, keep="\n"), err=True)
            ctx.exit(_EXIT_NO_HOST if isinstance(error, NoHostError) else _EXIT_FAILED)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # Python would try to write the rest of the output as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            click.echo(click.style("narya: ", fg="red") + f"{error.strerror}.", err=True)
            ctx.exit(_EXIT_FAILED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="narya", message="%(prog)s %(version)s")
@home_option
def narya() -> None:
    """One long-lived host for your agents' conversations and MCP tool servers.

    \b
    Example:
      narya demo
      narya run "What does this project do?"
    """


def main() -> None:
    # Python gives None for a stream that the caller closed, as with `>&-`.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: PTH123, SIM115
    # These signals raise SystemExit, so that a command can cancel what it started.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    narya(prog_name="narya")
