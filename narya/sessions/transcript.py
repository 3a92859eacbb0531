"""A lane's transcript, and the part of it that the model is shown.

Every call in it has a result before any other message follows, so that any provider takes it.
"""

import sqlite3
from collections.abc import Container, Sequence
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

from attrs import evolve

from narya._util.pacing import map_in_turns
from narya.model import Lane, Message, Origin, Part, TextPart, ToolCallPart, ToolResultPart, Turn
from narya.sessions.journal import Journal, from_body
from narya.store import sessions as tables
from narya.wire.codec import decode

MAY_HAVE_RUN = (
    "The call was interrupted before it gave a result. It may have run, so check before you repeat it."
)
NOT_RUN = "The call was interrupted before it began, and did not run."
_UNFINISHED = (
    "The request before this message was not finished. Go on with it only if this message asks for that."
)
_ASIDE = "This is a side question, while the work goes on elsewhere. Answer it, and change nothing."
_ROLES: dict[str, Literal["user", "assistant", "tool"]] = {"model": "assistant", "tool": "tool"}


def new_message(turn: Turn, origin: Origin, parts: list[Part], **fields: Any) -> Message:
    fields.setdefault("id", str(uuid4()))
    role, now = _ROLES.get(origin, "user"), datetime.now(UTC)
    return Message(
        lane_id=turn.lane_id, turn_id=turn.id, role=role, origin=origin, parts=parts, created_at=now, **fields
    )


def text_in(parts: Sequence[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, TextPart))


def today() -> str:
    return f"Today is {datetime.now():%A %Y-%m-%d}."


class Transcript:
    def __init__(self, journal: Journal, lane: Lane) -> None:
        # The latest summary, what it kept, and all that followed. A summary replaces this list.
        self.context: list[Message] = []
        self._journal, self._lane = journal, lane
        self._is_loaded = False
        self._open_calls: dict[str, ToolCallPart] = {}

    def begin_empty(self) -> None:
        """For a new lane, which has nothing to load."""
        self._is_loaded = True

    async def load(self) -> None:
        if not self._is_loaded:
            # What the store has not taken yet would be missing from what is read.
            await self._journal.events.flush()
            bodies = await self._journal.read(self._read)
            self.context = await map_in_turns(lambda body: from_body(body, Message), bodies)
            self._is_loaded = True
            for message in self.context:
                self._track_calls(message)

    def _read(self, db: sqlite3.Connection) -> list[bytes]:
        lane = self._lane
        bodies = tables.since_last_summary(db, lane.id)
        if lane.parent_id and lane.after_message_id and not (bodies and "kept" in decode(bodies[0])):
            bodies[:0] = tables.since_last_summary(db, lane.parent_id, lane.after_message_id)
        # A side lane's summary may have kept messages of the main lane.
        kept = (
            tables.load_message(db, lane.id, each) or tables.load_message(db, lane.parent_id or "", each)
            for each in (decode(bodies[0]).get("kept", ()) if bodies else ())
        )
        bodies[1:1] = list(filter(None, kept))
        return bodies

    def end_of_last_whole_step(self) -> str | None:
        """The id of the last message in the store before any call that still runs."""
        messages = list(self.context)
        while self._open_calls and messages.pop().origin != "model":
            pass
        # A summary comes first in the context, but in the store it follows the messages that it kept.
        is_summary_last = bool(messages) and messages[-1].id in (messages[0].kept or ())
        return messages[0 if is_summary_last else -1].id if messages else None

    def append(self, turn: Turn, message: Message) -> None:
        self._journal.add_message(turn, message)
        self._track_calls(message)
        if message.kept is None:
            self.context.append(message)
        else:
            kept = set(message.kept)
            self.context = [message, *(each for each in self.context if each.id in kept)]

    def deliver(self, turn: Turn, message: Message) -> None:
        """Append a person's message, with what the model should know first."""
        spoken = (each for each in reversed(self.context) if each.origin not in ("host", "hook"))
        last, date = next(spoken, None), today()
        notes = [] if any(each.note and date in each.note for each in self.context) else [date]
        if last and last.turn_id != turn.id and last.role != "assistant" and last.origin != "compaction":
            notes.append(_UNFINISHED)
        if self._lane.kind == "side":
            notes.append(_ASIDE)
        self.append(turn, evolve(message, note=" ".join(filter(None, [*notes, message.note])) or None))

    def close_calls(self, turn: Turn, unstarted: Container[str] = ()) -> None:
        """Give a result to each call that an interrupt, a crash or a fork has left without one."""
        for call in list(self._open_calls.values()):
            text = NOT_RUN if call.id in unstarted else MAY_HAVE_RUN
            result = ToolResultPart(call_id=call.id, name=call.name, text=text, is_error=True)
            self.append(turn, new_message(turn, "tool", [result]))

    def last_text(self, turn: Turn) -> str | None:
        """That of the turn's last reply that had any."""
        replies = (
            each for each in reversed(self.context) if (each.turn_id, each.origin) == (turn.id, "model")
        )
        return next(filter(None, (text_in(reply.parts) for reply in replies)), None)

    def _track_calls(self, message: Message) -> None:
        for part in message.parts:
            if isinstance(part, ToolCallPart):
                self._open_calls[part.id] = part
            elif isinstance(part, ToolResultPart):
                self._open_calls.pop(part.call_id, None)
