"""The lock that makes a host the only one in its home, and the registration that names it."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from narya.errors import NaryaError, Problem
from narya.home import Home, is_still_at, open_private, replace_private
from narya.version import VERSION

# `is_locked` holds the lock for an instant, which must not turn a starting host away.
_LOCK_TRIES = 5
_LOCK_PAUSE = 0.01


class HomeLock:
    def __init__(self, home: Home, lock: int) -> None:
        self.home, self._lock = home, os.fstat(lock)

    @property
    def is_held(self) -> bool:
        """A lock on a file that was deleted or replaced keeps no other host out."""
        return is_still_at(self.home.lock, self._lock)


@contextmanager
def lock_home(home: Home) -> Iterator[HomeLock]:
    """Be the home's only host. The registration outlives only a host that was killed or lost its lock."""
    home.create()
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(open(home.lock, "ab", opener=open_private))
            _take(home, lock.fileno())
            started_at = datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
            registration = {"pid": os.getpid(), "version": VERSION, "startedAt": started_at}
            replace_private(home.registration, json.dumps(registration).encode())
        except OSError as error:
            raise home.unwritable(error) from error
        held = HomeLock(home, lock.fileno())
        try:
            yield held
        finally:
            with suppress(OSError):
                if held.is_held:
                    home.registration.unlink()


def _take(home: Home, lock: int) -> None:
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(_LOCK_PAUSE)
    pid = registered_pid(home)
    message = f"A host{f' (pid {pid})' if pid else ''} already runs in {home.path}. Stop it with: narya stop"
    raise NaryaError(Problem.HOST_RUNNING, message)


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a folder, and hold it for the block."""
    folder = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def is_locked(home: Home) -> bool:
    """Whether a live process holds the lock. Unlike a pid, that cannot go stale."""
    try:
        with home.lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def registered_pid(home: Home) -> int | None:
    """It may be stale. Check it against the host that answers before acting on it."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads(home.registration.read_bytes())["pid"])
    return None
