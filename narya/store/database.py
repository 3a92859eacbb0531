"""Opening the store, and running its statements off the event loop."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import trio

from narya.errors import NaryaError, Problem
from narya.home import is_still_at, open_private
from narya.store.migrations import MIGRATIONS
from narya.wire.codec import MalformedError

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"Nrya")
_LOCK_WAIT = 0.5
_WITH_LOG = "with any -wal file beside it"
# More at once would hold up the next batch of records.
_PAGES_FREED_AT_ONCE = 500
# SQLite has no checksums, so some damage shows only when a value is decoded.
_GARBLED = (UnicodeDecodeError, MalformedError)


class Store:
    """One connection for writes and one for reads, so that a slow query holds up no write."""

    def __init__(self, path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self.path = path
        self._file, self._writer, self._reader = path.stat(), writer, reader
        self._writing, self._reading = trio.CapacityLimiter(1), trio.CapacityLimiter(1)
        self._lock_waits_lost = 0
        self.damage: str | None = None

    async def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction. Raises NRY-0012 if the store refuses it."""
        lost_before = self._lock_waits_lost

        def transact() -> T:
            # Writes that are queued share one wait for another program's lock, or the waits would add up.
            if self._lock_waits_lost != lost_before:
                raise sqlite3.OperationalError("database is locked")
            self.check_place()
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    return work(self._writer)
            except sqlite3.OperationalError as error:
                self._lock_waits_lost += _code_of(error) == sqlite3.SQLITE_BUSY
                if _code_of(error) == sqlite3.SQLITE_FULL:
                    # The write that failed still holds its space there, which a smaller one could use.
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

    def check_place(self) -> None:
        """Raises NRY-0012 if the file has gone, since no later host would find what was written to it."""
        if not (self.damage or is_still_at(self.path, self._file)):
            # The log completes a file that was moved away, and would corrupt one that was put in its place.
            self._empty_log()
            self.damage = f"The store {self.path} was deleted or replaced. Run: narya restart"
        if self.damage:
            raise NaryaError(Problem.STORE_REFUSED, self.damage)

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
        except (sqlite3.DatabaseError, *_GARBLED) as error:
            raise NaryaError(Problem.BAD_STORE, self._diagnose(error, "cannot be read")) from error

    def _diagnose(self, error: Exception, failure: str) -> str:
        """Once damage has been seen, nothing more is written, so that what is left can be rescued."""
        if isinstance(error, _GARBLED) or _code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            self.damage = (
                f"The store {self.path} is damaged. Run `narya stop`, and move it aside {_WITH_LOG}."
            )
            return self.damage
        return f"The store {self.path} {failure}: {error}. Check the disk's space and permissions."


def _code_of(error: Exception) -> int:
    """The primary code, or 0 for an error that SQLite did not raise."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def open_store(path: Path, migrations: Sequence[str] = MIGRATIONS) -> Iterator[Store]:
    """Open or create the store in the newest format. A file that cannot be used is left as it is."""
    store = None
    with ExitStack() as stack:
        try:
            # SQLite would create it by the umask. Its side files copy this one's mode.
            os.close(open_private(path, os.O_CREAT | os.O_RDWR))
            writer = _connect(path, "rw")
            stack.callback(lambda: _close_writer(path, writer, is_sound=bool(store and not store.damage)))
            _migrate(path, writer, migrations)
            reader = stack.enter_context(closing(_connect(path, "ro")))
            # The usual error for garbled text quotes it, and it may be a token.
            reader.text_factory = bytes.decode
            store = Store(path, writer, reader)
        except (OSError, sqlite3.OperationalError) as error:
            raise _unusable(path, f"{error}. Check the disk's space and permissions") from error
        except (sqlite3.DatabaseError, *_GARBLED) as error:
            cause = f"it is damaged, or no database. Move it aside {_WITH_LOG}, to start with an empty store"
            raise _unusable(path, cause) from error
        try:
            yield store
        finally:
            with suppress(NaryaError):
                store.check_place()


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.as_uri()}?mode={mode}"
    return sqlite3.connect(
        address, uri=True, timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False
    )


def _close_writer(path: Path, writer: sqlite3.Connection, *, is_sound: bool) -> None:
    """The last connection to close copies the log into the file, unless it is a read-only one."""
    with closing(writer), suppress(OSError, sqlite3.DatabaseError):
        if not is_sound and Path(f"{path}-wal").stat().st_size:
            with closing(_connect(path, "ro")) as last, closing(writer):
                last.execute("PRAGMA user_version")


def _migrate(path: Path, database: sqlite3.Connection, migrations: Sequence[str]) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (application,) = database.execute("PRAGMA application_id").fetchone()
    is_new = not (application or version or database.execute("SELECT 1 FROM sqlite_master").fetchall())
    if application != _APPLICATION_ID and not is_new:
        raise _unusable(path, f"it is another program's database. Move it aside {_WITH_LOG}")
    if version > len(migrations):
        raise _unusable(
            path,
            f"a newer Narya wrote it in format {version}, and this one reads up to {len(migrations)}. "
            "Upgrade Narya",
        )
    if is_new:
        database.execute("PRAGMA auto_vacuum = INCREMENTAL")
    database.execute("PRAGMA journal_mode = WAL")
    # With a write-ahead log, this survives a crash of the host and spares each commit a wait for the disk.
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("PRAGMA secure_delete = ON")
    database.execute("PRAGMA journal_size_limit = 8388608")
    for number, script in enumerate(migrations[version:], start=version + 1):
        database.executescript(
            f"BEGIN IMMEDIATE; {script}; PRAGMA application_id = {_APPLICATION_ID};"
            f"PRAGMA user_version = {number}; COMMIT"
        )


def _unusable(path: Path, cause: str) -> NaryaError:
    return NaryaError(Problem.BAD_STORE, f"The store {path} cannot be opened: {cause}.")
