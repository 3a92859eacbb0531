"""Monitors in the store. Their output is in files."""

import sqlite3

from narya.wire.codec import checked_object


def save(db: sqlite3.Connection, monitor: str, session: str, status: str, body: bytes) -> None:
    db.execute(
        "INSERT INTO monitors VALUES (NULL, ?, ?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET status = excluded.status, body = excluded.body",
        (monitor, session, status, body),
    )


def load(db: sqlite3.Connection, monitor: str) -> bytes | None:
    rows = db.execute("SELECT body FROM monitors WHERE id = ?", (monitor,)).fetchall()
    return checked_object(rows[0][0]) if rows else None


def latest(
    db: sqlite3.Connection,
    *,
    session: str | None = None,
    id_prefix: str | None = None,
    status: str | None = None,
    before: int | None = None,
    limit: int = -1,
) -> list[tuple[int, bytes]]:
    """Each with its place in the order."""
    tests = {
        "place < ?": before or 2**62,
        "session = ?": session,
        "instr(id, ?) = 1": id_prefix,
        "status = ?": status,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    query = f"SELECT place, body FROM monitors WHERE {' AND '.join(given)} ORDER BY place DESC LIMIT ?"
    rows = db.execute(query, [*given.values(), limit]).fetchall()
    return [(place, checked_object(body)) for place, body in rows]
