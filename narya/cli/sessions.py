"""`narya sessions` and its subcommands."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, cast

import click

from narya._util.text import printable, shorten
from narya.cli.amounts import dollars, usage_in_words
from narya.cli.changes import apply, diff, undo
from narya.cli.client import CommandClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import Styled, duration, note, print_body, print_fields, print_table, say, seconds_since
from narya.cli.session_ids import find_session, id_argument, short
from narya.cli.transcripts import as_markdown, gist, text_of
from narya.errors import NaryaError, Problem
from narya.operations.messages import InterruptSession, ListMessages
from narya.operations.records import ListRecords
from narya.operations.sessions import (
    ArchiveSession,
    CompactSession,
    ForkSession,
    ListSessions,
    UnarchiveSession,
)
from narya.wire.codec import decode, encode

_PAGE = 1000
_LISTED = 30
_SHOWN_MESSAGES = 20
_COLOURS = {"running": "green", "waiting": "magenta"}


@command("sessions --directory .", 'sessions --search "flaky test"', "sessions show 3fa8", cls=ListingGroup)
@click.option(
    "--directory", type=click.Path(file_okay=False, path_type=Path), help="Only those that work here."
)
@click.option("--archived", is_flag=True, help="List the archived ones in place of the others.")
@click.option("--search", metavar="WORDS", help="Only those with all of these words in what was said.")
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help=f"Default: {_LISTED}, or all with --json."
)
@json_list_option
def sessions(
    directory: Path | None, archived: bool, search: str | None, limit: int | None, as_json: bool
) -> None:
    """List conversations, or act on one.

    The latest comes first. Any unambiguous start of an id names a session.
    """
    if has_subcommand():
        return
    place = os.path.realpath(directory) if directory else None
    query = ListSessions(directory=place, archived=archived, query=search, limit=_PAGE if as_json else 100)
    found = (session for _, items in CommandClient(start=True).pages(query) for session in items)
    listed = list(islice(found, limit or (None if as_json else _LISTED)))
    if as_json:
        print_body(encode(listed))
    elif listed:
        print_sessions(listed)
        if next(found, None):
            note("There are older ones. Raise --limit to see them.", "dim")
    elif place or archived or search:
        note("No session matches.", "dim")
    else:
        note('There is no session yet. Start one with: narya run "PROMPT"', "dim")


def print_sessions(listed: Iterable[Mapping[str, Any]]) -> None:
    print_table(["ID", "STATUS", ">AGO", ">COST", "IN", "TITLE"], list(map(_row, listed)), cut_tail=True)


def _row(session: Mapping[str, Any]) -> list[str | Styled]:
    return [
        short(session["id"]),
        _status(session),
        duration(seconds_since(session["updatedAt"])),
        dollars(session["usage"]),
        shorten(Path(session["directory"]).name or "/", 10),
        session.get("title", "-"),
    ]


def _status(session: Mapping[str, Any]) -> Styled:
    status = "archived" if session["archived"] else session["status"]
    return Styled(status, _COLOURS.get(status))


def _messages(
    client: CommandClient, session: Mapping[str, Any], *, newest_first: bool = False, page: int = _PAGE
) -> Iterator[dict[str, Any]]:
    for _, items in client.pages(ListMessages(id=session["id"], newest_first=newest_first, limit=page)):
        yield from items


def _for_reading(text: str) -> str:
    return printable(text.replace("\r\n", "\n"), keep="\n\t")


@command("sessions show 3fa8")
@id_argument
@json_option
def show(start: str, as_json: bool) -> None:
    """Describe a session, with its latest messages."""
    session = find_session(client := CommandClient(start=True), start)
    if as_json:
        print_body(encode(session))
        return
    ended = client.get(ListRecords(session=session["id"], type="turn.finished", limit=1))["items"]
    error = ended[0]["data"].get("error") if ended and session["status"] == "idle" else None
    print_fields(
        {
            "id": session["id"],
            "title": session.get("title"),
            "status": _status(session),
            "waits for": "a decision. See: narya permissions" if session["status"] == "waiting" else None,
            "last turn": Styled(error["message"], "yellow") if error else None,
            **{name: session.get(name) for name in ("directory", "model", "agent", "effort", "policy")},
            "worktree": session.get("worktreePath"),
            "branch": session.get("branch"),
            "not woken": session.get("unprompted", {}).get("stopped"),
            "fork of": session.get("forkedFrom"),
            "usage": usage_in_words(session["usage"]),
        }
    )
    newest = _messages(client, session, newest_first=True, page=_SHOWN_MESSAGES)
    if not (latest := list(islice(newest, _SHOWN_MESSAGES))[::-1]):
        return
    say("")
    rows = [[short(each["id"]), each["origin"], gist(each, 200)] for each in latest]
    print_table(["MESSAGE", "FROM", ""], rows, cut_tail=True)
    if latest[-1]["origin"] == "model" and (answer := text_of(latest[-1]).rstrip()):
        click.echo(f"\n{_for_reading(answer)}")


@command("sessions export 3fa8 > talk.md")
@id_argument
@json_list_option
def export(start: str, as_json: bool) -> None:
    """Print a session's whole transcript, as Markdown."""
    session = find_session(client := CommandClient(start=True), start)
    if as_json:
        print_body(encode(list(_messages(client, session))))
        return
    for number, block in enumerate(as_markdown(session, _messages(client, session))):
        click.echo(("\n" if number else "") + _for_reading(block))


