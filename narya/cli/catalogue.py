"""`narya catalogue`."""

from typing import Any

from narya.cli.client import CommandClient
from narya.cli.options import command, json_option, server_argument
from narya.cli.output import Cell, Styled, print_body, print_table, say
from narya.operations.tools import GetCatalogue, ListTools

_COSTLY_SHARE = 0.05
_FORMS = {"full": "definitions", "names": "names", "line": "one line", "counted": "not named"}


@command("catalogue", "catalogue git")
@server_argument(required=False)
@json_option
def catalogue(name: str | None, as_json: bool) -> None:
    """Show what each server, or each tool of one, costs in context."""
    client = CommandClient()
    if name is not None:
        # This request raises the host's own error if there is no such server.
        client.fetch(ListTools(server=name, limit=1))
    if as_json:
        print_body(client.fetch(GetCatalogue()))
        return
    cost = client.get(GetCatalogue())
    if name is None:
        _print_servers(cost)
    else:
        tools = [tool for server in cost["servers"] if server["name"] == name for tool in server["tools"]]
        rows = [[tool["name"], *_sizes(tool), tool.get("listedAs", "")] for tool in tools]
        print_table(["TOOL", ">CONTEXT", ">IN FULL", "LISTED AS"], rows)
    say(f"\n{cost['total']:,} of {cost['budget']:,} characters", "dim")


def _print_servers(cost: dict[str, Any]) -> None:
    rows: list[list[Cell]] = []
    for server in cost["servers"]:
        is_wasted = server["characters"] >= cost["budget"] * _COSTLY_SHARE and not server["calls"]
        use: list[Cell] = [f"{server['calls']:,}", Styled("never called" if is_wasted else "", "yellow")]
        form, tools = _FORMS[server["form"]], f"{len(server['tools']):,}"
        rows.append([server["name"], form, tools, *_sizes(server), *use])
    fixed = f"{cost['fixed']:,}"
    rows.append([Styled("(Narya's own)", "dim"), _FORMS["full"], "3", fixed, fixed, "", ""])
    print_table(["SERVER", "SHOWN AS", ">TOOLS", ">CONTEXT", ">IN FULL", ">CALLS", ""], rows)


def _sizes(cost: dict[str, Any]) -> list[str]:
    return [f"{cost['characters']:,}", f"{cost['fullCharacters']:,}"]
