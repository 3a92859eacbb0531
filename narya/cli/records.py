"""`narya events` and `narya records`."""

from contextlib import suppress
from datetime import datetime

import click

from narya.cli.client import CommandClient
from narya.cli.history import record_row
from narya.cli.options import command, complete_server, json_option
from narya.cli.output import note, print_body, print_table
from narya.cli.session_ids import find_session
from narya.cli.since import since_option
from narya.operations.events import StreamEvents
from narya.operations.records import ListRecords
from narya.wire.codec import decode

_LARGEST_PAGE = 10_000
_DELTA = "message.delta"
_HEADER = ["TIME", "SERVER", "EVENT"]

_type_option = click.option(
    "--type",
    "types",
    multiple=True,
    metavar="TYPE",
    help="Only this type, such as tool-call or tool-call.finished.",
)
_session_option = click.option("--session", metavar="ID", help="Only this session's.")


@command("records --server git --since 2h", "records --type tool-server.status-changed")
@click.option("--server", metavar="NAME", shell_complete=complete_server, help="Only this server's.")
@_session_option
@_type_option
@since_option
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True, help="The most to show.")
@json_option
def records(
    server: str | None,
    session: str | None,
    types: tuple[str, ...],
    since: datetime | None,
    limit: int,
    as_json: bool,
) -> None:
    """Show what has happened, newest first."""
    client, rows, has_more = CommandClient(), [], False
    session = session and find_session(client, session)["id"]
    query = ListRecords(
        type=",".join(types) or None,
        server=server,
        session=session,
        since=since,
        limit=min(limit, _LARGEST_PAGE),
    )
    for body, items in client.pages(query):
        rows += items
        if as_json:
            print_body(body)
        if len(rows) >= limit:
            has_more = len(rows) > limit or "nextCursor" in decode(body)
            break
    if as_json:
        return
    if not rows:
        note("No record matches.", "dim")
        return
    print_table(_HEADER, [record_row(record) for record in rows[:limit]])
    if has_more:
        note("There are older ones. Raise --limit to see them.", "dim")


@command("events", "events --type tool-call --json")
@_session_option
@_type_option
@click.option("--after", metavar="ID", help="First replay all that came after this event.")
@json_option
def events(session: str | None, types: tuple[str, ...], after: str | None, as_json: bool) -> None:
    """Follow what happens, across restarts of the host.

    The pieces of a model's reply are left out, unless you give --json or --type message.delta.
    """
    client, wanted = CommandClient(), ",".join(types)
    session = session and find_session(client, session)["id"]
    operation = StreamEvents(type=wanted or None, session=session, last_event_id=after)
    bodies = client.follow(operation, on_lost=lambda: note("The host is gone. Waiting for it…", "dim"))
    # Ctrl-C is how this command is meant to end.
    with suppress(KeyboardInterrupt):
        for body in bodies:
            if as_json:
                print_body(body)
            elif (record := decode(body))["type"] != _DELTA or _DELTA in wanted:
                time, server, event = record_row(record)
                print_table(["", "", ""], [[time, f"{server:12}", event]])
