"""The SQLite file that holds contents, indexes and each turn's changes. Every method blocks."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from narya.errors import NaryaError, Problem
from narya.home import Home, open_private
from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.states import ABSENT, Change, Doubt, State, digest_of

_FULL = "the disk or the store of checkpoints is full"
_NUMBER = "SELECT number FROM turns WHERE session = ? AND id = ?"
_PAGE_BYTES = 4096
# Paths are blobs, since they need not be UTF-8.
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = {40 * limits.MB};
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = FAST;
PRAGMA cache_size = -16000;
PRAGMA wal_autocheckpoint = 8000;
PRAGMA temp_store = MEMORY;
BEGIN;
CREATE TABLE IF NOT EXISTS contents (digest BLOB PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS workspaces (id INTEGER PRIMARY KEY, root BLOB UNIQUE, skipped BLOB, used REAL);
CREATE TABLE IF NOT EXISTS files (
    workspace INTEGER, path BLOB, stamp INTEGER, mode INTEGER, digest BLOB, fingerprint TEXT, inode TEXT,
    PRIMARY KEY (workspace, path)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS turns (
    number INTEGER PRIMARY KEY, session TEXT, id TEXT, root BLOB, made REAL,
    undoes TEXT, undone INTEGER DEFAULT 0, pruned INTEGER DEFAULT 0, UNIQUE (session, id)
);
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY, turn INTEGER, path BLOB, doubt TEXT,
    old_mode INTEGER, old_digest BLOB, old_fingerprint TEXT, old_inode TEXT,
    new_mode INTEGER, new_digest BLOB, new_fingerprint TEXT, new_inode TEXT
);
CREATE INDEX IF NOT EXISTS changes_by_turn ON changes (turn);
COMMIT;
"""


class Turn(NamedTuple):
    """A turn or an undo."""

    session: str
    id: str
    # The workspace, or empty.
    root: str
    undoes: str | None = None
    undone: bool = False
    pruned: bool = False


