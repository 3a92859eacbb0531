"""`narya permissions`, `narya approve` and `narya deny`."""

import json
from collections.abc import Mapping
from typing import Any, cast, get_args

import click

from narya._util.text import printable, with_nothing_invisible
from narya.cli.client import CommandClient
from narya.cli.diffs import painted_diff, visible_lines
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import duration, note, print_body, print_table, say, seconds_since
from narya.cli.session_ids import short
from narya.model.choices import Remember
from narya.operations.permissions import DecidePermission, ListGrants, ListPermissions, RevokeGrant
from narya.wire.codec import encode

_LONG_WAIT = 600

_reason_option = click.option("--reason", metavar="TEXT", help="Tell the model this too.")


@command("permissions", "permissions grants", cls=ListingGroup)
@json_option
def permissions(as_json: bool) -> None:
    """Show the calls that wait for your decision."""
    if has_subcommand():
        return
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
        click.echo(ask_details(ask))
        left = max(int(-seconds_since(ask["expiresAt"])), 0)
        within = duration(left) if left >= _LONG_WAIT else f"{left} s"
        say(f"Within {within}: narya approve {ask['id']}, or narya deny {ask['id']}", "dim")
    if not asks:
        note("No call waits for a decision.", "dim")


def describe_ask(ask: Mapping[str, Any]) -> str:
    place = f" in {ask['directory']}" if "directory" in ask else ""
    who = f"session {short(ask['sessionId'])}" if "sessionId" in ask else ask["caller"]
    who = f"the subagent {ask['agent']} of {who}" if "agent" in ask else who
    return printable(f"{who}{place} wants to call {ask['server']} {ask['tool']}")


def ask_details(ask: Mapping[str, Any]) -> str:
    """The call in full, since a part that was cut off might change the decision, and why it asks."""
    # The bar sets the model's lines apart, so that none can pass for Narya's own.
    if "command" in ask:
        lines = [f"│ {line}" for line in visible_lines(ask["command"])]
    elif ask.get("diff"):
        lines = [f"│ {line}" for line in painted_diff(ask["diff"])]
    else:
        lines = [with_nothing_invisible(json.dumps(ask["arguments"], indent=2, ensure_ascii=False))]
    if "because" in ask:
        lines.append(f"It asks because {printable(ask['because'])}.")
    if "grants" in ask:
        lines.append(f"Remembering it allows: {printable(', '.join(ask['grants']))}")
    return "\n".join(lines)


@command("permissions grants")
@json_list_option
def grants(as_json: bool) -> None:
    """List the approvals that are remembered."""
    found = [grant for _, items in CommandClient(start=True).pages(ListGrants()) for grant in items]
    if as_json:
        print_body(encode(found))
    elif found:
        rows = [
            [
                each["id"],
                f"session {short(each['sessionId'])}" if "sessionId" in each else each["directory"],
                each["rule"],
            ]
            for each in found
        ]
        print_table(["ID", "FOR", "ALLOWS"], rows)
    else:
        note("No approval is remembered.", "dim")


@command("permissions revoke 9c1e44d0")
@click.argument("start", metavar="ID")
def revoke(start: str) -> None:
    """Forget an approval."""
    client = CommandClient(start=True)
    ids = [
        each["id"]
        for _, items in client.pages(ListGrants())
        for each in items
        if each["id"].startswith(start)
    ]
    client.fetch(RevokeGrant(ids[0] if start and len(ids) == 1 else start))
    say("Revoked.")


for each in (grants, revoke):
    cast(click.Group, permissions).add_command(each)


@command("approve 3fa85f64", "approve 3fa85f64 --remember directory")
@click.argument("ask_id", metavar="ID")
@click.option(
    "--remember", type=click.Choice(get_args(Remember)), help="Allow the same from now on, in this much."
)
@_reason_option
def approve(ask_id: str, remember: Remember | None, reason: str | None) -> None:
    """Let a waiting call run."""
    CommandClient().fetch(DecidePermission(ask_id, "allow", reason, remember))
    say("Approved.")


@command("deny 3fa85f64", 'deny 3fa85f64 --reason "Use the staging database."')
@click.argument("ask_id", metavar="ID")
@_reason_option
def deny(ask_id: str, reason: str | None) -> None:
    """Refuse a waiting call."""
    CommandClient().fetch(DecidePermission(ask_id, "deny", reason))
    say("Denied.")
