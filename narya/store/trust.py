"""Trusted repositories in the store."""

import sqlite3
from collections.abc import Iterable


def add(db: sqlite3.Connection, path: str, time: int) -> None:
    db.execute("INSERT OR IGNORE INTO trusted VALUES (?, ?)", (path, time))


def remove(db: sqlite3.Connection, paths: Iterable[str]) -> None:
    db.executemany("DELETE FROM trusted WHERE path = ?", [(path,) for path in paths])


def load(db: sqlite3.Connection) -> dict[str, int]:
    """When each was trusted, in milliseconds."""
    return dict(db.execute("SELECT path, time FROM trusted").fetchall())
