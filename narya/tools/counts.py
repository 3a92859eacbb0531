"""How many calls each server has been sent."""

import sqlite3
from collections import Counter

from narya.events.log import EventLog
from narya.store.database import Store


class CallCounts:
    """Counted in memory, and saved with the next batch of records."""

    def __init__(self, events: EventLog, saved: dict[str, int]) -> None:
        self._events = events
        self._counts = Counter(saved)

    @classmethod
    async def load(cls, store: Store, events: EventLog) -> "CallCounts":
        return cls(events, await store.read(lambda db: dict(db.execute("SELECT * FROM call_counts"))))

    def __getitem__(self, server: str) -> int:
        return self._counts[server]

    def add(self, server: str) -> None:
        calls = self._counts[server] = self._counts[server] + 1

        def save(db: sqlite3.Connection) -> None:
            db.execute("REPLACE INTO call_counts VALUES (?, ?)", (server, calls))

        self._events.along_with_records(f"calls to {server}", save)
