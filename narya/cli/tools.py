"""`narya tools`."""

import os
from collections.abc import Mapping
from itertools import islice
from typing import Any

import click

from narya._util.text import one_line
from narya.cli.client import CommandClient
from narya.cli.health import read_health
from narya.cli.options import command, complete_server, json_option
from narya.cli.output import note, print_body, print_table, say, waiting
from narya.errors import NaryaError, Problem
from narya.home import working_directory
from narya.operations.tools import QueryTools
from narya.tools.search.signatures import Detail, parameter_lines

_PAGE = 10_000
_BEST = 10
_SUMMARY_LENGTH = 200
_IN_FULL = Detail(description=0, note=2_000, depth=5, choices=100)


@command("tools", "tools --server git", "tools rename a file", "tools git git_log")
@click.argument("words", metavar="[QUERY]...", nargs=-1)
@click.option("--server", metavar="NAME", shell_complete=complete_server, help="Only this server's tools.")
@click.option(
    "--limit",
    type=click.IntRange(1, _PAGE),
    metavar="N",
    help=f"At most this many tools. Default: the best {_BEST} for a query, else all.",
)
@json_option
def tools(words: tuple[str, ...], server: str | None, limit: int | None, as_json: bool) -> None:
    """List the tools of the connected servers, or search them.

    A query that is a server's name and one of its tools shows that tool in full, with its parameters.
    """
    query = " ".join(words).strip() or None
    limit = limit or (_BEST if query else None)
    client = CommandClient(start=True)
    if client.started:
        read_health(client, server, settle=True)
    request = QueryTools(
        server=server,
        query=query,
        limit=limit or _PAGE,
        directory=working_directory(),
        environment=dict(os.environ),
    )
    with waiting("Waiting for servers"):
        exact = _exact(client, request, *words) if len(words) == 2 and server is None else None
        pages = [exact] if exact else list(islice(client.pages(request), 1 if limit else None))
    if exact and not as_json:
        _print_tool(exact[1][0])
        return
    if as_json:
        for body, _ in pages:
            print_body(body)
    rows = [
        [item["server"], item["name"], one_line(item["definition"].get("description", ""), _SUMMARY_LENGTH)]
        for _, items in pages
        for item in items
    ]
    if not rows and query:
        note("No tool matched. Try other words, or see whether servers are down: narya status")
    elif not rows:
        note("No tools were found. To see whether servers are down, run: narya status")
    elif not as_json:
        print_table(["SERVER", "TOOL", "DESCRIPTION"], rows, cut_tail=True)


def _exact(
    client: CommandClient, request: QueryTools, server: str, tool: str
) -> tuple[bytes, list[Any]] | None:
    """The page that holds exactly this server's tool, or None if there is no such tool."""
    try:
        body, items = next(client.pages(request.replace(server=server, name=tool, query=None)))
    except NaryaError as error:
        if error.problem is not Problem.UNKNOWN_SERVER:
            raise
        return None
    return (body, items) if items else None


def _print_tool(item: Mapping[str, Any]) -> None:
    definition = item["definition"]
    is_read_only = definition.get("annotations", {}).get("readOnlyHint")
    say(f"{item['server']} {one_line(item['name'], _SUMMARY_LENGTH)}{' (read-only)' if is_read_only else ''}")
    if description := definition.get("description", "").strip():
        say("\n" + description.replace("\r\n", "\n").expandtabs())
    lines = parameter_lines(definition["inputSchema"], _IN_FULL)
    say("\nParameters (? marks an optional one):" if lines else "\nIt has no parameters.", "dim")
    for line in lines:
        say(f"  {line}")
