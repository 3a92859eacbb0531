"""Tokens and client registrations, in memory in front of the store."""

import sqlite3
import time
from contextlib import suppress
from math import inf

import trio

from narya.errors import NaryaError
from narya.store.database import Store

_RETRY_SECONDS = 1

_Key = tuple[str, str]


class Credentials:
    """A change is saved at once. If the store refuses, it holds in memory, and is saved when it can be."""

    def __init__(self, store: Store, values: dict[_Key, tuple[str, float]]) -> None:
        self._store, self._values = store, values
        self._unsaved: set[_Key] = set()
        self._unerased: set[str] = set()
        self._refused = trio.Event()

    @classmethod
    async def load(cls, store: Store) -> "Credentials":
        rows = await store.read(lambda db: db.execute("SELECT * FROM credentials").fetchall())
        return cls(store, {(server, key): (value, expires_at) for server, key, value, expires_at in rows})

    def get(self, server: str, key: str) -> str | None:
        value, expires_at = self._values.get((server, key), (None, 0))
        return value if time.time() < expires_at else None

    def holds_any(self, server: str) -> bool:
        """In memory, or still in the store."""
        return server in self._unerased or any(name == server for name, _ in (*self._values, *self._unsaved))

    async def set(self, server: str, key: str, value: str | None, lifetime: float | None = None) -> None:
        if value is None:
            self._values.pop((server, key), None)
        else:
            self._values[server, key] = (value, time.time() + (inf if lifetime is None else lifetime))
        self._unsaved.add((server, key))
        with suppress(NaryaError), trio.CancelScope(shield=True):
            await self._save()
            # A commit does not wait for the disk, and the provider has already retired the token before.
            await self._store.erase_log()

    async def forget(self, server: str) -> None:
        """Raises NRY-0012 if the store still holds them."""
        for key in [key for key in self._values if key[0] == server]:
            del self._values[key]
            self._unsaved.add(key)
        self._unerased.add(server)
        await self._save()
        await self._store.erase_log()
        self._unerased.discard(server)

    async def keep_saved(self) -> None:
        try:
            while True:
                await self._refused.wait()
                await trio.sleep(_RETRY_SECONDS)
                self._refused = trio.Event()
                with suppress(NaryaError):
                    await self._save()
        finally:
            with suppress(NaryaError):
                await self._save()

    async def _save(self) -> None:
        changes = {key: self._values.get(key) for key in self._unsaved}

        def write(db: sqlite3.Connection) -> None:
            for key, row in changes.items():
                db.execute("DELETE FROM credentials WHERE server = ? AND key = ?", key)
                if row:
                    db.execute("INSERT INTO credentials VALUES (?, ?, ?, ?)", (*key, *row))

        if not changes:
            return
        try:
            # A refresh token that is lost here signs the user out.
            with trio.CancelScope(shield=True):
                await self._store.write(write)
        except NaryaError:
            self._refused.set()
            raise
        self._unsaved -= {key for key, row in changes.items() if self._values.get(key) == row}
