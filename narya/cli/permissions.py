"""`narya permissions`, `narya approve` and `narya deny`."""

import json
from collections.abc import Mapping
from typing import Any

import click

from narya._util.text import printable, with_nothing_invisible
from narya.cli.client import CommandClient
from narya.cli.options import command, json_option
from narya.cli.output import duration, note, print_body, say, seconds_since
from narya.cli.session_ids import short
from narya.operations.permissions import DecidePermission, ListPermissions

_LONG_WAIT = 600


@command("permissions")
@json_option
def permissions(as_json: bool) -> None:
    """Show the calls that wait for your decision."""
    pages = CommandClient().pages(ListPermissions())
    if as_json:
        for body, _ in pages:
            print_body(body)
        return
    asks = [ask for _, items in pages for ask in items]
    for number, ask in enumerate(asks):
        if number:
            say("")
        say(f"{ask['id']}  {describe_ask(ask)}", "magenta")
        say(ask_details(ask))
        left = max(int(-seconds_since(ask["expiresAt"])), 0)
        within = duration(left) if left >= _LONG_WAIT else f"{left} s"
        say(f"Within {within}: narya approve {ask['id']}, or narya deny {ask['id']}", "dim")
    if not asks:
        note("No call waits for a decision.", "dim")


def describe_ask(ask: Mapping[str, Any]) -> str:
    place = f" in {ask['directory']}" if "directory" in ask else ""
    who = f"session {short(ask['sessionId'])}" if "sessionId" in ask else ask["caller"]
    return printable(f"{who}{place} wants to call {ask['server']} {ask['tool']}")


def ask_details(ask: Mapping[str, Any]) -> str:
    """The arguments in full, since a part that was cut off might change the decision, and why it asks."""
    arguments = with_nothing_invisible(json.dumps(ask["arguments"], indent=2, ensure_ascii=False))
    return arguments + (f"\nIt asks because {printable(ask['because'])}." if "because" in ask else "")


@command("approve 3fa85f64")
@click.argument("ask_id", metavar="ID")
def approve(ask_id: str) -> None:
    """Let a waiting call run."""
    CommandClient().fetch(DecidePermission(ask_id, "allow"))
    say("Approved.")


@command("deny 3fa85f64")
@click.argument("ask_id", metavar="ID")
def deny(ask_id: str) -> None:
    """Refuse a waiting call."""
    CommandClient().fetch(DecidePermission(ask_id, "deny"))
    say("Denied.")
