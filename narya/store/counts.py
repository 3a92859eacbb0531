"""How many calls each server has been sent."""

from collections import Counter
from contextlib import suppress

import trio

from narya.errors import NaryaError
from narya.store.database import Store

_BATCH_SECONDS = 0.05
_RETRY_SECONDS = 1


class CallCounts:
    """Counted in memory, and saved in batches off the call path."""

    def __init__(self, store: Store, saved: dict[str, int]) -> None:
        self._store = store
        self._counts = Counter(saved)
        self._changed = trio.Event()

    @classmethod
    async def load(cls, store: Store) -> "CallCounts":
        return cls(store, await store.read(lambda db: dict(db.execute("SELECT * FROM call_counts"))))

    def __getitem__(self, server: str) -> int:
        return self._counts[server]

    def add(self, server: str) -> None:
        self._counts[server] += 1
        self._changed.set()

    async def keep_saved(self) -> None:
        try:
            while True:
                await self._changed.wait()
                await trio.sleep(_BATCH_SECONDS)
                self._changed = trio.Event()
                try:
                    await self._save()
                except NaryaError:
                    self._changed.set()
                    await trio.sleep(_RETRY_SECONDS)
        finally:
            with trio.CancelScope(shield=True), suppress(NaryaError):
                await self._save()

    async def _save(self) -> None:
        rows = list(self._counts.items())
        await self._store.write(lambda db: db.executemany("REPLACE INTO call_counts VALUES (?, ?)", rows))
