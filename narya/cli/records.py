"""`narya events` and `narya records`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click

from narya.cli.client import CommandClient
from narya.cli.history import record_row
from narya.cli.options import command, complete_server, json_option
from narya.cli.output import note, print_body, print_table
from narya.operations.events import StreamEvents
from narya.operations.records import ListRecords
from narya.wire.codec import decode

_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_LARGEST_PAGE = 10_000
_HEADER = ["TIME", "SERVER", "EVENT"]

_type_option = click.option(
    "--type",
    "types",
    multiple=True,
    metavar="TYPE",
    help="Only this type, such as tool-call or tool-call.finished.",
)


def _read_moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if span := _SPAN.fullmatch(text):
            return datetime.now(UTC) - timedelta(seconds=float(span[1]) * _SECONDS[span[2]])
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "expected a span such as 30m, 2h or 7d, or a time such as 2027-01-31T03:00"
        ) from None


@command("records --server git --since 2h", "records --type tool-server.status-changed")
@click.option("--server", metavar="NAME", shell_complete=complete_server, help="Only this server's.")
@_type_option
@click.option("--since", metavar="WHEN", callback=_read_moment, help="A span such as 2h, or a local time.")
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True, help="The most to show.")
@json_option
def records(
    server: str | None, types: tuple[str, ...], since: datetime | None, limit: int, as_json: bool
) -> None:
    """Show what has happened, newest first."""
    client, rows, has_more = CommandClient(), [], False
    query = ListRecords(
        type=",".join(types) or None, server=server, since=since, limit=min(limit, _LARGEST_PAGE)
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
@_type_option
@click.option("--after", metavar="ID", help="First replay all that came after this event.")
@json_option
def events(types: tuple[str, ...], after: str | None, as_json: bool) -> None:
    """Follow what happens, across restarts of the host."""
    operation = StreamEvents(type=",".join(types) or None, last_event_id=after)
    bodies = CommandClient().follow(
        operation, on_lost=lambda: note("The host is gone. Waiting for it…", "dim")
    )
    # Ctrl-C is how this command is meant to end.
    with suppress(KeyboardInterrupt):
        for body in bodies:
            if as_json:
                print_body(body)
            else:
                time, server, event = record_row(decode(body))
                print_table(["", "", ""], [[time, f"{server:12}", event]])
