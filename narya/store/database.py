"""Running the store's statements off the event loop."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import trio

from narya.errors import NaryaError, Problem
from narya.home import is_still_at
from narya.wire.codec import MalformedError

T = TypeVar("T")

LOCK_WAIT = 0.5
WITH_LOG = "with any -wal file beside it"
# Freeing more pages at once would hold up the next batch of records.
_PAGES_FREED_AT_ONCE = 500
# SQLite has no checksums, so some damage shows only when a value is decoded.
GARBLED = (UnicodeDecodeError, MalformedError)


class Store:
    """One connection for writes and one for reads, so that a slow query holds up no write."""

    def __init__(self, path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self.path = path
        self._writer, self._reader = writer, reader
        files = (path, log_of(path), Path(f"{path.resolve()}-shm"))
        self._files = {file: file.stat() for file in files if file.exists()}
        self._writes = self._writes_at_last_check = self._writes_checkpointed = 0
        self._writing, self._reading = trio.CapacityLimiter(1), trio.CapacityLimiter(1)
        self._is_locked_out = False
        self.damage: str | None = None

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction. Raises NRY-0012 if the store refuses it."""
        self._writes += 1

        def transact() -> T:
            self._check_files()
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    if self._is_locked_out:
                        self._is_locked_out = False
                        self._set_lock_wait()
                    return work(self._writer)
            except sqlite3.OperationalError as error:
                if _code_of(error) == sqlite3.SQLITE_BUSY:
                    self._is_locked_out = True
                    self._set_lock_wait()
                if _code_of(error) == sqlite3.SQLITE_FULL:
                    # The write that failed still takes space in the log, which a smaller one could use.
                    self._empty_log()
                raise

        try:
            return await trio.to_thread.run_sync(transact, limiter=self._writing)
        except sqlite3.DatabaseError as error:
            raise NaryaError(Problem.STORE_REFUSED, self._diagnose(error, "refused a write")) from error

    async def shrink(self) -> None:
        """Give the space of whatever was deleted back to the disk. Raises NRY-0012."""

        def free_some(db: sqlite3.Connection) -> None:
            # `execute` would take only the pragma's first step, which frees one page. This commits first.
            db.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})")

        (unused,) = await self.read(lambda db: db.execute("PRAGMA freelist_count").fetchall()[0])
        for _ in range(0, unused, _PAGES_FREED_AT_ONCE):
            await self.write(free_some)

    async def erase_log(self) -> None:
        """Sync and empty the write-ahead log, which holds whatever was deleted lately. Raises NRY-0012."""
        async with self._reading:
            if not await trio.to_thread.run_sync(self._empty_log, limiter=self._writing):
                message = f"{self.path}-wal could not be erased. Close any program that has the store open."
                raise NaryaError(Problem.STORE_REFUSED, message)

    async def maintain(self) -> None:
        """Call it now and then. It raises NRY-0012 for a store that is damaged or gone.

        Once writes pause, it copies the log into the file. A log that a crash leaves is read into whatever
        file is then in the store's place, such as a backup, and is missed by whoever copies the file alone.
        """
        writes, is_quiet = self._writes, self._writes == self._writes_at_last_check
        self._writes_at_last_check = writes
        if self.damage or self._missing_files():
            await trio.to_thread.run_sync(self._check_files, limiter=self._writing)
        is_due = is_quiet and writes != self._writes_checkpointed
        if is_due and await trio.to_thread.run_sync(self._empty_log_at_once, limiter=self._writing):
            self._writes_checkpointed = writes

    def _check_files(self) -> None:
        """Raises NRY-0012 if a file has gone, since no later host would find what was written to it."""
        if not self.damage and (missing := self._missing_files()):
            # The log completes a file that was moved away, and would corrupt one that was put in its place.
            if not self._empty_log() and self.path in missing:
                for file in self._files.keys() - missing:
                    with suppress(OSError):
                        file.replace(f"{file}.old")
            self.damage = f"{missing[0]} was deleted or replaced, so nothing is saved. Run: narya restart"
        if self.damage:
            raise NaryaError(Problem.STORE_REFUSED, self.damage)

    def finish(self) -> None:
        """Copy the log into the file, which closing would not do while another program has it open."""
        with suppress(NaryaError):
            self._check_files()
            self._empty_log_at_once()

    def _missing_files(self) -> list[Path]:
        return [path for path, file in self._files.items() if not is_still_at(path, file)]

    def _empty_log_at_once(self) -> bool:
        """Do not wait for readers, since records would queue up behind that."""
        self._set_lock_wait(0)
        try:
            return self._empty_log()
        finally:
            self._set_lock_wait()

    def _set_lock_wait(self, seconds: float = LOCK_WAIT) -> None:
        # Only the first write waits in vain for another program's lock, or queued ones' waits would add up.
        self._writer.execute(
            f"PRAGMA busy_timeout = {0 if self._is_locked_out else seconds * 1000:.0f}"
        ).close()

    def _empty_log(self) -> bool:
        if self.damage:
            return False
        with suppress(sqlite3.DatabaseError):
            is_blocked, *_ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0]
            return not is_blocked
        return False

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Raises NRY-1104."""
        try:
            return await trio.to_thread.run_sync(work, self._reader, limiter=self._reading)
        except (sqlite3.DatabaseError, *GARBLED) as error:
            raise NaryaError(Problem.BAD_STORE, self._diagnose(error, "cannot be read")) from error

    def _diagnose(self, error: Exception, failure: str) -> str:
        """Once damage has been seen, nothing more is written, so that what is left can be rescued."""
        if isinstance(error, GARBLED) or _code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            self.damage = f"The store {self.path} is damaged. Run `narya stop`, and move it aside {WITH_LOG}."
            return self.damage
        return f"The store {self.path} {failure}: {error}. Check the disk's space and permissions."


def _code_of(error: Exception) -> int:
    """The primary code, or 0 for an error that SQLite did not raise."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def log_of(path: Path) -> Path:
    """SQLite keeps it beside the real file, if the store is a link."""
    return Path(f"{path.resolve()}-wal")
