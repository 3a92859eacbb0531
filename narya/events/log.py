"""The log of what happens: recorded in memory, committed in batches, and only then published."""

import sqlite3
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from logging import Logger
from math import inf
from typing import Any

import trio

from narya.config.types import Retention
from narya.errors import NaryaError, Problem
from narya.model import EventType
from narya.store import records
from narya.store.database import Store
from narya.store.records import NewRecord, Row
from narya.wire.codec import encode

_BATCH_SECONDS = 0.04
_RETRY_SECONDS = 1
_MOST_UNSAVED = 50_000
_PRUNE_SECONDS = 60
_PRUNE_RECORDS = 1000
# A small log is pruned after fewer records, so that it is at most about a tenth over its size.
_BYTES_FOR_A_RECORD_OF_SLACK = 3000
_ROWS_A_READ = 500


class EventLog:
    def __init__(self, store: Store, retention: Retention, log: Logger, last_id: int) -> None:
        self.retention = retention
        self.last_id = last_id
        self._store, self._log = store, log
        self._unsaved: list[NewRecord] = []
        self._extra_writes: dict[str, Callable[[sqlite3.Connection], object]] = {}
        self._lost = 0
        self._prune_at, self._pruned_id = -inf, last_id
        # The latest refusal, and when the first of this run of them came.
        self._refusal: NaryaError | None = None
        self._refused_since = 0.0
        self._saving = trio.Lock()
        self._recorded, self._committed = trio.Event(), trio.Event()

    @classmethod
    async def load(cls, store: Store, retention: Retention, log: Logger) -> "EventLog":
        return cls(store, retention, log, await store.read(records.last_id))

    @property
    def refusal(self) -> str | None:
        """Why records are not being saved."""
        return self._refusal.message if self._refusal else None

    def retain(self, retention: Retention) -> None:
        if retention != self.retention:
            self.retention, self._prune_at = retention, -inf
            self._recorded.set()

    def record(self, kind: EventType, data: Mapping[str, Any]) -> None:
        """Never blocks or fails. While the store refuses writes, what does not fit in memory is counted."""
        if len(self._unsaved) < _MOST_UNSAVED:
            self._unsaved.append(_stamped(kind, data))
            self._recorded.set()
        else:
            self._lost += 1

    def along_with_records(self, key: str, write: Callable[[sqlite3.Connection], object]) -> None:
        """Do a write in the transaction of the records so far. A later one with the same key replaces it."""
        self._extra_writes[key] = write
        self._recorded.set()

    async def commit(self, kind: EventType, data: Mapping[str, Any]) -> None:
        """Record something before it is acknowledged. Raises NRY-0012, and then it is not recorded."""
        await self.flush(_stamped(kind, data))

    async def write_now(self, write: Callable[[sqlite3.Connection], object]) -> None:
        """Do a write that must come before an acknowledgement. Raises NRY-0012 while records wait, too."""
        if self._refusal:
            await self.flush()
        try:
            await self._store.write(write)
        except NaryaError as error:
            self.on_refused(error)
            raise

    def on_refused(self, error: NaryaError) -> None:
        """The store has refused a write. `store.recovered` follows when it next takes one."""
        if self._refusal is None:
            self._refused_since = trio.current_time()
            self._log.error("%s", error.message)
            self._recorded.set()
        self._refusal = error

    async def catch_up(self) -> None:
        """Let a query see all that has happened, if the store is taking writes."""
        if self._unsaved and self._refusal is None:
            with suppress(NaryaError):
                await self.flush()

    async def follow(
        self, after: int, types: Sequence[str], heartbeat: float
    ) -> AsyncGenerator[list[Row], None]:
        """The committed rows after an id, for ever. An empty batch means `heartbeat` seconds with none.

        Rows are read from the store as the reader asks for them, so one that stalls costs nothing.
        """
        beat_at = trio.current_time() + heartbeat
        while True:
            committed = self._committed
            kept, rows = await self._store.read(
                partial(records.following, types=types, after=after, limit=_ROWS_A_READ)
            )
            if not kept.start - 1 <= after < kept.stop:
                gap = {"after": str(after), "resumesAt": str(kept.start)}
                after = kept.start - 1
                yield [Row(after, _now(), EventType.STREAM_GAP, encode(gap))]
                continue
            after = rows[-1].id if len(rows) == _ROWS_A_READ else kept.stop - 1
            if rows or trio.current_time() >= beat_at:
                beat_at = trio.current_time() + heartbeat
                yield rows
            if len(rows) < _ROWS_A_READ:
                with trio.move_on_at(beat_at):
                    await committed.wait()

    async def keep_saved(self) -> None:
        while True:
            with trio.move_on_at(self._prune_at):
                await self._recorded.wait()
                await trio.sleep(_BATCH_SECONDS)
            self._recorded = trio.Event()
            with suppress(NaryaError):
                await self.flush()
            # Pruning goes on after a failed flush, since the log itself may have filled the disk.
            await self._prune_if_due()
            if self._refusal:
                await trio.sleep(_RETRY_SECONDS)
                self._recorded.set()

    async def _prune_if_due(self) -> None:
        slack = min(_PRUNE_RECORDS, self.retention.max_bytes // _BYTES_FOR_A_RECORD_OF_SLACK)
        if trio.current_time() >= self._prune_at or self.last_id - self._pruned_id >= slack:
            self._pruned_id, self._prune_at = self.last_id, trio.current_time() + _PRUNE_SECONDS
            oldest, most_bytes = _now() - int(self.retention.max_age * 1000), self.retention.max_bytes
            with suppress(NaryaError):
                if await self._store.write(lambda db: records.drop_oldest(db, oldest, most_bytes)):
                    self._prune_at = -inf

    async def close(self) -> None:
        try:
            await self.flush()
        except NaryaError:
            self._log.error(
                "%d records were lost, since the store refuses writes", len(self._unsaved) + self._lost
            )

    async def flush(self, *extra: NewRecord) -> None:
        """Commit the waiting records now, and `extra` after them. Raises NRY-0012."""
        earlier_refusal = self._refusal
        async with self._saving:
            # Flushes that are queued share one refusal, or their waits for a locked store would add up.
            if self._refusal and self._refusal is not earlier_refusal:
                raise NaryaError(Problem.STORE_REFUSED, self._refusal.message)
            # Cancelled half-way, a batch would be written twice or not at all.
            with trio.CancelScope(shield=True):
                await self._write_batch(extra)

    async def _write_batch(self, extra: Sequence[NewRecord]) -> None:
        batch, extra_writes, lost = list(self._unsaved), dict(self._extra_writes), self._lost
        if not (batch or extra_writes or extra or self._refusal):
            return
        notes = []
        if self._refusal or lost:
            seconds = round(trio.current_time() - self._refused_since, 1) if self._refusal else 0.0
            cause = self.refusal or "The store could not keep up."
            data = {"lostRecords": lost, "seconds": seconds, "reason": cause}
            notes.append(_stamped(EventType.STORE_RECOVERED, data))

        def write(db: sqlite3.Connection) -> int:
            for extra_write in extra_writes.values():
                extra_write(db)
            return records.append(db, [*batch, *notes, *extra])

        try:
            self.last_id = await self._store.write(write)
        except NaryaError as error:
            self.on_refused(error)
            raise
        except Exception:
            # A bug of ours would fail this batch for ever, and every later record with it.
            self._forget(batch, extra_writes)
            self._lost += len(batch)
            raise
        if self._refusal:
            self._log.warning("The store takes writes again. %d records were lost", lost)
        self._forget(batch, extra_writes)
        self._refusal, self._lost = None, self._lost - lost
        self._committed.set()
        self._committed = trio.Event()

    def _forget(self, batch: Sequence[NewRecord], extra_writes: Mapping[str, object]) -> None:
        del self._unsaved[: len(batch)]
        self._extra_writes = {
            key: each for key, each in self._extra_writes.items() if extra_writes.get(key) is not each
        }


def _now() -> int:
    return time.time_ns() // 1_000_000


def _stamped(kind: EventType, data: Mapping[str, Any]) -> NewRecord:
    return NewRecord(_now(), kind, data.get("server"), data)
