"""Putting a turn's asks to the person at the terminal, one at a time."""

import os
import re
import select
import termios
from contextlib import suppress

from narya.cli.client import CommandClient
from narya.cli.output import paint
from narya.cli.permissions import ask_details, describe_ask
from narya.errors import NaryaError, Problem
from narya.model.choices import Remember
from narya.operations.permissions import DecidePermission, ListPermissions

_QUESTION = "Allow it? [y/N] "
_QUESTION_WITH_GRANTS = (
    "Allow it? y: once, s: in this session, d: in this directory, or no with a reason [y/s/d/N] "
)
_APPROVALS: dict[str, Remember | None] = {"y": None, "yes": None}
_LASTING_APPROVALS: dict[str, Remember | None] = {"s": "session", "d": "directory"}


def open_terminal() -> int | None:
    """The controlling terminal, which is there even when stdin and stdout are pipes."""
    try:
        return os.open("/dev/tty", os.O_RDWR | os.O_CLOEXEC)
    except OSError:
        return None


class Asks:
    def __init__(self, client: CommandClient, terminal: int | None) -> None:
        self._client, self._terminal = client, terminal
        self._waiting: list[str] = []
        self._approvals = _APPROVALS
        self.shown: str | None = None

    def add(self, ask_id: str) -> None:
        if self._terminal is not None:
            self._waiting.append(ask_id)

    def withdraw(self, ask_id: str | None, reason: str) -> None:
        """Stop asking what was decided elsewhere."""
        if ask_id and ask_id == self.shown:
            self.shown = None
            self._discard_typing()
            self._write(f"\nNo longer asked: {reason}.\n")

    def show_next(self) -> None:
        while self._waiting and not self.shown:
            ask_id = self._waiting.pop(0)
            # The event lacks the arguments. An ask that is not listed has been decided already.
            pending = (ask for _, items in self._client.pages(ListPermissions()) for ask in items)
            if ask := next((each for each in pending if each["id"] == ask_id), None):
                self.shown = ask_id
                self._approvals = _APPROVALS | (_LASTING_APPROVALS if "grants" in ask else {})
                question = _QUESTION_WITH_GRANTS if "grants" in ask else _QUESTION
                self._discard_typing()
                self._write(f"{paint(describe_ask(ask), 'magenta')}\n{ask_details(ask)}\n{question}")

    def take_answer(self, seconds: float) -> None:
        """Wait this long for the person, and pass on their decision."""
        assert self.shown
        assert self._terminal is not None
        if not select.select([self._terminal], [], [], seconds)[0]:
            return
        line = b""
        with suppress(OSError):
            line = os.read(self._terminal, 1024)
        ask_id, self.shown = self.shown, None
        if not line:
            # A terminal that was closed has decided nothing.
            self._write(f"\nIt still waits: narya approve {ask_id}, or narya deny {ask_id}\n")
            return
        try:
            self._client.fetch(self._decision(ask_id, line.decode(errors="replace").strip()))
        except NaryaError as error:
            if error.problem is not Problem.UNKNOWN_ASK:
                raise
            self._write("It had been decided elsewhere, so that answer does not count.\n")

    def _decision(self, ask_id: str, typed: str) -> DecidePermission:
        """Whatever is not an approval denies, and is passed on as the reason."""
        if typed.lower() in self._approvals:
            return DecidePermission(ask_id, "allow", remember=self._approvals[typed.lower()])
        return DecidePermission(ask_id, "deny", re.sub(r"(?i)^no?([\s,.:]+|$)", "", typed) or None)

    def _discard_typing(self) -> None:
        """What was typed before a question appeared must not answer it."""
        assert self._terminal is not None
        with suppress(termios.error):
            termios.tcflush(self._terminal, termios.TCIFLUSH)

    def _write(self, text: str) -> None:
        assert self._terminal is not None
        with suppress(OSError), open(self._terminal, "wb", closefd=False) as terminal:
            terminal.write(text.encode(errors="backslashreplace"))
