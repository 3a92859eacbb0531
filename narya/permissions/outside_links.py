"""What to keep read-only, so that a command cannot write outside its workspace through a hard link.

Everything here blocks.
"""

import os
import stat
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from attrs import Factory, evolve, frozen

from narya.permissions.hard_links import FileId, id_of

SECONDS = 10.0
# Each is a mount, and so adds to the time that a command takes to start.
MOST_PATHS = 100
# A link that is made outside changes no folder inside. So files are looked at again, in 1% of the time.
_PAUSE_PER_SECOND_OF_LOOKING = 100
# A folder that changed this recently could change again, and keep its time.
_TICK_NS = 2_000_000_000
_PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages"})
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp")

_Stamp = tuple[int, int] | None


@frozen
class LinkedPaths:
    # Files, and folders that stand for the many such files in them.
    read_only: Sequence[str] = ()
    # Folders inside those that hold no such file, and stay writable. They need not exist.
    caches: Sequence[str] = ()
    # A clause that says why `read_only` is incomplete.
    problem: str | None = None
    found_at: float = Factory(time.monotonic)

    def for_install(self, root: str) -> "LinkedPaths":
        """Leaves out the folders of dependencies."""
        kept = [path for path in self.read_only if not _is_in_dependencies(root, path)]
        return evolve(self, read_only=kept, caches=())


class _Listing(NamedTuple):
    stamp: _Stamp
    folders: Sequence[str]
    # The files that have several names, and how many.
    linked: Sequence[tuple[str, FileId, int]]


class OutsideLinks:
    """Remembers one workspace's folders, and lists again those that have changed."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._listings: dict[str, _Listing] = {}
        # Read-only folders of packages, each with its caches. There is no need to look inside.
        self._settled: dict[str, tuple[_Stamp, list[str]]] = {}
        self._found: set[str] = set()
        self._next_look = 0.0
        self._is_stale = False
        # Whether every listing was made since a search last ended.
        self._is_afresh = True

    def forget(self) -> None:
        """For after a command that could have linked any file. It does not block."""
        self._is_stale = True

    def find(self, excluded: Collection[str]) -> LinkedPaths:
        """A name in an `excluded` path counts as outside."""
        deadline = time.monotonic() + SECONDS
        with suppress(TimeoutError), self._lock:
            return self._cover(self._look(set(excluded), deadline))
        return LinkedPaths(problem=f"the search for them took over {SECONDS:g} s")

    def _look(self, excluded: set[str], deadline: float) -> set[str]:
        began = time.monotonic()
        if self._is_stale:
            self._start_afresh()
        if is_due := began > self._next_look:
            self._listings = {path: each for path, each in self._listings.items() if self._is_packages(path)}
            # If time runs out, the next search carries on from what was listed.
            self._next_look = began + SECONDS * _PAUSE_PER_SECOND_OF_LOOKING
        found = self._walk(excluded, deadline)
        if not self._is_afresh and not found <= self._found:
            # The file's other name may be in a folder that has not changed.
            self._start_afresh()
            found = self._walk(excluded, deadline)
        self._is_afresh = False
        if is_due:
            self._next_look = began + (time.monotonic() - began) * _PAUSE_PER_SECOND_OF_LOOKING
        return found

    def _start_afresh(self) -> None:
        self._is_stale, self._is_afresh, self._listings, self._settled = False, True, {}, {}

    def _walk(self, excluded: set[str], deadline: float) -> set[str]:
        found, visited, linked = set[str](), {}, list[tuple[str, FileId, int]]()
        folders = [self._root]
        for folder in folders:
            _check_time(deadline)
            if folder in excluded:
                continue
            try:
                stamp = _stamp(folder)
                if stamp and folder in self._settled and self._settled[folder][0] == stamp:
                    found.add(folder)
                    continue
                listing = self._listings.get(folder)
                if not (listing and stamp and listing.stamp == stamp):
                    listing = self._listings[folder] = _list(folder, stamp, deadline)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except TimeoutError:
                raise
            except OSError:
                # A command could unlock it, and write to what it holds.
                found.add(folder)
                continue
            visited[folder] = listing
            folders += listing.folders
            linked += (each for each in listing.linked if each[0] not in excluded)
        self._listings = visited
        names = Counter(file for _, file, _ in linked)
        outside = {file for _, file, count in linked if count > names[file]}
        return found.union(path for path, file, _ in linked if file in outside)

    def _cover(self, found: set[str]) -> LinkedPaths:
        if self._root in found:
            return LinkedPaths(problem="the workspace cannot be listed")
        groups = _split(self._root, found)
        pending = list(groups)
        # A folder gives way to what is in it while there is room, so that other files stay writable.
        for folder in pending:
            if groups[folder] != [folder]:
                parts = _split(folder, groups[folder])
                has_room = len(groups) + len(parts) - 1 <= MOST_PATHS
                if len(parts) == 1 or (has_room and not self._is_packages(folder)):
                    del groups[folder]
                    groups |= parts
                    pending += parts
        self._settled = {
            folder: (self._listings[folder].stamp, _caches_in(folder, inside))
            for folder, inside in groups.items()
            if folder in self._listings and self._is_packages(folder)
        } | {folder: each for folder, each in self._settled.items() if folder in found and folder in groups}
        self._found = found | self._settled.keys()
        largest = sorted(groups, key=lambda path: (path not in self._settled, -len(groups[path]), path))
        return LinkedPaths(
            largest[:MOST_PATHS],
            [cache for _, caches in self._settled.values() for cache in caches],
            "there are too many to keep read-only" if len(groups) > MOST_PATHS else None,
        )

    def _is_packages(self, path: str) -> bool:
        return not _PACKAGE_FOLDERS.isdisjoint(path.removeprefix(self._root).split("/"))


def _check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def _stamp(folder: str) -> _Stamp:
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode):
        raise NotADirectoryError
    return (status.st_ino, status.st_ctime_ns) if status.st_ctime_ns + _TICK_NS < time.time_ns() else None


def _list(folder: str, stamp: _Stamp, deadline: float) -> _Listing:
    folders, linked = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            _check_time(deadline)
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if status.st_nlink > 1:
                    linked.append((entry.path, id_of(status), status.st_nlink))
    return _Listing(stamp, folders, linked)


def _split(folder: str, paths: Iterable[str]) -> dict[str, list[str]]:
    """The paths, by the entry of the folder that holds them."""
    groups, start = defaultdict(list), len(folder) + 1
    for path in paths:
        end = path.find("/", start)
        groups[path if end < 0 else path[:end]].append(path)
    return dict(groups)


def _caches_in(folder: str, linked: Iterable[str]) -> list[str]:
    if not folder.endswith("/node_modules"):
        return []
    taken = _split(folder, linked)
    return [cache for name in _NODE_CACHES if (cache := f"{folder}/{name}") not in taken]


def _is_in_dependencies(root: str, path: str) -> bool:
    while len(path) > len(root):
        folder, _, name = path.rpartition("/")
        if name in _PACKAGE_FOLDERS or any(os.path.exists(f"{path}/{each}") for each in _ENVIRONMENT_MARKERS):
            return True
        path = folder
    return False
