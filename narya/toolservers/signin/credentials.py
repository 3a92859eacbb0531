"""Tokens and client registrations, in memory in front of the store."""

import sqlite3
import time
from contextlib import suppress
from math import inf

import trio

from narya.errors import NaryaError
from narya.events.log import EventLog
from narya.store.database import Store


class Credentials:
    """A change is saved at once. If the store refuses, it holds in memory, and is saved when it can be."""

    def __init__(
        self, store: Store, events: EventLog, values: dict[tuple[str, str], tuple[str, float]]
    ) -> None:
        self._store, self._events, self._values = store, events, values
        # The servers whose deleted values may still be on the disk.
        self._unerased: set[str] = set()

    @classmethod
    async def load(cls, store: Store, events: EventLog) -> "Credentials":
        rows = await store.read(lambda db: db.execute("SELECT * FROM credentials").fetchall())
        return cls(store, events, {(server, key): (value, expiry) for server, key, value, expiry in rows})

    def get(self, server: str, key: str) -> str | None:
        value, expires_at = self._values.get((server, key), (None, 0))
        return value if time.time() < expires_at else None

    def holds_any(self, server: str) -> bool:
        """Whether the server has any value in memory, or still in the store."""
        return server in self._unerased or any(name == server for name, _ in self._values)

    async def set(self, server: str, key: str, value: str | None, lifetime: float | None = None) -> None:
        if value is None:
            self._values.pop((server, key), None)
        else:
            self._values[server, key] = (value, time.time() + (inf if lifetime is None else lifetime))
        with suppress(NaryaError):
            await self._save(server)

    async def forget(self, server: str) -> None:
        """Raises NRY-0012 if the store still holds them."""
        self._values = {key: row for key, row in self._values.items() if key[0] != server}
        await self._save(server)

    async def _save(self, server: str) -> None:
        def write(db: sqlite3.Connection) -> None:
            # The values are read only now, so that a write that is tried again cannot bring back old ones.
            rows = [(*key, *row) for key, row in self._values.copy().items() if key[0] == server]
            db.execute("DELETE FROM credentials WHERE server = ?", (server,))
            db.executemany("INSERT INTO credentials VALUES (?, ?, ?, ?)", rows)

        self._unerased.add(server)
        # A refresh token that is lost here signs the user out, since the provider has retired the one before.
        with trio.CancelScope(shield=True):
            try:
                await self._store.write(write)
            except NaryaError:
                self._events.along_with_records(f"credentials of {server}", write)
                raise
            await self._store.erase_log()
        self._unerased.discard(server)
