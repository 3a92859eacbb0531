"""`narya sessions diff`, `undo` and `apply`."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from narya._util.text import count, printable
from narya.cli.client import CommandClient
from narya.cli.diffs import painted_diff
from narya.cli.options import command, confirm, json_option, yes_option
from narya.cli.output import Styled, note, print_body, print_table, say
from narya.cli.session_ids import find_session, id_argument, short
from narya.errors import NaryaError, Problem
from narya.operations.changes import ApplyChanges, GetDiff, UndoChanges
from narya.operations.records import ListRecords
from narya.wire.codec import decode

_NAMED_FILES = 5
_VERBS = {
    "added": Styled("create", "green"),
    "changed": Styled("change", "yellow"),
    "deleted": Styled("delete", "red"),
}

_turn_option = click.option("--turn", metavar="ID", help="A turn or an undo, by the start of its id.")


@command("sessions diff 3fa8", "sessions diff 3fa8 > changes.patch")
@id_argument
@_turn_option
@json_option
def diff(start: str, turn: str | None, as_json: bool) -> None:
    """Show what a session changed in files."""
    session_id = find_session(client := CommandClient(start=True), start)["id"]
    body = client.fetch(GetDiff(session_id, _whole_id(client, session_id, turn)))
    if as_json:
        print_body(body)
        return
    for file in (files := decode(body)["files"]):
        if "diff" not in file:
            note(f"{file['path']} was {file['kind']}, and is not shown.", "dim")
        elif sys.stdout.isatty():
            click.echo("\n".join(painted_diff(file["diff"])))
        else:
            click.echo(file["diff"].encode(errors="backslashreplace"), nl=False)
    if not files:
        note("No file was changed.", "dim")


@command("sessions undo 3fa8", "sessions undo 3fa8 --turn 91c0 --yes")
@id_argument
@_turn_option
@yes_option
@json_option
def undo(start: str, turn: str | None, is_confirmed: bool, as_json: bool) -> None:
    """Put back the files that a session's latest turn changed.

    It lists the files first. Run it again to go back another turn.
    """
    session_id = find_session(client := CommandClient(start=True), start)["id"]
    planned = client.get(UndoChanges(session_id, _whole_id(client, session_id, turn), dry_run=True))
    _list_and_confirm(planned, "Undo?", is_confirmed, as_json)
    body = client.fetch(UndoChanges(session_id, planned["id"]))
    undone = decode(body)
    left = [file["path"] for file in undone["files"] if "problem" in file]
    restored = _changed_by(client, session_id, undone["id"]) if left else undone["files"]
    if as_json:
        print_body(body)
    elif restored:
        if left:
            note(f"Not put back as it was: {_some_of(left)}.")
        redo = f"narya sessions undo {short(session_id)} --turn {short(undone['id'])}"
        say(f"Put back {count(len(restored), 'file')}. To take that back: {redo}")
    else:
        cause = f"No way to restore {_some_of(left)}" if left else "The files are already as they were"
        note(f"Nothing was put back. {cause}. Another undo goes to the turn before.")
    if not restored:
        sys.exit(1)


@command("sessions apply 3fa8")
@id_argument
@yes_option
@json_option
def apply(start: str, is_confirmed: bool, as_json: bool) -> None:
    """Bring the changes in a session's worktree to your own files.

    It lists the files first, and commits nothing.
    """
    session = find_session(client := CommandClient(start=True), start)
    if (planned := client.get(ApplyChanges(session["id"], dry_run=True)))["files"]:
        _list_and_confirm(planned, "Apply?", is_confirmed, as_json)
    body = client.fetch(ApplyChanges(session["id"]))
    if as_json:
        print_body(body)
    else:
        files = decode(body)["files"]
        say(f"Applied changes to {count(len(files), 'file')}." if files else "There is nothing new to apply.")


def _list_and_confirm(planned: Mapping[str, Any], question: str, is_confirmed: bool, as_json: bool) -> None:
    if not as_json:
        rows: list[list[str | Styled]] = [
            [_VERBS[file["kind"]] if "diff" in file else "leave", f"{file['path']} ({file['problem']})"]
            if "problem" in file
            else [_VERBS[file["kind"]], file["path"]]
            for file in planned["files"]
        ]
        print_table(["ACTION", "FILE"], rows)
    confirm(question, is_confirmed)


def _changed_by(client: CommandClient, session_id: str, undo_id: str) -> list[object]:
    """A file that is listed with a problem may still have gone part of the way back."""
    try:
        return list(client.get(GetDiff(session_id, undo_id))["files"])
    except NaryaError as error:
        # An undo that changed nothing is not kept.
        if error.code != Problem.UNKNOWN_TURN.code:
            raise
        return []


def _some_of(paths: list[str]) -> str:
    more = len(paths) - _NAMED_FILES
    return printable(", ".join(paths[:_NAMED_FILES])) + (f" and {more:,} more" if more > 0 else "")


def _whole_id(client: CommandClient, session_id: str, start: str | None) -> str | None:
    """An id that the records no longer hold must be given whole."""
    if start is None:
        return None
    found = {
        whole
        for kind, key in (("turn.started", "turnId"), ("session.undone", "id"))
        for _, records in client.pages(ListRecords(session=session_id, type=kind, limit=1000))
        for record in records
        if (whole := record["data"][key]).startswith(start)
    }
    if len(found) > 1:
        raise NaryaError(
            Problem.INVALID_REQUEST, "Several turns have an id that starts so. Give more of one."
        )
    return found.pop() if found else start
