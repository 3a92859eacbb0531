"""The log of what happens: recorded in memory, committed in batches, and only then published."""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from logging import Logger
from math import inf
from typing import Any, TypeAlias

import trio

from narya.config.types import Retention
from narya.errors import NaryaError
from narya.events.deltas import Deltas, OpenMessage
from narya.events.readers import Readers
from narya.model import EventType
from narya.store import records
from narya.store.database import Store
from narya.store.records import NewRecord
from narya.store.sessions import has_open_turns

_BATCH_SECONDS = 0.04
_RETRY_SECONDS = 1
_MOST_UNSAVED = 50_000
_PRUNE_SECONDS = 60
_PRUNE_RECORDS = 1000
# A small log is pruned after fewer records, so that it is at most about a tenth over its size.
_BYTES_FOR_A_RECORD_OF_SLACK = 3000
# More than a host could stream between two records.
_IDS_LOST_IN_A_CRASH = 10**9

Write: TypeAlias = Callable[[sqlite3.Connection], object]


class EventLog:
    def __init__(self, store: Store, retention: Retention, log: Logger, last_id: int) -> None:
        self.retention = retention
        self.last_id = last_id
        self._store, self._log = store, log
        self._unsaved: list[NewRecord] = []
        self._extra_writes: dict[str, Write] = {}
        self._lost = 0
        self._prune_at, self._pruned_id = -inf, last_id
        # The latest refusal, and when the first of this run of them came.
        self._refusal: NaryaError | None = None
        self._refused_since = 0.0
        self._saving = trio.Lock()
        self._recorded = trio.Event()
        self.deltas, self.readers = Deltas(), Readers()
        # While a batch is being written, the sessions whose deltas wait for it.
        self._held_back: set[str] | None = None

    @classmethod
    async def load(cls, store: Store, retention: Retention, log: Logger) -> "EventLog":
        last_id, has_crashed = await store.read(lambda db: (records.last_id(db), has_open_turns(db)))
        # Deltas take ids and are not stored, so a turn that never ended may have used later ones.
        return cls(store, retention, log, last_id + has_crashed * _IDS_LOST_IN_A_CRASH)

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

    def along_with_records(self, key: str, write: Write) -> None:
        """Do a write in the transaction of the records so far. A later one with the same key replaces it."""
        self._extra_writes[key] = write
        self._recorded.set()

    async def commit(self, kind: EventType, data: Mapping[str, Any], write: Write | None = None) -> None:
        """Record and write something before it is acknowledged. Raises NRY-0012, and then does neither."""
        await self.flush(_stamped(kind, data), also=write)

    async def write_now(self, write: Write) -> None:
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
        if (self._unsaved or self._extra_writes) and self._refusal is None:
            with suppress(NaryaError):
                await self.flush()

    def add_delta(self, message: OpenMessage, kind: str, text: str) -> None:
        self.deltas.add(message, kind, text)
        if self._held_back is None:
            self.readers.wake((message.labels["sessionId"],), for_records=False)
        else:
            self._held_back.add(message.labels["sessionId"])

    def publish_deltas(self) -> int:
        """Give ids to the deltas so far, unless records are taking the next ids. Returns the last id."""
        if self._held_back is None:
            self.last_id = self.deltas.publish(self.last_id, now())
        return self.last_id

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
            oldest, most_bytes = now() - int(self.retention.max_age * 1000), self.retention.max_bytes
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

    async def flush(self, *extra: NewRecord, also: Write | None = None) -> None:
        """Commit the waiting records now, and `extra` after them. Raises NRY-0012."""
        async with self._saving:
            # Cancelled half-way, a batch would be written twice or not at all.
            with trio.CancelScope(shield=True):
                await self._write_batch(extra, also)

    async def _write_batch(self, extra: Sequence[NewRecord], also: Write | None) -> None:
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
            if also:
                also(db)
            return records.append(db, [*batch, *notes, *extra], after)

        after = self.publish_deltas()
        self._held_back = set()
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
        finally:
            self.readers.wake(self._held_back, for_records=False)
            self._held_back = None
        if self._refusal:
            self._log.warning("The store takes writes again. %d records were lost", lost)
        self._forget(batch, extra_writes)
        self._refusal, self._lost = None, self._lost - lost
        self.readers.wake({each.session for each in (*batch, *extra)}, for_records=True)

    def _forget(self, batch: Sequence[NewRecord], extra_writes: Mapping[str, object]) -> None:
        del self._unsaved[: len(batch)]
        self._extra_writes = {
            key: each for key, each in self._extra_writes.items() if extra_writes.get(key) is not each
        }


def now() -> int:
    return time.time_ns() // 1_000_000


def _stamped(kind: EventType, data: Mapping[str, Any]) -> NewRecord:
    return NewRecord(now(), kind, data.get("server"), data, data.get("sessionId"))