class Store:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = home.checkpoints / "checkpoints.db"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One that is opened inside another is part of it."""
        with self._lock:
            try:
                database = self._connect()
                if database.in_transaction:
                    yield database
                    return
                with database:
                    database.execute("BEGIN")
                    yield database
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    raise LimitError(_FULL) from error
                raise self.damaged(str(error)) from error

    def damaged(self, cause: str) -> NaryaError:
        return NaryaError(
            Problem.BAD_STORE,
            f"The store of checkpoints cannot be used: {cause}. To start afresh, with nothing to undo, "
            f"stop the host and delete {self.home.checkpoints}.",
        )

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            try:
                self.home.checkpoints.mkdir(mode=0o700, exist_ok=True)
                # SQLite gives its other files the mode of this one.
                if not self.path.exists():
                    os.close(open_private(self.path, os.O_CREAT))
            except OSError as error:
                raise self.home.unwritable(error) from error
            database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            database.executescript(f"{_SCHEMA} PRAGMA max_page_count = {limits.STORE_BYTES // _PAGE_BYTES};")
            self._connection = database
        return self._connection

    def size(self) -> int:
        with self.transaction() as database:
            return int(database.execute("PRAGMA page_count").fetchone()[0]) * _PAGE_BYTES

    def check_room(self, size: int) -> None:
        """Raises `LimitError` unless there is room for a file's content, and as much again after a write."""
        room = min(limits.STORE_BYTES - self.size(), shutil.disk_usage(self.path).free)
        if room < 2 * size + limits.MB:
            raise LimitError(_FULL)

    def keep(self, contents: Mapping[bytes, bytes]) -> None:
        """Refer to them in the same transaction, or they may be pruned."""
        with self.transaction() as database:
            database.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items())

    def has(self, digest: bytes) -> bool:
        with self.transaction() as database:
            return bool(database.execute("SELECT 1 FROM contents WHERE digest = ?", [digest]).fetchone())

    def content(self, digest: bytes) -> bytes:
        with self.transaction() as database:
            row = database.execute("SELECT content FROM contents WHERE digest = ?", [digest]).fetchone()
        if not row or not isinstance(row[0], bytes) or digest_of(row[0]) != digest:
            raise self.damaged("the copy of a file is missing or damaged")
        return row[0]

    def record(self, turn: Turn, changes: Iterable[Change]) -> None:
        rows = [(os.fsencode(c.path), c.doubt and c.doubt.name, *c.before, *c.after) for c in changes]
        if not rows:
            return
        with self.transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO turns (session, id, root, made, undoes) VALUES (?, ?, ?, ?, ?)",
                [turn.session, turn.id, os.fsencode(turn.root), time.time(), turn.undoes],
            )
            (number,) = database.execute(_NUMBER, turn[:2]).fetchone()
            database.executemany(f"INSERT INTO changes VALUES (NULL, {number}{', ?' * 10})", rows)

    def record_for_now(self, turn: Turn, change: Change) -> int:
        """The number to pass to `withdraw`."""
        with self.transaction() as database:
            self.record(turn, [change])
            return int(database.execute("SELECT last_insert_rowid()").fetchone()[0])

    def withdraw(self, number: int) -> None:
        with self.transaction() as database:
            database.execute("DELETE FROM changes WHERE id = ?", [number])

    def turns(self, session: str) -> list[Turn]:
        """Oldest first."""
        with self.transaction() as database:
            rows = database.execute(
                "SELECT id, root, undoes, undone, pruned FROM turns WHERE session = ? ORDER BY number",
                [session],
            )
            return [Turn(session, name, os.fsdecode(root), *rest) for name, root, *rest in rows]

    def changes(self, turn: Turn) -> list[Change]:
        """In the order in which they were made."""
        with self.transaction() as database:
            rows = database.execute(
                "SELECT changes.* FROM changes JOIN turns ON turn = number "
                "WHERE session = ? AND turns.id = ? ORDER BY changes.id",
                turn[:2],
            ).fetchall()
        return [
            Change(os.fsdecode(row[2]), State(*row[4:8]), State(*row[8:]), row[3] and Doubt[row[3]])
            for row in rows
        ]

    def forget(self, turn: Turn) -> None:
        with self.transaction() as database:
            (number,) = database.execute(_NUMBER, turn[:2]).fetchone()
            database.execute("DELETE FROM changes WHERE turn = ?", [number])
            database.execute("DELETE FROM turns WHERE number = ?", [number])

    def set_undone(self, turn: Turn, undone: bool) -> None:
        with self.transaction() as database:
            database.execute("UPDATE turns SET undone = ? WHERE session = ? AND id = ?", [undone, *turn[:2]])

    def open_index(self, root: str) -> tuple[int, dict[str, int], set[str]]:
        """The index's number, the stamp of each path in it, and the paths that the last scan skipped."""
        name = os.fsencode(root)
        with self.transaction() as database:
            database.execute("INSERT OR IGNORE INTO workspaces VALUES (NULL, ?, x'', ?)", [name, time.time()])
            number, skipped = database.execute(
                "SELECT id, skipped FROM workspaces WHERE root = ?", [name]
            ).fetchone()
            rows = database.execute("SELECT path, stamp FROM files WHERE workspace = ?", [number])
            stamps = {os.fsdecode(path): stamp for path, stamp in rows}
        return number, stamps, set(filter(None, os.fsdecode(skipped).split("\0")))

    def indexed(self, index: int, path: str) -> State:
        with self.transaction() as database:
            row = database.execute(
                "SELECT mode, digest, fingerprint, inode FROM files WHERE workspace = ? AND path = ?",
                [index, os.fsencode(path)],
            ).fetchone()
        return State(*row) if row else ABSENT

    def update_index(self, index: int, entries: Iterable[tuple[str, int, State]]) -> None:
        rows = [(index, os.fsencode(path), stamp, *state) for path, stamp, state in entries]
        with self.transaction() as database:
            database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", (r for r in rows if r[3]))
            database.executemany(
                "DELETE FROM files WHERE workspace = ? AND path = ?", (r[:2] for r in rows if not r[3])
            )
            database.execute("UPDATE workspaces SET used = ? WHERE id = ?", [time.time(), index])

    def set_skipped(self, index: int, skipped: Iterable[str]) -> None:
        with self.transaction() as database:
            names = os.fsencode("\0".join(skipped))
            database.execute("UPDATE workspaces SET skipped = ? WHERE id = ?", [names, index])
