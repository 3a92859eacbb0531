"""Following the log: stored records and deltas from memory, in the order of their ids."""

import sqlite3
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from heapq import merge

import trio

from narya.events.log import EventLog, now
from narya.model import EventType
from narya.store import records
from narya.store.database import Store
from narya.store.records import Row
from narya.store.sessions import PAGE_BYTES, load_message
from narya.wire.codec import decode, encode

_ROWS_A_READ = 500
# After deltas have been sent, the next ones are merged for this long.
_MERGE_SECONDS = 0.015


async def follow(
    log: EventLog, store: Store, after: int, types: Sequence[str], session: str | None, heartbeat: float
) -> AsyncGenerator[list[Row], None]:
    """The events after an id, for ever. An empty batch means `heartbeat` seconds with none.

    Rows are read from the store as the reader asks for them, so one that stalls costs nothing.
    """
    beat_at = trio.current_time() + heartbeat
    with log.readers.add(session) as reader:
        while True:
            reader.has_news = trio.Event()
            last, rows = log.publish_deltas(), list[Row]()
            if reader.has_records.is_set():
                reader.has_records = trio.Event()
                kept, rows, has_more = await store.read(partial(_read, after, types, session))
                last = rows[-1].id if has_more else max(last, kept.stop - 1)
                is_gap = not kept.start - 1 <= after <= last
                if is_gap or has_more:
                    reader.has_records.set()
                if is_gap:
                    gap = {"after": str(after), "resumesAt": str(kept.start)}
                    after = kept.start - 1
                    yield [Row(after, now(), EventType.STREAM_GAP, encode(gap))]
                    continue
            deltas = log.deltas.between(after, last, session, types)
            after = max(after, last)
            if rows or deltas or trio.current_time() >= beat_at:
                beat_at = trio.current_time() + heartbeat
                yield list(merge(rows, deltas))
            if deltas:
                with trio.move_on_after(_MERGE_SECONDS):
                    await reader.has_records.wait()
            if not reader.has_records.is_set():
                with trio.move_on_at(beat_at):
                    await reader.has_news.wait()


def _read(
    after: int, types: Sequence[str], session: str | None, db: sqlite3.Connection
) -> tuple[range, list[Row], bool]:
    """The ids that are kept, the next rows, and whether more may follow."""
    kept, rows = records.following(db, types, after, _ROWS_A_READ, session)
    size = 0
    for index, row in enumerate(rows):
        if size > PAGE_BYTES:
            return kept, rows[:index], True
        if row.type == EventType.MESSAGE_CREATED:
            rows[index] = row._replace(data=_with_content(db, row.data))
            size += len(rows[index].data)
    return kept, rows, len(rows) == _ROWS_A_READ


def _with_content(db: sqlite3.Connection, data: bytes) -> bytes:
    """The log holds only a message's id, so that conversations push nothing else out of it."""
    ids = decode(data)
    body = load_message(db, ids["laneId"], ids["messageId"])
    return (
        b"%b,%b" % (encode({key: ids[key] for key in ("sessionId", "messageId")})[:-1], body[1:])
        if body
        else data
    )
