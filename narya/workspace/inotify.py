"""Linux's notices of changes to files.

The kernel queues a notice before the call that made the change returns. So whoever reads the queue first
misses no change, and no task has to wait on it.
"""

import ctypes
import fcntl
import os
import struct
import sys
import termios
import threading
import weakref
from contextlib import suppress

from attrs import define, field

# From <sys/inotify.h>.
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_OVERFLOW, _DONT_FOLLOW, _MASK_ADD = 0x4000, 0x2000000, 0x20000000
NAMES = _ATTRIB | _MOVED | _CREATE | _DELETE
CONTENT = _ATTRIB | _MODIFY | _CLOSE_WRITE
# No file has this name.
EVERY_NAME = b"/"

_MOST_CHANGES = 1000
_EVENT = struct.Struct("iIII")
# On other file systems, such as NFS and FUSE, files can change without this kernel's knowledge.
_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0x2FC12FC1: "zfs",
    0xF2F52010: "f2fs",
    0xCA451A4E: "bcachefs",
    0x01021994: "tmpfs",
    0x794C7630: "overlay",
    0x73717368: "squashfs",
    0xE0F5E1E2: "erofs",
}


@define(eq=False)
class Subscription:
    # The paths that notices have named, unless there were too many.
    changed: set[str] = field(factory=set)
    has_lost_count: bool = False
    is_closed: bool = False
    # What is watched, and the names in it that matter, by watch descriptor.
    paths: dict[int, set[str]] = field(factory=dict)
    names: dict[int, set[bytes]] = field(factory=dict)
    local_devices: dict[int, bool] = field(factory=dict)

    @property
    def has_changed(self) -> bool:
        return self.has_lost_count or bool(self.changed)


class Inotify:
    """Only `watch` touches the disk. Any thread may call any method."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        # Negative where there is no inotify, or the user has too many. Nothing can be watched then.
        self._descriptor = (
            self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        )
        self._most_watches = 0
        if self._descriptor >= 0:
            weakref.finalize(self, os.close, self._descriptor)
            # The user's editors need watches too.
            with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as limit:
                self._most_watches = int(limit.read()) // 4
        self._subscribers: dict[int, set[Subscription]] = {}
        self._lock, self._removals = threading.Lock(), 0

    def _is_local(self, path: str) -> bool:
        # `struct statfs` starts with the type, and is smaller than this.
        status = (ctypes.c_ulong * 64)()
        if self._descriptor < 0 or self._libc.statfs(os.fsencode(path), status):
            return False
        return status[0] & 0xFFFFFFFF in _LOCAL_FILE_SYSTEMS

    def watch(self, subscription: Subscription, path: str, device: int, events: int, name: bytes) -> bool:
        """False if it cannot be watched, as on a network's file system or past the limit on watches."""
        if device not in (local := subscription.local_devices):
            local[device] = self._is_local(path)
        while local[device] and not subscription.is_closed and len(self._subscribers) < self._most_watches:
            removals = self._removals
            mask = events | _DONT_FOLLOW | _MASK_ADD
            if (watch := self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)) < 0:
                break
            with self._lock:
                # Subscriptions share a watch, so one that closed meanwhile may have removed it.
                if removals == self._removals:
                    self._subscribers.setdefault(watch, set()).add(subscription)
                    subscription.paths.setdefault(watch, set()).add(path)
                    subscription.names.setdefault(watch, set()).add(name)
                    return True
        return False

    def close(self, subscription: Subscription) -> None:
        with self._lock:
            subscription.is_closed = subscription.has_lost_count = True
            subscription.paths.clear()
            while subscription.names:
                watch, _ = subscription.names.popitem()
                self._subscribers[watch].remove(subscription)
                if not self._subscribers[watch]:
                    del self._subscribers[watch]
                    self._libc.inotify_rm_watch(self._descriptor, watch)
            self._removals += 1

    def drain(self) -> None:
        """Mark each subscription that a change so far concerns."""
        if self._descriptor < 0:
            return
        with self._lock:
            # Only what is queued now is read, since a busy program may never let the queue run empty.
            (size,) = struct.unpack("i", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))
            events, start = os.read(self._descriptor, size) if size else b"", 0
            while start < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, start)
                start += _EVENT.size + length
                self._mark(watch, mask, events[start - length : start].rstrip(b"\0"))

    def _mark(self, watch: int, mask: int, name: bytes) -> None:
        if mask & _OVERFLOW:
            for subscription in set().union(*self._subscribers.values()):
                subscription.has_lost_count = True
        for subscription in self._subscribers.get(watch, ()):
            names = subscription.names[watch]
            # An event with no name is about the watched file or folder itself.
            if not subscription.has_lost_count and (not name or name in names or EVERY_NAME in names):
                end = f"/{os.fsdecode(name)}" if name else ""
                subscription.changed.update([path + end for path in subscription.paths[watch]])
                subscription.has_lost_count = len(subscription.changed) > _MOST_CHANGES
