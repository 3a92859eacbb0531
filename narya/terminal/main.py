"""Starting the conversation behind the screen, and then doing what the person types."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import click

from narya.cli.client import QuietClient
from narya.cli.session_ids import find_session
from narya.errors import NaryaError, Problem
from narya.home import Home, current_directory
from narya.operations.host import GetHost
from narya.operations.sessions import ListSessions
from narya.terminal.choosing_models import choose_model
from narya.terminal.commands import matching_commands, run_typed
from narya.terminal.conversation import CancelledError, Conversation
from narya.terminal.display import from_home
from narya.terminal.file_commands import offer_trust
from narya.terminal.files import Files
from narya.terminal.frames import Item
from narya.terminal.lines import joined
from narya.terminal.screen import Screen
from narya.terminal.watching import Watcher
from narya.version import VERSION

_WELCOME = "Welcome. Narya never picks whom you pay, so it needs you to choose a model."


def serve(
    screen: Screen, home: Home, settings: dict[str, Any], *, continues: bool, session_id: str | None
) -> None:
    directory = current_directory()
    chat = Conversation(screen, QuietClient(home), directory, settings)
    screen.draft.complete = partial(_complete, chat, Files(screen.redraw))
    title = joined(("narya ", "bold cyan"), (f"{VERSION} · {from_home(directory)} · /help", "dim"))
    chat.display.block([title])
    screen.start_thread(chat.display.keep_painting)
    chat.call(GetHost())
    if continues or session_id is not None:
        chat.open(_latest(chat) if session_id is None else find_session(chat.client, session_id)["id"])
        if settings:
            chat.change(**settings)
    watcher = Watcher(chat)
    watcher.tell_news()
    screen.start_thread(watcher.keep_watching)
    screen.start_thread(partial(_take, chat, screen.urgent))
    _attempt(chat, partial(offer_trust, chat))
    if "model" not in chat.session:
        chat.display.note(_WELCOME, "")
        # A prompt would take the keys of somebody who is typing. They are asked when they send.
        if screen.typed.empty() and not screen.draft.text:
            _attempt(chat, partial(choose_model, chat))
    _take(chat, screen.typed)


def _latest(chat: Conversation) -> str:
    for session in chat.call(ListSessions(directory=chat.directory, origin="person", limit=1))["items"]:
        return str(session["id"])
    raise NaryaError(Problem.UNKNOWN_SESSION, "This directory has no session to continue. Leave out -c.")


def _complete(chat: Conversation, files: Files, word: str) -> Sequence[Item]:
    return matching_commands(chat, word) if word.startswith("/") else files.matching(chat.directory, word)


def _take(chat: Conversation, queue: SimpleQueue[Any]) -> None:
    while True:
        action = queue.get()
        if not isinstance(action, str):
            _attempt(chat, action)
        elif not _attempt(chat, partial(_run, chat, action)) and not _is_bare_command(action):
            chat.screen.give_back(action)


def _is_bare_command(text: str) -> bool:
    return text.startswith("/") and len(text.split()) == 1


def _run(chat: Conversation, text: str) -> None:
    if "model" not in chat.session and not text.startswith("/"):
        choose_model(chat)
    run_typed(chat, text)


def _attempt(chat: Conversation, action: Callable[[], object]) -> bool:
    """Whether it succeeded. If not, the person is told why."""
    with suppress(CancelledError):
        try:
            action()
        except NaryaError as error:
            advice = "\n/model chooses a model, and asks for its key." * (error.problem is Problem.NO_MODEL)
            chat.display.note(error.message + advice, "red")
        except click.ClickException as error:
            chat.display.note(error.message, "red")
        else:
            return True
    return False
