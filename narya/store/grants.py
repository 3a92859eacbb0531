"""Remembered approvals in the store."""

import sqlite3
from collections.abc import Sequence
from typing import TypeAlias

Row: TypeAlias = tuple[str, str, str, str | None, int]
"""The id, the rule, the directory, the session if it is for only one, and the time in milliseconds."""


def add(db: sqlite3.Connection, rows: Sequence[Row]) -> None:
    db.executemany("INSERT OR IGNORE INTO grants VALUES (?, ?, ?, ?, ?)", rows)


def remove(db: sqlite3.Connection, grant: str) -> None:
    db.execute("DELETE FROM grants WHERE id = ?", (grant,))


def load(db: sqlite3.Connection, grant: str) -> Row | None:
    rows = db.execute("SELECT * FROM grants WHERE id = ?", (grant,)).fetchall()
    return rows[0] if rows else None


def rules_for(db: sqlite3.Connection, directory: str, session: str) -> set[str]:
    query = "SELECT rule FROM grants WHERE directory = ? AND coalesce(session, '') IN ('', ?)"
    return {rule for (rule,) in db.execute(query, (directory, session)).fetchall()}


def following(db: sqlite3.Connection, after: int, limit: int) -> list[tuple[int, Row]]:
    rows = db.execute("SELECT rowid, * FROM grants WHERE rowid > ? ORDER BY rowid LIMIT ?", (after, limit))
    return [(row[0], row[1:]) for row in rows.fetchall()]
