"""A workspace's files as they were at the last scan."""

import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager

from narya.permissions.locations import is_within
from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.commands import Command, attribute
from narya.workspace.checkpoints.ignoring import CACHES, Rules, Tracked
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.scanning import (
    TICK_NS,
    UNSURE,
    Scan,
    check_time,
    may_change_unseen,
    stamp_of,
)
from narya.workspace.checkpoints.states import (
    ABSENT,
    UNKNOWN,
    Change,
    Doubt,
    State,
    StateReader,
    folders_above,
    state_of,
)
from narya.workspace.checkpoints.store import Store, Turn
from narya.workspace.checkpoints.watching import Watch
from narya.workspace.inotify import Inotify

# One transaction holds the store for every session, so it is kept short.
_BATCH_FILES = 2000
_BATCH_BYTES = 8 * limits.MB


class Index:
    """Its methods block, and raise `LimitError` or `NaryaError`."""

    def __init__(
        self, store: Store, inotify: Inotify, root: str, is_being_written: Callable[[str], bool]
    ) -> None:
        self.root = root
        self.tracked = Tracked()
        self.commands: set[Command] = set()
        # The commands since the last whole scan, each with the time at which it was last seen running.
        self.unchecked: dict[Command, int] = {}
        self.used = time.time()
        self.scan_seconds = 0.0
        self._store, self._inotify = store, inotify
        self._is_being_written = is_being_written
        self._narya_home = os.path.realpath(store.home.path)
        self._lock = threading.RLock()
        self._number: int | None = None
        self._stamps: dict[str, int] = {}
        self._skipped: set[str] = set()
        self._last_scan: Scan | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=limits.SCAN_SECONDS):
            raise LimitError("another scan of the folder is taking too long")
        try:
            yield
        finally:
            self._lock.release()

    def unload(self) -> None:
        with self.locked():
            self._number, self._stamps, self._skipped = None, {}, set()
            self._forget_scan()
            self.unchecked.clear()
            if not self.commands:
                self.tracked = Tracked()

    def catch_up(self, turn_rules: Rules | None = None) -> None:
        """As `scan`, but where it can, it looks only at the paths that the kernel says have changed."""
        with self.locked():
            last, rules = self._last_scan, self._earlier_rules(turn_rules)
            if not (last and last.holds_for(self.tracked.paths, rules, changed := last.watch.changed())):
                self.scan(turn_rules)
                return
            last.watch.forget(changed)
            self.unchecked.update(dict.fromkeys(self._running(), time.time_ns()))
            try:
                self.refresh(changed)
            except BaseException:
                self._forget_scan()
                raise

    def scan(self, turn_rules: Rules | None = None) -> Rules:
        """Bring all of it up to date. What differs is put down to the commands that are running."""
        began = time.monotonic()
        with self.locked():
            number, running, earlier = self._load(), self._running(), self._earlier_rules(turn_rules)
            watch, tracked = Watch(self._inotify, self.root), self.tracked.paths
            scan = Scan(self.root, self._stamps, tracked, self._narya_home, earlier, bool(running), watch)
            try:
                scan.run(began + limits.SCAN_SECONDS)
                self._take(scan, number, running, began + limits.SCAN_SECONDS)
            except BaseException:
                watch.close()
                raise
            finally:
                # This comes after the scan, which then shares the kernel's watches that are there.
                self._forget_scan()
            scan.differing.clear()
            self.unchecked.clear()
            self._last_scan, self.scan_seconds = scan, time.monotonic() - began
            return scan.rules

    def _take(self, scan: Scan, number: int, running: Sequence[Command], deadline: float) -> None:
        sizes = _sizes_to_copy(scan)
        if sum(sizes.values()) > limits.SCAN_BYTES:
            if not running:
                raise LimitError(
                    f"the folder has over {limits.SCAN_BYTES // limits.MB:,} MB of files to copy"
                )
            # The rest is left for the next scan.
            scan.watch.close()
        noticed = self._last_scan.watch.changed() if self._last_scan and self.unchecked else {self.root}
        by_commands = defaultdict[tuple[Command, ...], dict[str, os.stat_result | None]](dict)
        for path, status in scan.differing.items():
            # A change that gave no notice is the work of the commands that were running when it was made.
            is_unnoticed = self.root not in noticed and not _is_in(path, noticed)
            earlier = self._running_at(status.st_ctime_ns) if status and is_unnoticed else ()
            by_commands[earlier or tuple(running)][path] = status
        for commands, differing in by_commands.items():
            self._update(differing, sizes, self._skipped | scan.skipped, commands, deadline)
        if scan.skipped != self._skipped:
            self._record_losses(scan.skipped, running)
            self._store.set_skipped(number, scan.skipped)
            self._skipped = scan.skipped

    def _running_at(self, file_time_ns: int) -> tuple[Command, ...]:
        seen = self.unchecked.items()
        return tuple(each for each, last in seen if each.started_ns - TICK_NS <= file_time_ns <= last)

    def _earlier_rules(self, turn_rules: Rules | None) -> list[Rules]:
        return [each for each in (turn_rules, *(c.rules for c in self._running())) if each is not None]

    def _forget_scan(self) -> None:
        if self._last_scan:
            self._last_scan.watch.close()
        self._last_scan = None

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """As `scan`, for some paths. With None, for those that are in the index."""
        deadline = time.monotonic() + limits.SCAN_SECONDS
        with self.locked():
            self._load()
            differing: dict[str, os.stat_result | None] = {}
            for path in self._stamps if paths is None else filter(self._covers, paths):
                check_time(deadline)
                try:
                    status = os.lstat(path)
                except (FileNotFoundError, NotADirectoryError):
                    status = None
                except OSError:
                    continue
                if self._stamps.get(path) != (status and stamp_of(status)):
                    differing[path] = status
            if any(status and stat.S_ISDIR(status.st_mode) for status in differing.values()):
                # A folder that the last scan did not enter is not watched.
                self._forget_scan()
            sizes = {path: s.st_size for path, s in differing.items() if s and s.st_size <= limits.FILE_BYTES}
            self._update(differing, sizes, self._skipped, self._running(), deadline)

    def _record_losses(self, skipped: Set[str], running: Sequence[Command]) -> None:
        """Paths that were left out of the index and are gone, so that undo can say what it cannot restore."""
        changes: dict[Turn, list[Change]] = {command.turn: [] for command in running}
        for command in running:
            command.made_uncovered |= skipped - self._skipped
        for path in self._skipped - skipped:
            if os.path.basename(path) in CACHES or _is_in(path, skipped) or os.path.lexists(path):
                continue
            losers = [command for command in running if path not in command.made_uncovered]
            for turn, change in attribute(losers, Change(path, UNKNOWN, ABSENT, Doubt.NOT_COVERED)).items():
                changes[turn].append(change)
        for turn, lost in changes.items():
            self._store.record(turn, lost)

    def _covers(self, path: str) -> bool:
        return path != self.root and is_within(path, self.root) and not _is_in(path, self._skipped)

    def _running(self) -> list[Command]:
        return [command for command in tuple(self.commands) if command.running]

    def _load(self) -> int:
        self.used = time.time()
        if self._number is None:
            self._number, self._stamps, self._skipped = self._store.open_index(self.root)
        return self._number

    def _update(
        self,
        differing: Mapping[str, os.stat_result | None],
        sizes: Mapping[str, int],
        skipped: Set[str],
        running: Sequence[Command],
        deadline: float,
    ) -> None:
        batch: list[tuple[str, int, State]] = []
        contents: dict[bytes, bytes] = {}
        batch_bytes = 0
        # What was there before comes first, in case the time or the room runs out.
        paths = sorted(differing, key=lambda path: path not in self._stamps)
        for path, stamp, state, content in _read(paths, differing, sizes):
            batch.append((path, stamp, state))
            if content is not None:
                contents[state.digest] = content
                batch_bytes += len(content)
            if len(batch) >= _BATCH_FILES or batch_bytes >= _BATCH_BYTES:
                self._commit(batch, contents, skipped, running)
                batch, contents, batch_bytes = [], {}, 0
                check_time(deadline)
        self._commit(batch, contents, skipped, running)

    def _commit(
        self,
        batch: Sequence[tuple[str, int, State]],
        contents: Mapping[bytes, bytes],
        skipped: Set[str],
        running: Sequence[Command],
    ) -> None:
        number, entries = self._load(), []
        changes: dict[Turn, list[Change]] = {command.turn: [] for command in running}
        for path, stamp, new in batch:
            old = self._store.indexed(number, path) if path in self._stamps else ABSENT
            if new == old and self._stamps.get(path, UNSURE) == UNSURE:
                continue
            entries.append((path, stamp, new))
            # A path that comes into view or leaves it was not made or deleted.
            is_known = (old.mode and new.mode) or not _is_in(path, skipped)
            if running and is_known and not new.matches(old) and not self._is_being_written(path):
                for turn, change in attribute(running, Change(path, old, new)).items():
                    changes[turn].append(change)
        if entries:
            with self._store.transaction():
                self._store.keep({s.digest: contents[s.digest] for _, _, s in entries if s.digest})
                self._store.update_index(number, entries)
                for turn, made in changes.items():
                    self._store.record(turn, made)
        for path, stamp, new in batch:
            if new.mode:
                self._stamps[path] = stamp
            else:
                self._stamps.pop(path, None)


