"""Keeping the display in step with one session in the host."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import dropwhile
from threading import Lock
from typing import Any

from rich.text import Text

from narya.cli.client import QuietClient
from narya.cli.output import duration, seconds_since
from narya.cli.session_ids import short
from narya.cli.transcripts import text_of
from narya.errors import NaryaError, Problem
from narya.operations.events import StreamEvents
from narya.operations.messages import ListMessages
from narya.operations.permissions import DecidePermission, ListPermissions
from narya.operations.records import ListRecords
from narya.operations.sessions import GetSession
from narya.terminal.asks import SURELY_SEEN, ask_question, ask_rows
from narya.terminal.display import CHANGES, Display, ShownAsk
from narya.terminal.lines import gist, joined
from narya.terminal.transcript import Transcript
from narya.wire.codec import decode

_SHOWN_MESSAGES = 20
_SEARCHED_RECORDS = 2000
_LONG_TURN_SECONDS = 15
_TOO_LATE = "It had been decided elsewhere, so that answer does not count."
_DELTAS = ("message.delta", "tool.output")


class Follower:
    """It shows what any client, or the host itself, does in the session."""

    def __init__(self, client: QuietClient, display: Display) -> None:
        self._client, self._display = client, display
        self.session_id: str | None = None
        self.ended_turns = deque[str](maxlen=100)
        # One at a time, so that an older answer of the host's never replaces a newer one.
        self._refreshing = Lock()

    def detach(self, session: dict[str, Any]) -> None:
        display = self._display
        with self._refreshing, display.changing():
            self.session_id, display.session = session.get("id"), session
            display.transcript, display.ask = Transcript(display.page, session.get("laneId")), None
            display.sent = [each for each in display.sent if not each.turn_id]
            display.offers.pop(CHANGES, None)

    def attach(self, session_id: str, *, is_new: bool) -> tuple[StreamEvents, Transcript]:
        """Show the latest messages. Returns what `follow` needs to go on from them."""
        get, display = self._client.get, self._display
        after = next((each["id"] for each in get(ListRecords(limit=1))["items"]), "0")
        session = get(GetSession(session_id))
        page = get(ListMessages(session_id, newest_first=True, limit=_SHOWN_MESSAGES))
        self.detach(session)
        with display.changing():
            if not is_new:
                title = gist(session.get("title", "Untitled"), max(display.page.width - 15, 10), "bold")
                display.page.block([joined(("── ", "dim"), title, (f" · {short(session_id)}", "dim"))])
            if "nextCursor" in page:
                display.page.note("These are its latest messages. /history shows the earlier ones too.")
            # A result whose call is on an earlier page would say little.
            for message in dropwhile(lambda each: each["origin"] == "tool", reversed(page["items"])):
                display.transcript.add(message)
            if session["status"] != "idle":
                display.began = time.monotonic() - seconds_since(session["updatedAt"])
        if session["status"] != "idle":
            after = min(after, self._start_of_step(session_id, page["items"]) or after, key=int)
        self.refresh_asks(shows_new=True)
        return StreamEvents(session=session_id, last_event_id=after), display.transcript

    def follow(self, stream: StreamEvents, transcript: Transcript) -> None:
        """It waits for a host that is away, and ends at the first event after the client has moved on."""
        display = self._display
        while display.transcript is transcript:
            with suppress(NaryaError):
                for event in map(decode, self._client.follow(stream)):
                    stream = stream.replace(last_event_id=event["id"])
                    with display.changing():
                        if display.transcript is not transcript:
                            return
                        transcript.on_event(event["type"], event["data"])
                        self._on_event(event["type"], event["data"])
                    if event["type"].startswith("permission."):
                        self.refresh_asks(shows_new=True)
                    if event["type"] not in _DELTAS:
                        self.refresh_session()
            time.sleep(0.25)

    def refresh_session(self) -> None:
        with self._refreshing:
            if self.session_id:
                session = self._client.get(GetSession(self.session_id))
                with self._display.changing():
                    self._display.session, self._display.is_host_away = session, False

    def lose_host(self) -> None:
        """Its asks have ended with it."""
        with self._refreshing, self._display.changing():
            display = self._display
            display.is_host_away, display.ask, display.own_asks, display.other_asks = True, None, 0, 0

    def refresh_asks(self, *, shows_new: bool = False, of_all: bool = False) -> None:
        display = self._display
        with self._refreshing:
            waiting = {ask["id"]: ask for ask in self._client.every(ListPermissions())}
            own = [key for key, ask in waiting.items() if ask.get("sessionId", "") == self.session_id]
            with display.changing():
                display.own_asks, display.other_asks = len(own), len(waiting) - len(own)
                if display.ask and display.ask.question.id not in waiting:
                    display.ask = None
                # Only one is printed at a time, so that a question is always about the ask just above it.
                if not display.ask and (shown := list(waiting) if of_all else own if shows_new else []):
                    self._show_ask(waiting[shown[0]], is_own=shown[0] in own)

    def _show_ask(self, ask: Mapping[str, Any], *, is_own: bool) -> None:
        display = self._display
        display.page.block(rows := ask_rows(ask, display.page.width, is_own=is_own))
        display.page.ring()
        reminder = [Text(), *rows] if len(rows) <= SURELY_SEEN else []
        display.ask = ShownAsk(ask_question(ask, len(rows), self._decide), reminder, display.page.additions)
        if is_own and ask.get("diff"):
            display.transcript.asked_calls.add(ask.get("callId", ""))

    def _decide(self, decision: DecidePermission) -> None:
        try:
            self._client.fetch(decision)
        except NaryaError as error:
            is_late = error.problem is Problem.UNKNOWN_ASK
            with self._display.changing():
                self._display.page.note(_TOO_LATE if is_late else error.message, "yellow")
                # It is put again, if it still waits.
                self._display.ask = None
            self.refresh_asks(shows_new=True)

    def _on_event(self, kind: str, data: Mapping[str, Any]) -> None:
        display, is_main = self._display, data.get("laneId") == self._display.session["laneId"]
        match kind:
            case "turn.started" if is_main or not display.is_busy:
                display.began = time.monotonic()
                display.offers.pop(CHANGES, None)
            case "message.created" if is_main and data.get("origin") == "person":
                text = data.get("typed") or text_of(data)
                same = [each for each in display.sent if each.text == text]
                for each in (same or [each for each in display.sent if each.turn_id == data["turnId"]])[:1]:
                    display.sent.remove(each)
            case "turn.finished":
                self.ended_turns.append(data["turnId"])
                display.sent = [each for each in display.sent if each.turn_id != data["turnId"]]
                if is_main:
                    self._on_end_of_turn(data)

    def _on_end_of_turn(self, turn: Mapping[str, Any]) -> None:
        display = self._display
        if (seconds := time.monotonic() - display.began) > _LONG_TURN_SECONDS:
            display.page.ring()
            if turn["status"] == "completed":
                display.page.note(f"Worked for {duration(seconds)}.")
        if turn["status"] == "completed" and display.session["agent"] == "plan":
            display.page.note("/go hands the plan to the agent code.")

    def _start_of_step(self, session_id: str, newest_first: list[Any]) -> str | None:
        """The event after which the running step's deltas, calls and subagents began."""
        last = next((each["id"] for each in newest_first if each["origin"] != "tool"), None)
        query = ListRecords(session=session_id, type="message.created", limit=_SEARCHED_RECORDS)
        records = self._client.get(query)["items"]
        return next((each["id"] for each in records if each["data"]["messageId"] == last), None)
