"""`narya catalogue`."""

from typing import Any

from narya.cli.client import CommandClient
from narya.cli.names import server_argument
from narya.cli.options import command, json_option
from narya.cli.output import Cell, Styled, print_body, print_table, say
from narya.operations.tools import GetCatalogue, ListTools
from narya.wire.codec import decode

_COSTLY_SHARE = 0.05
_FORMS = {"full": "definitions", "names": "names", "line": "one line", "counted": "not named"}


@command("catalogue", "catalogue git")
@server_argument(required=False)
@json_option
def catalogue(name: str | None, as_json: bool) -> None:
    """Show what each server, or each tool of one, costs in context."""
    client = CommandClient()
    if name is not None:
        client.fetch(ListTools(server=name, limit=1))  # For the host's own error, if there is no such server.
    body = client.fetch(GetCatalogue())
    if as_json:
        print_body(body)
        return
    cost = decode(body)
    if name is None:
        _print_servers(cost)
    else:
        _print_tools(
            [tool for server in cost["servers"] if server["name"] == name for tool in server["tools"]]
        )
    say(f"\n{cost['total']:,} of {cost['budget']:,} characters", "dim")


def _print_servers(cost: dict[str, Any]) -> None:
    rows: list[list[Cell]] = [
        [
            server["name"],
            _FORMS[server["form"]],
            f"{len(server['tools']):,}",
            *_sizes(server),
            *_use(server, cost),
        ]
        for server in cost["servers"]
    ]
    own: list[Cell] = [
        Styled("(Narya's own)", "dim"),
        _FORMS["full"],
        "3",
        *[f"{cost['fixed']:,}"] * 2,
        "",
        "",
    ]
    print_table(["SERVER", "SHOWN AS", ">TOOLS", ">CONTEXT", ">IN FULL", ">CALLS", ""], [*rows, own])


def _use(server: dict[str, Any], cost: dict[str, Any]) -> list[Cell]:
    is_costly = server["characters"] >= cost["budget"] * _COSTLY_SHARE
    return [
        f"{server['calls']:,}",
        Styled("never called" if is_costly and not server["calls"] else "", "yellow"),
    ]


def _print_tools(tools: list[dict[str, Any]]) -> None:
    rows: list[list[Cell]] = [[tool["name"], *_sizes(tool), tool.get("listedAs", "")] for tool in tools]
    print_table(["TOOL", ">CONTEXT", ">IN FULL", "LISTED AS"], rows)


def _sizes(cost: dict[str, Any]) -> list[str]:
    return [f"{cost['characters']:,}", f"{cost['fullCharacters']:,}"]
