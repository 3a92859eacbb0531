"""The session that the person is in, and what can be done to it. Each method blocks."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from narya.cli.client import QuietClient
from narya.cli.models import session_defaults
from narya.errors import NaryaError, NoHostError, Problem
from narya.operations.common import Operation
from narya.operations.messages import SubmitMessage
from narya.operations.sessions import CreateSession, UpdateSession
from narya.terminal.display import Display, Sent
from narya.terminal.files import images_in
from narya.terminal.following import Follower
from narya.terminal.frames import Item, Option, Question
from narya.terminal.screen import Screen

_SETTINGS = ("model", "effort", "policy", "agent", "worktree", "setup")
_ATTEMPTS = 3


class CancelledError(Exception):
    """The person closed a prompt."""


class Conversation:
    """A session is made for the first message, so that opening the client leaves nothing behind."""

    def __init__(self, screen: Screen, client: QuietClient, directory: str, settings: dict[str, Any]) -> None:
        self.screen, self.client, self.display = screen, client, Display(screen)
        self.follower = Follower(client, self.display)
        # The skills and commands of the ladder that a person can type, by name.
        self.entries: dict[str, Mapping[str, Any]] = {}
        self._settings = settings
        self._show_settings(directory)

    @property
    def session(self) -> Mapping[str, Any]:
        return self.display.session

    @property
    def session_id(self) -> str:
        if not self.follower.session_id:
            raise NaryaError(Problem.UNKNOWN_SESSION, "This session has no message yet.")
        return self.follower.session_id

    @property
    def directory(self) -> str:
        return str(self.session.get("worktreePath") or self.session["directory"])

    def call(self, operation: Operation[Any]) -> Any:
        """For an operation that is safe to repeat. A host that is away is started."""
        for _ in range(_ATTEMPTS):
            try:
                return self.client.get(operation)
            except NoHostError:
                from narya.daemon.lifecycle import start_host

                with self.display.doing("Starting the host"):
                    start_host(self.client.home)
        return self.client.get(operation)

    def open(self, session_id: str, *, is_new: bool = False) -> None:
        self.screen.start_thread(
            partial(self.follower.follow, *self.follower.attach(session_id, is_new=is_new))
        )

    def begin_anew(self) -> None:
        """With the settings of the session before, and a worktree of its own if that had one."""
        if self.follower.session_id:
            self._settings = {name: self.session[name] for name in _SETTINGS if name in self.session}
        self._show_settings(self.session["directory"])

    def change(self, **settings: Any) -> None:
        if self.follower.session_id:
            self.call(UpdateSession(self.session_id, **settings))
            self.follower.refresh_session()
        else:
            self._settings |= settings
            self._show_settings(self.session["directory"])

    def send(self, text: str, *, steers: bool = True, lane_id: str | None = None) -> None:
        display = self.display
        sent = Sent(text, "" if not display.is_busy else "steering: " if steers else "queued: ")
        images = images_in(text, self.directory) or None
        with display.changing():
            display.sent += [] if lane_id else [sent]
        try:
            if not self.follower.session_id:
                creation = CreateSession(self.directory, environment=dict(os.environ), **self._settings)
                self.open(self.call(creation)["id"], is_new=True)
            message = SubmitMessage(
                self.session_id, text, lane_id, images, steers, key=str(uuid4()), environment=dict(os.environ)
            )
            sent.turn_id = self.call(message)["turnId"]
        finally:
            with display.changing():
                if sent in display.sent and (not sent.turn_id or sent.turn_id in self.follower.ended_turns):
                    display.sent.remove(sent)

    def prompt(self, title: str, items: Sequence[Item] | None = None, **options: Any) -> str:
        """Raises `CancelledError`, also for a blank answer."""
        self.display.paint()
        if not (answer := self.screen.prompt(title, items, **options) or "").strip():
            raise CancelledError
        return answer

    def offer(self, name: str, title: str, yes: str, action: Callable[[], object]) -> None:
        """Put a question, and return at once. It replaces any earlier one of that name."""

        def answer(key: str, _: str) -> None:
            with self.display.changing():
                self.display.offers.pop(name, None)
            if key == "1":
                action()

        with self.display.changing():
            self.display.offers[name] = Question(name, title, [Option("1", yes), Option("n", "No")], answer)

    def _show_settings(self, directory: str) -> None:
        defaults = session_defaults(self.client.home)
        shown = {name: str(defaults[name]) for name in _SETTINGS if name in defaults} | self._settings
        self.follower.detach(
            {"directory": directory, **{key: value for key, value in shown.items() if value}}
        )