@command("sessions fork 3fa8", "sessions fork 3fa8 --at 91c0")
@id_argument
@click.option("--at", "message", metavar="MESSAGE", help="The last message to copy, as `show` names it.")
@json_option
def fork(start: str, message: str | None, as_json: bool) -> None:
    """Copy a session, and print the copy's id."""
    session = find_session(client := CommandClient(start=True), start)
    if message is not None:
        ids = [each["id"] for each in _messages(client, session) if each["id"].startswith(message)]
        if len(ids) != 1:
            cause = f"{'More than one' if ids else 'No'} message has an id that starts so"
            raise NaryaError(
                Problem.INVALID_REQUEST, f"{cause}. See: narya sessions show {short(session['id'])}"
            )
        message = ids[0]
    body = client.fetch(ForkSession(session["id"], message))
    if as_json:
        print_body(body)
    else:
        say(copy := decode(body)["id"])
        note(f'Continue it with: narya run --session {short(copy)} "PROMPT"', "dim")


@command("sessions archive 3fa8")
@id_argument
def archive(start: str) -> None:
    """Interrupt a session and put it away. Nothing is deleted."""
    session_id = find_session(client := CommandClient(start=True), start)["id"]
    client.fetch(ArchiveSession(session_id))
    say(f"Archived {short(session_id)}.")


@command("sessions unarchive 3fa8")
@id_argument
def unarchive(start: str) -> None:
    """Let an archived session take messages again."""
    session_id = find_session(client := CommandClient(start=True), start)["id"]
    client.fetch(UnarchiveSession(session_id))
    say(f"Unarchived {short(session_id)}.")


@command("sessions compact 3fa8")
@id_argument
def compact(start: str) -> None:
    """Have the model summarise a session, to free its context."""
    # Imported late, since no other subcommand follows a turn.
    from narya.cli.following import Follower

    session_id = find_session(client := CommandClient(start=True), start)["id"]
    follower = Follower(client, session_id, None, as_json=False, has_answer=False)
    turn = follower.follow(client.get(CompactSession(session_id, dict(os.environ)))["turnId"])
    if not turn["usage"]["inputTokens"]:
        note("There was nothing to summarise.", "dim")


@command("sessions interrupt 3fa8")
@id_argument
def interrupt(start: str) -> None:
    """End a session's running turn, and its queued ones."""
    session = find_session(client := CommandClient(), start)
    client.fetch(InterruptSession(session["id"]))
    say("No turn was running." if session["status"] == "idle" else f"Interrupted {short(session['id'])}.")


for each in (show, export, fork, archive, unarchive, compact, interrupt, diff, undo, apply):
    cast(click.Group, sessions).add_command(each)