def _read(
    paths: Iterable[str], statuses: Mapping[str, os.stat_result | None], sizes: Mapping[str, int]
) -> Iterator[tuple[str, int, State, bytes | None]]:
    """Each path's stamp, state and content. Only the files in `sizes` are copied, as far as there is room."""
    room = limits.SCAN_BYTES
    with StateReader() as reader:
        for path in paths:
            if not (status := statuses[path]):
                yield path, UNSURE, ABSENT, None
                continue
            fits = sizes.get(path, 0) <= room
            stamp = stamp_of(status) if fits and not may_change_unseen(status, time.time_ns()) else UNSURE
            try:
                state, content = reader.read(path, limits.FILE_BYTES if fits and path in sizes else -1)
            except OSError:
                # Left out of the index, it would later seem to have been made by a command.
                stamp, state, content = UNSURE, state_of(status), None
            room -= len(content or b"")
            yield path, stamp, state, content


def _sizes_to_copy(scan: Scan) -> dict[str, int]:
    return {
        path: status.st_size
        for path, status in scan.differing.items()
        if status and stat.S_ISREG(status.st_mode) and status.st_size <= scan.most_bytes(path, status)
    }


def _is_in(path: str, folders: Set[str]) -> bool:
    return path in folders or not folders.isdisjoint(folders_above(path))
