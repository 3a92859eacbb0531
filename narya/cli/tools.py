"""`narya tools`."""

import os
from itertools import islice

import click

from narya.cli.connect import Link
from narya.cli.health import read_health
from narya.cli.names import complete_server
from narya.cli.options import command, json_option
from narya.cli.output import Cell, note, print_body, print_table, waiting
from narya.home import working_directory
from narya.operations import QueryTools
from narya.text import one_line

_PAGE = 10_000
_BEST = 10
_SUMMARY_LENGTH = 200


@command("tools", "tools --server git", "tools rename a file")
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
    """List the tools of the connected servers, or search them."""
    query = " ".join(words).strip() or None
    limit = limit or (_BEST if query else None)
    link = Link(start=True)
    if link.started:
        read_health(link, server, settle=True)
    rows: list[list[Cell]] = []
    request = QueryTools(
        server=server,
        query=query,
        limit=limit or _PAGE,
        directory=working_directory(),
        environment=dict(os.environ),
    )
    with waiting("Waiting for servers"):
        pages = list(islice(link.pages(request), 1 if limit else None))
    for body, items in pages:
        if as_json:
            print_body(body)
        rows += [
            [
                item["server"],
                item["name"],
                one_line(item["definition"].get("description", ""), _SUMMARY_LENGTH),
            ]
            for item in items
        ]
    if not rows and query:
        note("No tool matched. Try other words, or see whether servers are down: narya status")
    elif not rows:
        note("No tools were found. To see whether servers are down, run: narya status")
    elif not as_json:
        print_table(["SERVER", "TOOL", "DESCRIPTION"], rows, cut_tail=True)
