"""Subagents' lanes and side lanes in the store. A session's main lane is part of the session."""

import sqlite3
from typing import Any

from narya.store.sessions import SUMS
from narya.wire.codec import checked_object


def save(db: sqlite3.Connection, lane: str, session: str, body: bytes) -> None:
    db.execute(
        "INSERT INTO lanes VALUES (NULL, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        (lane, session, body),
    )


def of_session(
    db: sqlite3.Connection, session: str, after: int = 0, limit: int = -1
) -> list[tuple[int, bytes]]:
    query = "SELECT place, body FROM lanes WHERE session = ? AND place > ? ORDER BY place LIMIT ?"
    return [
        (place, checked_object(body)) for place, body in db.execute(query, (session, after, limit)).fetchall()
    ]


def usage(db: sqlite3.Connection, session: str, lane: str, is_main: bool) -> tuple[Any, ...]:
    """Rows from before there were other lanes name none."""
    query = f"SELECT {SUMS} FROM usage WHERE session = ? AND (lane = ? OR (? AND lane IS NULL))"
    sums: tuple[Any, ...] = db.execute(query, (session, lane, is_main)).fetchall()[0]
    return sums
