"""Looking at the disk in a way that tells, later, whether anything that was seen has changed.

Each path is watched before it is looked at, so no change falls between the two. A path that cannot be
watched has its status kept, to compare.
"""

import errno
import os
import stat
import time
from collections.abc import Callable
from itertools import islice

from narya.workspace.files import open_real
from narya.workspace.inotify import CONTENT, EVERY_NAME, NAMES, Inotify, Subscription

FILE_BYTES = 1024 * 1024
FOLDER_NAMES = 10_000
_MOST_LINKS = 40
# File systems round times, so a file that is written again this soon may keep its status.
_SETTLING_NS = 2 * 10**9


def version_of(status: os.stat_result) -> object:
    """What differs once a file or a folder's list has changed. A very recent one equals no other."""
    if abs(time.time_ns() - status.st_ctime_ns) < _SETTLING_NS:
        return object()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _identity_of(status: os.stat_result) -> object:
    # A new link often gets the inode of the one that it replaces.
    return version_of(status) if stat.S_ISLNK(status.st_mode) else (status.st_ino, status.st_mode)


class DiskView:
    """One scan's view. A path is real, with no link in it, unless it is given to `resolve`."""

    def __init__(self, inotify: Inotify) -> None:
        self._inotify, self._subscription = inotify, Subscription()
        self._statuses: dict[str, os.stat_result | OSError] = {}
        self._unwatched: dict[str, tuple[Callable[[os.stat_result], object], object]] = {}

    @property
    def size(self) -> int:
        return len(self._statuses)

    @property
    def is_watched(self) -> bool:
        return not self._unwatched

    def was_notified(self) -> bool:
        """This does not block."""
        self._inotify.drain()
        return self._subscription.has_changed

    def unwatched_differ(self) -> bool:
        return any(_summary(path, summarise) != seen for path, (summarise, seen) in self._unwatched.items())

    def close(self) -> None:
        """A scan that still runs finds nothing more."""
        self._inotify.close(self._subscription)

    def status(self, path: str) -> os.stat_result:
        """Of a link itself, if the last name is one. Raises `OSError`."""
        if self._subscription.is_closed:
            raise OSError(errno.ECANCELED, "the scan was cancelled")
        if path not in self._statuses:
            parent, name = os.path.split(path)
            if name and not self._watch(parent, NAMES, os.fsencode(name)):
                self._unwatched[path] = _identity_of, _summary(path, _identity_of)
            try:
                self._statuses[path] = os.lstat(path)
            except OSError as error:
                self._statuses[path] = error.with_traceback(None)
        if isinstance(status := self._statuses[path], OSError):
            raise OSError(status.errno, status.strerror)
        return status

    def kind(self, path: str) -> int | None:
        """Such as `stat.S_IFDIR`, or None if nothing can be found there."""
        try:
            return stat.S_IFMT(self.status(path).st_mode)
        except OSError:
            return None

    def resolve(self, path: str, folder: str = "/") -> str:
        """The real path of something that exists. Raises `OSError`."""
        real, names, links = "/" if path.startswith("/") else folder, path.split("/")[::-1], 0
        while names:
            if (name := names.pop()) == "..":
                real = os.path.dirname(real)
            elif name not in ("", "."):
                step = f"{real.rstrip('/')}/{name}"
                if not stat.S_ISLNK(self.status(step).st_mode):
                    real = step
                elif (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, "it is a link that loops")
                else:
                    target = os.readlink(step)
                    real = "/" if target.startswith("/") else real
                    names += target.split("/")[::-1]
        return real

    def names(self, folder: str) -> list[str]:
        """Sorted, with links last. Raises `OSError`."""
        self.follow(folder, NAMES)
        with os.scandir(folder) as listing:
            found = [(each.is_symlink(), each.name) for each in islice(listing, FOLDER_NAMES + 1)]
        if len(found) > FOLDER_NAMES:
            raise OSError(errno.EFBIG, f"it holds more than the limit of {FOLDER_NAMES:,} files")
        return [name for _, name in sorted(found)]

    def follow(self, path: str, events: int = CONTENT) -> None:
        """Notice any change to what it holds from now on, also one that is made through a hard link."""
        if not self._watch(path, events, EVERY_NAME):
            self._unwatched[path] = version_of, _summary(path, version_of)

    def read(self, path: str) -> bytes:
        """Raises `OSError`."""
        self.follow(path)
        with open_real(path) as (descriptor, status), open(descriptor, "rb", closefd=False) as file:
            if status.st_size > FILE_BYTES:
                raise OSError(errno.EFBIG, f"it is over the limit of {FILE_BYTES >> 20} MiB")
            return file.read(status.st_size)

    def _watch(self, path: str, events: int, name: bytes) -> bool:
        return self._inotify.watch(self._subscription, path, self.status(path).st_dev, events, name)


def _summary(path: str, summarise: Callable[[os.stat_result], object]) -> object:
    try:
        return summarise(os.lstat(path))
    except OSError as error:
        return error.errno
