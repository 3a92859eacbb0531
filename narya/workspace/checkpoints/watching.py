"""Knowing that a workspace is as a scan left it, without another scan."""

import os
from contextlib import suppress

from narya.workspace.inotify import CONTENT, EVERY_NAME, NAMES, Inotify, Subscription


class Watch:
    """Of what one scan saw. If any of that cannot be watched, all of it counts as changed."""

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

    def has_changed(self) -> bool:
        self._inotify.drain()
        # There is no notice when a folder above the root is moved.
        return self._subscription.has_changed or _identity_of(self._root) != self._identity

    def close(self) -> None:
        self._inotify.close(self._subscription)


def _identity_of(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := os.lstat(path)).st_dev, status.st_ino
    return None
