"""`narya run`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from narya.cli.asking import open_terminal
from narya.cli.client import CommandClient
from narya.cli.following import Follower
from narya.cli.options import command
from narya.cli.output import note, print_body, say
from narya.cli.run_input import read_image, read_prompt
from narya.cli.session_ids import find_session, short
from narya.cli.session_options import given_settings, session_options
from narya.cli.withheld import note_withheld
from narya.errors import NaryaError, Problem
from narya.home import current_directory, working_directory
from narya.model.messages import Limits
from narya.operations.messages import GetTurn, SubmitMessage
from narya.operations.sessions import ArchiveSession, CreateSession, ListSessions, UpdateSession

_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0, min_open=True)


@command(
    'run "What does this project do?"',
    'run -c "And how is it tested?"',
    'run --model ollama/qwen3 "Explain this failure" < build.log',
)
@click.argument("prompt", required=False)
@session_options
@click.option(
    "--image",
    "images",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Send this image too.",
)
@click.option("--max-steps", type=_COUNT, metavar="N", help="The most requests to the model.")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="The most tokens, in and out.")
@click.option("--max-cost", type=_AMOUNT, metavar="USD", help="The most that the turn may cost.")
@click.option("--max-seconds", type=_AMOUNT, metavar="S", help="The longest that the turn may take.")
@click.option("--stdin", "must_wait", is_flag=True, help="Wait for standard input, however slow it is.")
@click.option("--detach", is_flag=True, help="Print the session's id, and leave the turn running.")
@click.option("--json", "as_json", is_flag=True, help="Print the turn as JSON, in place of the answer.")
def run(
    prompt: str | None,
    continues: bool,
    session_id: str | None,
    images: tuple[Path, ...],
    must_wait: bool,
    detach: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Have a model work on a prompt, in this directory.

    Piped input joins the prompt. The answer goes to stdout, and the activity to stderr. Ctrl-C interrupts
    the turn. The exit code is 0 only if the turn completed.
    """
    given = given_settings(options, continues, session_id)
    limits = {name.removeprefix("max_"): given.pop(name) for name in list(given) if name.startswith("max_")}
    parts, text = list(map(read_image, images)), read_prompt(prompt, must_wait=must_wait)
    if not (text.strip() or parts):
        raise click.UsageError('The message is empty. Give a PROMPT, as in: narya run "What is here?"')
    client, terminal = CommandClient(start=True), open_terminal()
    if session_id is not None:
        opening = _continued(client, find_session(client, session_id), given)
    else:
        opening = _continued(client, _latest_here(client), given) if continues else _created(client, given)
    with opening as session:
        follower = None if detach else Follower(client, session, terminal, as_json=as_json)
        message = SubmitMessage(
            session,
            text,
            images=parts or None,
            unattended=terminal is None,
            limits=Limits(**limits) if limits else None,
            environment=dict(os.environ),
        )
        turn_id = client.get(message)["turnId"]
    if follower:
        follower.follow(turn_id)
        if given.get("worktree"):
            note(f"To take its changes: narya sessions apply {short(session)}", "dim")
    elif as_json:
        print_body(client.fetch(GetTurn(turn_id)))
    else:
        say(session)
        note(f"The turn runs in the host. See: narya sessions show {short(session)}", "dim")


def _latest_here(client: CommandClient) -> Mapping[str, Any]:
    for session in client.get(ListSessions(directory=current_directory(), origin="person", limit=1))["items"]:
        return dict(session)
    message = "This directory has no session to continue. Leave out -c to start one, or see: narya sessions"
    raise NaryaError(Problem.UNKNOWN_SESSION, message)


@contextmanager
def _created(client: CommandClient, settings: Mapping[str, Any]) -> Iterator[str]:
    """A new session's id. If its first message is refused it is archived, so that -c does not pick it."""
    session_id = client.get(CreateSession(current_directory(), environment=dict(os.environ), **settings))[
        "id"
    ]
    try:
        note_withheld(client, current_directory())
        yield session_id
    except NaryaError:
        with suppress(NaryaError):
            client.fetch(ArchiveSession(session_id))
        raise


@contextmanager
def _continued(
    client: CommandClient, session: Mapping[str, Any], settings: Mapping[str, Any]
) -> Iterator[str]:
    """The session's id. If the message is refused, the session gets its settings back."""
    if session["directory"] != working_directory():
        note(f"This session works in {session['directory']}.", "dim")
    if session["status"] != "idle":
        note("The session is busy, so this message waits. An interrupt ends both turns.", "dim")
    if settings:
        client.fetch(UpdateSession(session["id"], **settings))
    try:
        yield session["id"]
    except NaryaError:
        if before := {name: session.get(name) for name in settings if name in session or name == "effort"}:
            with suppress(NaryaError):
                client.fetch(UpdateSession(session["id"], **before))  # type: ignore[arg-type]
        raise
