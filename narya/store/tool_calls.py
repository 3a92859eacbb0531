"""The outcomes of calls that were submitted over the API."""

import sqlite3
import time

from narya.model import CallStatus
from narya.store.database import Store
from narya.wire.codec import checked_object

KEEP_SECONDS = 24 * 3600
KEEP_BYTES = 256 * 1024 * 1024


def save_call(db: sqlite3.Connection, call_id: str, status: CallStatus, outcome: bytes | None) -> None:
    db.execute("REPLACE INTO tool_calls VALUES (?, ?, ?, ?)", (call_id, time.time(), status.value, outcome))


async def load_call(store: Store, call_id: str) -> tuple[CallStatus, bytes | None] | None:
    def load(db: sqlite3.Connection) -> tuple[CallStatus, bytes | None] | None:
        query = "SELECT status, outcome FROM tool_calls WHERE id = ?"
        for status, outcome in db.execute(query, (call_id,)).fetchall():
            return CallStatus(status), outcome and checked_object(outcome)
        return None

    return await store.read(load)


async def drop_old_calls(store: Store) -> None:
    query = """
        DELETE FROM tool_calls WHERE rowid IN (
            SELECT rowid FROM (
                SELECT rowid, updated_at, sum(length(outcome)) OVER (ORDER BY updated_at DESC) AS newer
                FROM tool_calls
            ) WHERE updated_at < ? OR newer > ?
        )
    """
    await store.write(lambda db: db.execute(query, (time.time() - KEEP_SECONDS, KEEP_BYTES)).rowcount)
    await store.shrink()
