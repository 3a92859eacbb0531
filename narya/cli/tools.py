"""`narya tools`."""

import click

from narya.cli.connect import Link
from narya.cli.health import read_health
from narya.cli.options import command, json_option
from narya.cli.output import Cell, note, print_body, print_table
from narya.operations import ListTools
from narya.text import one_line

_PAGE = 10_000
_SUMMARY_LENGTH = 200


@command("tools", "tools --server git")
@click.option("--server", metavar="NAME", help="Only this server's tools.")
@json_option
def tools(server: str | None, as_json: bool) -> None:
    """List the tools of the connected servers."""
    link = Link(start=True)
    if link.started:
        read_health(link, server, settle=True)
    rows: list[list[Cell]] = []
    for body, items in link.pages(ListTools(server=server, limit=_PAGE)):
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
    if not rows:
        note("No tools were found. To see whether servers are down, run: narya status")
    elif not as_json:
        print_table(["SERVER", "TOOL", "DESCRIPTION"], rows, cut_tail=True)
