"""`narya mcp`."""

import os

import click

from narya._util.text import printable
from narya.bridge.bridge import Bridge
from narya.cli.options import command, complete_server, current_home, server_argument
from narya.importing.entry_environment import entry_environment


@command("mcp", "mcp git", "mcp --only git,time")
@server_argument(required=False)
@click.option("--only", metavar="A,B", shell_complete=complete_server, help="Merge only these servers.")
def mcp(name: str | None, only: str | None) -> None:
    """Be an agent's stdio MCP server.

    It offers all servers merged, inside the context budget, or the server NAME as it is.
    """
    if name is not None and only is not None:
        raise click.UsageError("Give NAME or --only, not both.")
    names = None if only is None else [part.strip() for part in only.split(",") if part.strip()]
    if names == []:
        raise click.UsageError("--only needs the name of at least one server.")
    home = current_home()
    own_variables = {} if name is None else entry_environment(home, name, os.environ)
    Bridge(home, name, names, own_variables).run(lambda note: click.echo(printable(note), err=True))
