"""Workflow runs and their steps in the store. A step with a result is finished, and never runs again."""

import sqlite3
from collections.abc import Sequence

from narya.wire.codec import checked_object

_BODY = "CAST(body AS TEXT)"


def save_run(db: sqlite3.Connection, run: str, body: bytes) -> None:
    update = "UPDATE SET is_open = 1, body = excluded.body"
    db.execute(f"INSERT INTO workflow_runs VALUES (NULL, ?, 1, ?) ON CONFLICT (id) DO {update}", (run, body))


def close_run(db: sqlite3.Connection, run: str, turn: str) -> None:
    """Unless it has been resumed since that turn."""
    where = f"id = ? AND json_extract({_BODY}, '$.turnId') = ?"
    db.execute(f"UPDATE workflow_runs SET is_open = 0 WHERE {where}", (run, turn))


def load_run(db: sqlite3.Connection, run: str) -> bytes | None:
    rows = db.execute("SELECT body FROM workflow_runs WHERE id = ?", (run,)).fetchall()
    return checked_object(rows[0][0]) if rows else None


def open_runs(db: sqlite3.Connection) -> list[bytes]:
    return [checked_object(body) for (body,) in db.execute("SELECT body FROM workflow_runs WHERE is_open")]


def latest_runs(db: sqlite3.Connection, prefix: str, before: int, limit: int) -> list[tuple[int, bytes]]:
    """Without their results."""
    columns = f"place, CAST(json_remove({_BODY}, '$.result') AS BLOB)"
    query = (
        f"SELECT {columns} FROM workflow_runs WHERE place < ? AND instr(id, ?) = 1 ORDER BY 1 DESC LIMIT ?"
    )
    return db.execute(query, (before, prefix, limit)).fetchall()


def count_requests(db: sqlite3.Connection, session: str) -> int:
    return int(db.execute("SELECT count(*) FROM usage WHERE session = ?", (session,)).fetchall()[0][0])


def count_completed(db: sqlite3.Connection, run: str) -> int:
    where = f"run = ? AND json_extract({_BODY}, '$.status') = 'completed'"
    return int(db.execute(f"SELECT count(*) FROM workflow_steps WHERE {where}", (run,)).fetchall()[0][0])


def save_step(db: sqlite3.Connection, run: str, key: str, body: bytes, result: bytes | None) -> None:
    update = "UPDATE SET body = excluded.body, result = excluded.result"
    query = f"INSERT INTO workflow_steps VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (run, key) DO {update}"
    db.execute(query, (run, key, body, result))


def load_step(db: sqlite3.Connection, run: str, key: str) -> tuple[bytes, bytes | None] | None:
    query = "SELECT body, result FROM workflow_steps WHERE run = ? AND key = ?"
    rows = db.execute(query, (run, key)).fetchall()
    return (checked_object(rows[0][0]), rows[0][1]) if rows else None


def forget_failures(db: sqlite3.Connection, run: str, keys: Sequence[str]) -> None:
    where = f"run = ? AND key = ? AND json_extract({_BODY}, '$.status') = 'failed'"
    db.executemany(f"UPDATE workflow_steps SET result = NULL WHERE {where}", [(run, key) for key in keys])


def steps(db: sqlite3.Connection, run: str, after: int, limit: int) -> list[tuple[int, bytes]]:
    query = "SELECT place, body FROM workflow_steps WHERE run = ? AND place > ? ORDER BY place LIMIT ?"
    return [(place, checked_object(body)) for place, body in db.execute(query, (run, after, limit))]
