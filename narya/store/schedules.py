"""Schedules and their fires in the store. No time up to a schedule's `last_due`, in ms, fires again."""

import sqlite3
from collections.abc import Sequence

from narya.wire.codec import checked_object

_LAST_PLACE = 2**62


def save(db: sqlite3.Connection, schedule: str, status: str, last_due: int, body: bytes) -> None:
    db.execute(
        "INSERT INTO schedules VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET status = excluded.status, last_due = excluded.last_due, body = excluded.body",
        (schedule, status, last_due, body),
    )


def not_ended(db: sqlite3.Connection) -> list[tuple[int, bytes]]:
    rows = db.execute("SELECT last_due, body FROM schedules WHERE status IN ('active', 'paused')")
    return [(last_due, checked_object(body)) for last_due, body in rows.fetchall()]


def load(db: sqlite3.Connection, schedule: str) -> bytes | None:
    rows = db.execute("SELECT body FROM schedules WHERE id = ?", (schedule,)).fetchall()
    return checked_object(rows[0][0]) if rows else None


def latest(db: sqlite3.Connection, prefix: str, before: int | None, limit: int) -> list[tuple[int, bytes]]:
    return _page(db, "schedules WHERE instr(id, ?) = 1", prefix, before, limit)


def save_fire(db: sqlite3.Connection, fire: str, schedule: str, is_open: bool, body: bytes) -> None:
    db.execute(
        "INSERT INTO fires VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
        " SET is_open = excluded.is_open, body = excluded.body",
        (fire, schedule, is_open, body),
    )


def open_fires(db: sqlite3.Connection) -> list[bytes]:
    return [checked_object(body) for (body,) in db.execute("SELECT body FROM fires WHERE is_open").fetchall()]


def latest_fires(
    db: sqlite3.Connection, schedule: str, before: int | None, limit: int
) -> list[tuple[int, bytes]]:
    return _page(db, "fires WHERE schedule = ?", schedule, before, limit)


def last_fires(db: sqlite3.Connection, schedules: Sequence[str]) -> list[bytes]:
    """One for each that has fired."""
    return [body for each in schedules for _, body in latest_fires(db, each, None, 1)]


def _page(
    db: sqlite3.Connection, rows: str, value: str, before: int | None, limit: int
) -> list[tuple[int, bytes]]:
    query = f"SELECT place, body FROM {rows} AND place < ? ORDER BY place DESC LIMIT ?"
    found = db.execute(query, (value, before or _LAST_PLACE, limit)).fetchall()
    return [(place, checked_object(body)) for place, body in found]
