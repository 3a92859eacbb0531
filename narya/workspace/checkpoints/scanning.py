"""A walk over a workspace that finds what differs from its index, and reads no file but `.gitignore`."""

import os
import stat
import time
from collections.abc import Mapping, Sequence, Set

from attrs import Factory, define

from narya.workspace.checkpoints import limits
from narya.workspace.checkpoints.ignoring import (
    MARKERS,
    NEVER_SOURCE,
    IgnoreFile,
    Rules,
    is_ignored,
    read_ignore_file,
)
from narya.workspace.checkpoints.limits import LimitError
from narya.workspace.checkpoints.watching import Watch

# The stamp of a file that has to be read again at the next scan.
UNSURE = 0
# How far a file's time may lag the clock, where it is finer than a second.
TICK_NS = 25_000_000

_SECOND = 1_000_000_000
_SPECIAL = MARKERS | {".git", ".gitignore"}
_TO_LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def stamp_of(status: os.stat_result) -> int:
    """Changes when the file does. What a folder holds is no part of it."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def may_change_unseen(status: os.stat_result, now_ns: int) -> bool:
    """Whether a further write could fall in the same tick of the file system's clock."""
    tick = TICK_NS if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return not stat.S_ISDIR(status.st_mode) and status.st_ctime_ns + tick > now_ns


def check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise LimitError(f"copying the folder's files took over {limits.SCAN_SECONDS:g} s")


@define
class Scan:
    root: str
    stamps: Mapping[str, int]
    tracked: Set[str]
    narya_home: str
    # As they were when the running turns began. Changing `.gitignore` hides nothing from its own turn.
    earlier_rules: Sequence[Rules]
    # While a command runs, a folder that is in the index stays there.
    keeps_folders: bool
    watch: Watch

    # The paths whose stamps differ, and None for those that are gone.
    differing: dict[str, os.stat_result | None] = Factory(dict)
    # What is in these, or at them, is not known.
    skipped: set[str] = Factory(set)
    rules: dict[str, IgnoreFile] = Factory(dict)
    # Each folder that was entered, and whether only its tracked files are covered.
    _folders: dict[str, bool] = Factory(dict)
    _seen: set[str] = Factory(set)

    def run(self, deadline: float) -> None:
        """Raises `LimitError`."""
        folders = [(self.root, False)]
        while folders:
            check_time(deadline)
            folder, only_tracked = folders.pop()
            try:
                descriptor = os.open(folder, _TO_LIST)
                try:
                    folders += self._visit(folder, descriptor, only_tracked, deadline)
                finally:
                    os.close(descriptor)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                if folder == self.root:
                    raise LimitError(f"the folder cannot be read: {error.strerror}") from error
                self.skipped.add(folder)
        self.differing.update((path, None) for path in self.stamps if path not in self._seen)
        self._seen = set()

    def holds_for(self, tracked: Set[str], rules: Sequence[Rules], changed: Set[str]) -> bool:
        """Whether another scan would leave out the same, and differ only in small files at these paths."""
        return (
            tracked is self.tracked
            and all(each in (self.rules, *self.earlier_rules) for each in rules)
            and len(self.stamps) + len(self.skipped) + len(changed) <= limits.FILES
            and len(changed) * limits.IGNORED_FILE_BYTES <= limits.SCAN_BYTES
            and all(map(self._is_ordinary, changed))
        )

    def _is_ordinary(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if (
            self._folders.get(folder, True)
            or path in self._folders
            or path in self.skipped
            or name in _SPECIAL
        ):
            return False
        try:
            status = os.lstat(path)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        is_small = status.st_size <= limits.IGNORED_FILE_BYTES
        return is_small and status.st_nlink == 1 and not stat.S_ISDIR(status.st_mode)

    def most_bytes(self, path: str, status: os.stat_result) -> int:
        """The size up to which the file is copied."""
        is_large = status.st_size > limits.IGNORED_FILE_BYTES
        if is_large and path not in self.tracked and self._is_ignored(path, is_folder=False):
            return limits.IGNORED_FILE_BYTES
        return limits.FILE_BYTES

    def _visit(
        self, folder: str, descriptor: int, only_tracked: bool, deadline: float
    ) -> list[tuple[str, bool]]:
        self.watch.add(folder, os.fstat(descriptor).st_dev)
        entries = self._list(descriptor)
        if not MARKERS.isdisjoint(entries) and folder != self.root and self._may_skip(folder):
            if folder not in self.tracked:
                self._seen.remove(folder)
                self.differing.pop(folder, None)
                self.skipped.add(folder)
                return []
            only_tracked = True
        self._folders[folder] = only_tracked
        if entries.pop(".git", None):
            self.skipped.add(f"{folder}/.git")
        if ".gitignore" in entries:
            self.rules[folder] = read_ignore_file(f"{folder}/.gitignore")
        below = []
        stamps, seen = self.stamps, self._seen
        for name, entry in entries.items():
            path = f"{folder}/{name}"
            is_folder = entry.is_dir(follow_symlinks=False)
            ignored = only_tracked or (
                is_folder and (name in NEVER_SOURCE or self._is_ignored(path, is_folder=True))
            )
            if (ignored and path not in self.tracked and self._may_skip(path)) or path == self.narya_home:
                self.skipped.add(path)
                continue
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            seen.add(path)
            if stamps.get(path) != stamp_of(status):
                self.differing[path] = status
            if is_folder:
                below.append((path, ignored))
            elif status.st_nlink > 1:
                self.watch.add(path, status.st_dev)
            if not len(seen) % 1024:
                check_time(deadline)
        return below

    def _list(self, descriptor: int) -> dict[str, os.DirEntry[str]]:
        entries = {}
        room = limits.FILES - len(self._seen) - len(self.skipped)
        with os.scandir(descriptor) as listing:
            for entry in listing:
                entries[entry.name] = entry
                if len(entries) > room:
                    raise LimitError(f"the folder has over {limits.FILES:,} files")
        return entries

    def _may_skip(self, path: str) -> bool:
        if is_kept := self.keeps_folders and path in self.stamps:
            # The next scan has work to do even if nothing changes.
            self.watch.close()
        return not is_kept

    def _is_ignored(self, path: str, *, is_folder: bool) -> bool:
        return all(
            is_ignored(rules, path, is_folder=is_folder) for rules in (self.rules, *self.earlier_rules)
        )
