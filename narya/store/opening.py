"""Opening the store in the newest format, and closing it."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from narya.errors import NaryaError, Problem
from narya.home import open_private
from narya.store.database import GARBLED, LOCK_WAIT, WITH_LOG, Store, log_of
from narya.store.migrations import MIGRATIONS

_APPLICATION_ID = int.from_bytes(b"Nrya")


@contextmanager
def open_store(path: Path, migrations: Sequence[str] = MIGRATIONS) -> Iterator[Store]:
    """Open or create the store in the newest format. A file that cannot be used is left as it is."""
    store = None
    with ExitStack() as stack:
        try:
            if _size_of(log_of(path)) and not _size_of(path):
                # SQLite would delete the log, and with it the latest records of a store that was moved.
                raise _unusable(
                    path, "it is gone, but its -wal file is not. Put it back, or move that aside too"
                )
            # SQLite would create the file by the umask. Its side files take the mode that we give it.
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
        except (sqlite3.DatabaseError, *GARBLED) as error:
            cause = f"it is damaged, or no database. Move it aside {WITH_LOG}, to start with an empty store"
            raise _unusable(path, cause) from error
        try:
            yield store
        finally:
            store.finish()


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.as_uri()}?mode={mode}"
    return sqlite3.connect(
        address, uri=True, timeout=LOCK_WAIT, isolation_level=None, check_same_thread=False
    )


def _close_writer(path: Path, writer: sqlite3.Connection, *, is_sound: bool) -> None:
    """The last connection to close copies the log into the file, unless it is a read-only one."""
    with closing(writer), suppress(OSError, sqlite3.DatabaseError):
        if not is_sound and _size_of(log_of(path)):
            with closing(_connect(path, "ro")) as last, closing(writer):
                last.execute("PRAGMA user_version")


def _migrate(path: Path, database: sqlite3.Connection, migrations: Sequence[str]) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (application,) = database.execute("PRAGMA application_id").fetchone()
    is_new = not (application or version or database.execute("SELECT 1 FROM sqlite_master").fetchall())
    if application != _APPLICATION_ID and not is_new:
        raise _unusable(path, f"it is another program's database. Move it aside {WITH_LOG}")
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
