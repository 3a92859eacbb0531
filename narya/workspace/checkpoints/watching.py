"""Knowing which paths of a workspace have changed since a scan, without another scan.

The kernel gives no notice of a write through a memory map, or through a new hard link in a folder that is not
watched. So a turn's commands begin and end with a whole scan.
"""

import os
from contextlib import suppress

from narya.workspace.inotify import CONTENT, EVERY_NAME, NAMES, Inotify, Subscription


class Watch:
    """Of what one scan saw."""

    def __init__(self, inotify: Inotify, root: str) -> None:
        self._inotify, self._root, self._subscription = inotify, root, Subscription()
        self._identity = _identity_of(root)
        # Notices that wait in the queue are of changes that the scan is about to see.
        inotify.drain()

    def add(self, path: str, device: int) -> None:
        """A folder, before it is listed. Or a file with several names, whose folder may not be told."""
        if self._subscription.is_closed:
            return
        if not self._inotify.watch(self._subscription, path, device, NAMES | CONTENT, EVERY_NAME):
            self.close()

    def changed(self) -> set[str]:
        """A folder stands for all that it holds, so the root means that anything may have changed."""
        self._inotify.drain()
        # There is no notice when a folder above the root is moved.
        if self._subscription.has_lost_count or _identity_of(self._root) != self._identity:
            return {self._root}
        return set(self._subscription.changed)

    def forget(self, paths: set[str]) -> None:
        """Call it before they are looked at."""
        self._subscription.changed.difference_update(paths)

    def close(self) -> None:
        self._inotify.close(self._subscription)


def _identity_of(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := os.lstat(path)).st_dev, status.st_ino
    return None
