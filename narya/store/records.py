"""The append-only log in the store.

Rows are only added at the end and dropped from the start. Ids have holes, where deltas were streamed.
`latest` (the greatest time so far) and `position` (the bytes so far) never fall, whatever the clock does, so
both can be bisected.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import merge
from itertools import islice
from typing import Any, NamedTuple

from narya.wire.codec import Raw, checked_object, encode

# What a row takes on disk beyond its data, with its indexes.
_OVERHEAD = 130
# Dropping more rows at once would hold up the next batch of writes.
_MOST_DROPPED_AT_ONCE = 5000


class NewRecord(NamedTuple):
    milliseconds: int
    type: str
    server: str | None
    data: Any
    session: str | None = None


class Row(NamedTuple):
    id: int
    milliseconds: int
    type: str
    data: bytes


def last_id(db: sqlite3.Connection) -> int:
    return _ids(db).stop - 1


def append(db: sqlite3.Connection, records: Sequence[NewRecord], after: int = 0) -> int:
    """With ids above `after`, and above those in the store. Returns the last id."""
    newest = db.execute("SELECT id, latest, position FROM records ORDER BY id DESC LIMIT 1").fetchall()
    row_id, latest, position = newest[0] if newest else (0, 0, 0)
    row_id, rows = max(row_id, after), []
    for milliseconds, kind, server, data, session in records:
        text = encode(data)
        latest, position = max(latest, milliseconds), position + len(text) + _OVERHEAD
        row_id += 1
        rows.append((row_id, milliseconds, latest, position, kind, server, Raw(text), session))
    # All rows go in one statement, because each statement takes the interpreter's lock from the event loop.
    columns = ", ".join(f"json_extract(value, '$[{index}]')" for index in range(8))
    db.execute(
        "INSERT INTO records (id, time, latest, position, type, server, data, session) "
        f"SELECT {columns} FROM json_each(?)",
        (encode(rows).decode(),),
    )
    return int(row_id)


def newest_first(
    db: sqlite3.Connection,
    types: Sequence[str],
    server: str | None,
    since: int | None,
    before: int | None,
    limit: int,
    session: str | None = None,
) -> list[Row]:
    with _snapshot(db):
        ids = _ids(db)
        first = ids.start if since is None else _first_reaching(db, ids, "latest", since)
        last = ids.stop - 1 if before is None else min(before, ids.stop) - 1
        return _select(
            db, types, server, session, since or 0, range(first, max(last, 0) + 1), limit, descending=True
        )


def following(
    db: sqlite3.Connection, types: Sequence[str], after: int, limit: int, session: str | None = None
) -> tuple[range, list[Row]]:
    """The ids that are kept, and the oldest rows after an id."""
    with _snapshot(db):
        ids = _ids(db)
        return ids, _select(db, types, None, session, 0, range(after + 1, ids.stop), limit, descending=False)


def drop_oldest(db: sqlite3.Connection, before_milliseconds: int, most_bytes: int) -> bool:
    """Whether there may be more to drop. The newest row stays, so that the ids go on from it."""
    ids = _ids(db)
    if not ids:
        return False
    batch = ids[:-1][:_MOST_DROPPED_AT_ONCE]
    query = "SELECT min(id) FROM records WHERE id < ? AND time >= ?"
    (first_recent,) = db.execute(query, (batch.stop, before_milliseconds)).fetchone()
    first_that_fits = _first_reaching(db, batch, "position", _value(db, "position", ids[-1]) - most_bytes)
    keep_from = max(first_recent or batch.stop, first_that_fits)
    db.execute("DELETE FROM records WHERE id < ?", (keep_from,))
    return keep_from - ids.start == _MOST_DROPPED_AT_ONCE


def _select(
    db: sqlite3.Connection,
    types: Sequence[str],
    server: str | None,
    session: str | None,
    since: int,
    ids: range,
    limit: int,
    *,
    descending: bool,
) -> list[Row]:
    """A query for each type, because `type IN (…)` would sort every match before it took a page."""
    query = "SELECT id, time, type, CAST(data AS BLOB) FROM records"
    query += (
        " INDEXED BY records_by_session WHERE session = :session AND" if session is not None else " WHERE"
    )
    query += " id >= :start AND id < :stop AND time >= :since"
    query += " AND type = :type" if types else ""
    query += " AND server = :server" if server is not None else ""
    query += f" ORDER BY id {'DESC' if descending else 'ASC'} LIMIT :limit"
    values = {
        "start": ids.start,
        "stop": ids.stop,
        "since": since,
        "server": server,
        "session": session,
        "limit": limit,
    }
    pages = [db.execute(query, {**values, "type": kind}).fetchall() for kind in types or [""]]
    rows = islice(merge(*pages, reverse=descending), limit)
    return [Row(row_id, time, kind, checked_object(data)) for row_id, time, kind, data in rows]


def _ids(db: sqlite3.Connection) -> range:
    first, last = db.execute("SELECT (SELECT min(id) FROM records), (SELECT max(id) FROM records)").fetchone()
    return range(first or 1, (last or 0) + 1)


def _value(db: sqlite3.Connection, column: str, row_id: int) -> int:
    query = f"SELECT {column} FROM records WHERE id >= ? ORDER BY id LIMIT 1"
    return int(db.execute(query, (row_id,)).fetchall()[0][0])


def _first_reaching(db: sqlite3.Connection, ids: range, column: str, wanted: int) -> int:
    return ids.start + bisect_left(ids, wanted, key=lambda row_id: _value(db, column, row_id))


@contextmanager
def _snapshot(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN")
        yield
