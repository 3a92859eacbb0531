"""`narya monitors`."""

from typing import Any, cast

import click

from narya._util.text import one_line, printable
from narya.cli.client import CommandClient, QuietClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import Styled, duration, note, print_body, print_table, say, seconds_since
from narya.cli.session_ids import find_session, id_argument, short
from narya.errors import NaryaError, Problem
from narya.operations.monitors import GetMonitorOutput, KillMonitor, ListMonitors, StartMonitor
from narya.wire.codec import encode

_LISTED = 30
_WAIT = 20


def find_monitor(client: QuietClient, start: str) -> dict[str, Any]:
    found: list[dict[str, Any]] = (
        client.get(ListMonitors(id_prefix=start.lower()[:100], limit=2))["items"] if start else []
    )
    if len(found) != 1:
        cause = f'{"More than one" if found else "No"} monitor\'s id starts with "{one_line(start, 100)}".'
        raise NaryaError(
            Problem.INVALID_REQUEST if found else Problem.UNKNOWN_MONITOR, f"{cause} See: narya monitors"
        )
    return found[0]


def running_and_recent(client: QuietClient, session_id: str | None) -> list[dict[str, Any]]:
    """One that runs is listed however old it is."""
    query = ListMonitors(session=session_id, limit=_LISTED)
    both = [*client.every(query.replace(running=True)), *client.get(query)["items"]]
    return list({each["id"]: each for each in both}.values())


@command("monitors", 'monitors start 3fa8 "tail -F app.log" --match ERROR', cls=ListingGroup)
@click.option("--session", metavar="ID", help="Only this session's.")
@json_list_option
def monitors(session: str | None, as_json: bool) -> None:
    """List the commands that run in the background of sessions."""
    if has_subcommand():
        return
    client = CommandClient(start=True)
    session_id = find_session(client, session)["id"] if session else None
    if as_json:
        print_body(encode(client.every(ListMonitors(session=session_id))))
    elif found := running_and_recent(client, session_id):
        rows: list[list[str | Styled]] = [
            [
                short(each["id"]),
                short(each["sessionId"]),
                duration(seconds_since(each["createdAt"])),
                each["startedBy"],
                Styled(each["status"], "green" if each["status"] == "running" else None),
                one_line(each["command"], 40),
                each.get("reason", ""),
            ]
            for each in found
        ]
        print_table(["ID", "SESSION", ">AGO", "BY", "STATUS", "COMMAND", "REASON"], rows)
    else:
        note("There is no monitor.", "dim")


@command('monitors start 3fa8 "tail -F app.log" --match ERROR --wake')
@click.argument("session", metavar="SESSION")
@click.argument("text", metavar="COMMAND")
@click.option("--match", metavar="REGEX", help="Tell the model only of lines that fit.")
@click.option("--wake", is_flag=True, help="Let its lines and its exit start a turn.")
@json_option
def start(session: str, text: str, match: str | None, wake: bool, as_json: bool) -> None:
    """Run a command in the background of a session, with no sandbox."""
    client = CommandClient(start=True)
    started = client.get(StartMonitor(find_session(client, session)["id"], text, match, wake))
    if as_json:
        print_body(encode(started))
    else:
        say(f"Started {short(started['id'])}.")


@command("monitors output 7c1e --follow")
@id_argument
@click.option("--follow", "-f", is_flag=True, help="Go on until the monitor ends.")
def output(start: str, follow: bool) -> None:
    """Print what a monitor has printed."""
    client, offset = CommandClient(start=True), 0
    monitor_id = find_monitor(client, start)["id"]
    while True:
        piece = client.get(GetMonitorOutput(monitor_id, offset, _WAIT if follow else 0))
        if piece["offset"] > offset:
            note(f"[{piece['offset'] - offset:,} bytes are no longer kept.]", "dim")
        click.echo(printable(piece["text"].replace("\r\n", "\n"), keep="\n\t"), nl=False)
        offset = piece["nextOffset"]
        if piece["finished"]:
            note(find_monitor(client, monitor_id).get("reason", ""), "dim")
        if piece["finished"] or not (follow or piece["text"]):
            return


@command("monitors kill 7c1e")
@id_argument
@json_option
def kill(start: str, as_json: bool) -> None:
    """End a monitor, and all that it started."""
    client = CommandClient(start=True)
    ended = client.get(KillMonitor(find_monitor(client, start)["id"]))
    if as_json:
        print_body(encode(ended))
    else:
        say(f"{short(ended['id'])} has ended. {ended['reason']}")


for each in (start, output, kill):
    cast(click.Group, monitors).add_command(each)
