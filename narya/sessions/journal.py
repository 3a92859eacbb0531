"""Saving what happens in sessions. Each change goes into the same transaction as its record."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any, TypeVar

from narya.events.deltas import OpenMessage
from narya.events.log import EventLog, Write
from narya.model import EventType, Lane, Message, Session, Turn, Usage
from narya.model.conversion import converter
from narya.store import lanes
from narya.store import sessions as tables
from narya.store.database import Store
from narya.wire.codec import decode, encode

T = TypeVar("T")


def as_body(value: object) -> bytes:
    return encode(converter.unstructure(value))


def from_body(body: bytes, kind: type[T]) -> T:
    return converter.structure(decode(body), kind)


def usage_of(sums: Sequence[Any]) -> Usage:
    read, cached, written, output, cost = sums
    counts = {"input": read, "cache_read": cached, "cache_write": written, "output": output}
    return Usage(**{f"{name}_tokens": tokens or 0 for name, tokens in counts.items()}, cost=cost)


def labels_of(turn: Turn) -> dict[str, str]:
    return {"sessionId": turn.session_id, "laneId": turn.lane_id, "turnId": turn.id}


def about_session(session: Session) -> dict[str, str]:
    return {"sessionId": session.id, "laneId": session.lane_id, "directory": session.directory}


@contextmanager
def output_of(
    events: EventLog, turn: Turn, call_id: str, mask_keys: Callable[[str], str]
) -> Iterator[Callable[[str], None]]:
    """Yields what streams a call's live output."""
    output = OpenMessage({**labels_of(turn), "callId": call_id})
    try:
        yield lambda text: events.add_delta(output, "output", mask_keys(text))
    finally:
        output.has_ended = True


class Journal:
    """An `async` method raises NRY-0012 and then has saved nothing. The others save with the next flush."""

    def __init__(self, store: Store, events: EventLog) -> None:
        self.events, self.store, self._serials = events, store, count()
        self.opened_at = datetime.now(UTC)

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        await self.events.catch_up()
        return await self.store.read(query)

    async def commit_session(
        self, kind: EventType, session: Session, also: Callable[[sqlite3.Connection], None] = lambda _: None
    ) -> None:
        save = _saving(session)

        def write(db: sqlite3.Connection) -> None:
            save(db)
            also(db)

        await self.events.commit(kind, about_session(session), write)

    async def accept(
        self,
        turn: Turn,
        messages: Sequence[Message],
        key: str | None,
        *,
        is_new: bool,
        also: Write | None = None,
    ) -> None:
        turn_body, bodies = as_body(turn), {message.id: as_body(message) for message in messages}

        def write(db: sqlite3.Connection) -> None:
            if is_new:
                tables.save_turn(db, turn.id, True, turn_body)
            for message_id, body in bodies.items():
                tables.add_to_inbox(db, message_id, turn.id, body)
            if also:
                also(db)
            if key:
                tables.remember_key(db, turn.session_id, key, turn.id)

        await self.events.commit(
            EventType.TURN_QUEUED if is_new else EventType.TURN_STEERED, labels_of(turn), write
        )

    async def commit_lane(self, lane: Lane) -> None:
        await self.events.commit(EventType.LANE_CREATED, _about(lane), _saving_lane(lane))

    def save_lane(self, kind: EventType, lane: Lane, ended: Turn | None = None) -> None:
        self._write(_saving_lane(lane))
        self.events.record(kind, _about(lane) | (_outcome(converter.unstructure(ended)) if ended else {}))

    def save_session(self, session: Session) -> None:
        self.events.along_with_records(f"session {session.id}", _saving(session))

    def finish(self, turn: Turn) -> None:
        shown = converter.unstructure(turn)
        self._write(partial(tables.save_turn, turn=turn.id, is_open=False, body=encode(shown)))
        self.record(EventType.TURN_FINISHED, turn, _outcome(shown))

    def add_message(self, turn: Turn, message: Message) -> None:
        row = (turn.session_id, message.lane_id, message.id, message.origin, as_body(message))
        self._write(lambda db: tables.add_message(db, *row))
        self.record(EventType.MESSAGE_CREATED, turn, {"messageId": message.id})
        if message.origin == "intercom":
            self.record(EventType.INTERCOM_DELIVERED, turn, {"messageId": message.id})

    def add_usage(self, turn: Turn, model: str, usage: Usage) -> None:
        tokens = (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens)
        row = (int(time.time()), turn.session_id, turn.id, model, *tokens, usage.cost, turn.lane_id)
        self._write(lambda db: tables.add_usage(db, row))

    def record(self, kind: EventType, turn: Turn, data: Mapping[str, Any] = {}) -> None:
        self.events.record(kind, {**labels_of(turn), **data})

    def _write(self, write: Callable[[sqlite3.Connection], None]) -> None:
        self.events.along_with_records(f"change {next(self._serials)}", write)


def _outcome(turn: Mapping[str, Any]) -> dict[str, Any]:
    """The log holds no conversation, so the reply's text is left out."""
    return {key: turn[key] for key in ("status", "usage", "error") if key in turn}


def _about(lane: Lane) -> dict[str, Any]:
    shown = converter.unstructure(lane)
    keys = ("sessionId", "turnId", "kind", "parentId", "agent", "callId")
    return {"laneId": lane.id, **{key: shown[key] for key in keys if key in shown}}


def _saving_lane(lane: Lane) -> Callable[[sqlite3.Connection], None]:
    return partial(lanes.save, lane=lane.id, session=lane.session_id, body=as_body(lane))


def _saving(session: Session) -> Callable[[sqlite3.Connection], None]:
    updated = round(session.updated_at.timestamp() * 1_000_000)
    row = (session.id, session.directory, session.title or "", session.archived, updated, as_body(session))
    return lambda db: tables.save_session(db, row)
