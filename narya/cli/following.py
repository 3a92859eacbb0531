"""Following a turn to its end, from a command."""

import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from narya.cli.asking import Asks
from narya.cli.client import CommandClient
from narya.cli.output import print_body
from narya.cli.session_ids import short
from narya.cli.turn_view import TurnView
from narya.errors import NaryaError, NoHostError
from narya.model.messages import TurnStatus
from narya.operations.events import StreamEvents
from narya.operations.messages import GetTurn, InterruptSession
from narya.operations.records import ListRecords
from narya.wire.codec import decode, encode

# A turn's last event can be lost, as when the disk is full, so a quiet turn is asked about this often.
_QUIET_SECONDS = 5
_ANSWER_SECONDS = 0.05
# SIGHUP is not among them: a turn outlives its terminal.
_INTERRUPTING = (signal.SIGINT, signal.SIGTERM)
# News of the follower's own, which shares a queue with the host's events.
_SIGNALLED, _STREAM_LOST = "signalled", "stream-lost"


class Follower:
    """Make it before the turn is submitted, so that it misses no event and no Ctrl-C."""

    def __init__(
        self,
        client: CommandClient,
        session_id: str,
        terminal: int | None,
        *,
        as_json: bool,
        has_answer: bool = True,
    ) -> None:
        self._client, self._session_id, self._as_json = client, session_id, as_json
        self._view = TurnView(shows_answer=has_answer and not as_json)
        self._watcher = TurnWatcher(client, terminal, self._view)

    def follow(self, turn_id: str) -> dict[str, Any]:
        """Show the turn, and return it if it completed. Otherwise the command exits."""
        try:
            turn = self._watcher.watch(self._session_id, turn_id)
        except NoHostError:
            self._view.end_line()
            raise NoHostError(
                f"The host went away during the turn. See {self._client.home.host_log}\n"
                f'To go on: narya run --session {short(self._session_id)} "Go on"'
            ) from None
        if self._as_json:
            print_body(encode(turn))
        self._view.finish(turn)
        if turn["status"] != "completed":
            sys.exit(self._watcher.failure_code)
        return turn


class TurnWatcher:
    """Gives a view one turn's events, puts its asks to the person, and interrupts it on a signal.

    It sees the events and signals that come after it is made.
    """

    def __init__(self, client: CommandClient, terminal: int | None, view: TurnView) -> None:
        self._client, self._view, self._asks = client, view, Asks(client, terminal)
        self._news = SimpleQueue[tuple[str, Mapping[str, Any]]]()
        self._signal: int | None = None
        newest = client.get(ListRecords(limit=1))["items"]
        self._last_event_id = newest[0]["id"] if newest else "0"
        for number in _INTERRUPTING:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    @property
    def failure_code(self) -> int:
        """The command's exit code if the turn did not complete."""
        return 128 + self._signal if self._signal else 1

    def watch(self, session_id: str, turn_id: str) -> dict[str, Any]:
        """The turn, once it has ended."""
        Thread(target=self._read_events, args=[session_id, turn_id], daemon=True).start()
        while True:
            kind, data = self._next_news() or (None, {})
            if kind == _SIGNALLED:
                self._asks.withdraw(self._asks.shown, "the turn is interrupted")
                self._client.fetch(InterruptSession(session_id))
            elif kind == "permission.asked":
                self._view.end_line()
                self._asks.add(data["id"])
            elif kind == "permission.decided":
                self._asks.withdraw(data.get("id"), data["reason"])
            elif kind in (None, _STREAM_LOST, "turn.finished"):
                turn: dict[str, Any] = self._client.get(GetTurn(turn_id))
                if TurnStatus(turn["status"]).has_ended and (kind or self._news.empty()):
                    return turn
            elif kind:
                self._view.show(kind, data)

    def _on_signal(self, number: int, _: object) -> None:
        if self._signal:
            # A second signal must end the command even if the host does not answer.
            sys.exit(128 + number)
        self._signal = number
        self._news.put((_SIGNALLED, {}))

    def _read_events(self, session_id: str, turn_id: str) -> None:
        def on_lost() -> None:
            self._news.put((_STREAM_LOST, {}))

        stream = StreamEvents(session=session_id, last_event_id=self._last_event_id)
        with suppress(NaryaError):
            for event in map(decode, self._client.follow(stream, on_lost)):
                if event["data"].get("turnId") == turn_id:
                    self._news.put((event["type"], event["data"]))
        on_lost()

    def _next_news(self) -> tuple[str, Mapping[str, Any]] | None:
        """None after a quiet while. Meanwhile, the person is asked whatever waits for them."""
        deadline = time.monotonic() + _QUIET_SECONDS
        while self._news.empty() and time.monotonic() < deadline:
            self._asks.show_next()
            if not self._asks.shown:
                break
            self._asks.take_answer(_ANSWER_SECONDS)
        try:
            return self._news.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            return None
