"""`narya intercom`."""

from itertools import islice
from typing import cast

import click

from narya._util.text import one_line
from narya.cli.client import CommandClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import Styled, duration, note, print_body, print_table, say, seconds_since
from narya.cli.session_ids import find_session, short
from narya.cli.sessions import print_sessions
from narya.operations.intercom import ListIntercomMessages, ListPeers, SendIntercomMessage
from narya.wire.codec import encode

_LISTED = 30


@command("intercom", "intercom peers", 'intercom send 3fa8 "The schema has changed."', cls=ListingGroup)
@click.option("--session", metavar="ID", help="Only those from or to this session.")
@json_list_option
def intercom(session: str | None, as_json: bool) -> None:
    """List the messages between sessions, or send one."""
    if has_subcommand():
        return
    client = CommandClient(start=True)
    query = ListIntercomMessages(session=session and find_session(client, session)["id"])
    found = list(
        islice((each for _, items in client.pages(query) for each in items), None if as_json else _LISTED)
    )
    if as_json:
        print_body(encode(found))
    elif found:
        rows: list[list[str | Styled]] = [
            [
                duration(seconds_since(each["createdAt"])),
                short(each.get("from", "-")),
                short(each["to"]),
                Styled(each["status"], "yellow" if each["status"] == "queued" else None),
                one_line(each["text"], 200),
            ]
            for each in found
        ]
        print_table([">AGO", "FROM", "TO", "STATUS", "TEXT"], rows, cut_tail=True)
    else:
        note("No message has been sent.", "dim")


@command("intercom peers")
@json_list_option
def peers(as_json: bool) -> None:
    """List the sessions that can take a message."""
    every = (each for _, items in CommandClient(start=True).pages(ListPeers()) for each in items)
    if as_json:
        print_body(encode(list(every)))
    elif found := list(islice(every, _LISTED)):
        print_sessions(found)
    else:
        note("There is no session yet.", "dim")


@command('intercom send 3fa8 "The schema has changed."')
@click.argument("to", metavar="ID")
@click.argument("text")
@click.option(
    "--from", "sender", metavar="ID", help="Mark it as this session's, so that an answer goes there."
)
@json_option
def send(to: str, text: str, sender: str | None, as_json: bool) -> None:
    """Send a session a message, which wakes it if it is idle.

    The model is told that it is not your consent. To speak as yourself, use `narya run --session`.
    """
    client = CommandClient(start=True)
    session = find_session(client, to)
    body = client.fetch(
        SendIntercomMessage(session["id"], text, sender and find_session(client, sender)["id"])
    )
    if as_json:
        print_body(body)
    elif stopped := session.get("unprompted", {}).get("stopped"):
        say(f"Queued until you next write to {short(session['id'])}. {stopped}")
    else:
        say(f"Queued for {short(session['id'])}.")


for each in (peers, send):
    cast(click.Group, intercom).add_command(each)
