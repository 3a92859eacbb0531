"""Keeping a running host's home in order, while people and cleaners delete from it."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from logging import Logger

import trio

from narya._util.tasks import contained
from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.home import Home
from narya.home.lock import HomeLock
from narya.host.sockets import Listener
from narya.store.database import Store, with_side_files

_LOOK_EVERY = 1
_TIDY_EVERY = 3600
_LOG_SECONDS = 30 * 24 * 3600


async def keep_home(lock: HomeLock, listeners: Sequence[Listener], log: Logger) -> None:
    """Raises NRY-1102 once the claim is lost, since another host may then take the home."""
    home, tidied_at = lock.home, trio.current_time()
    while True:
        await trio.sleep(_LOOK_EVERY)
        if not lock.is_held:
            message = f"{home.lock} was deleted or replaced, so this host stopped. Run: narya start"
            log.error("%s", message)
            raise NaryaError(Problem.BAD_HOME, message)
        with contained(log, "keeping the home"):
            _restore_log_folders(home)
            for listener in listeners:
                listener.restore(log)
            if trio.current_time() - tidied_at > _TIDY_EVERY:
                tidied_at = trio.current_time()
                _touch(home)
                _drop_old_logs(home)


async def keep_store(store: Store, events: EventLog) -> None:
    while True:
        await trio.sleep(_LOOK_EVERY)
        try:
            await store.look_after()
        except NaryaError as error:
            events.on_refused(error)


def _restore_log_folders(home: Home) -> None:
    with suppress(OSError):
        if not home.server_logs.is_dir():
            home.logs.mkdir(mode=0o700, exist_ok=True)
            home.server_logs.mkdir(mode=0o700)


def _touch(home: Home) -> None:
    """Cleaners of temporary folders delete what has gone untouched for days."""
    for path in (home.lock, home.registration, *with_side_files(home.store)):
        with suppress(OSError):
            os.utime(path)


def _drop_old_logs(home: Home) -> None:
    """Or every server that was ever declared would keep its own."""
    for path in (*home.server_logs.glob("*.log"), *home.server_logs.glob("*.log.1")):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _LOG_SECONDS:
                path.unlink()
