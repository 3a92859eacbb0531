"""Periodic checks of a running host's home, from which people and programs may delete files."""

import time
from collections.abc import Sequence
from contextlib import suppress
from logging import Logger

import trio

from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.home import Home
from narya.home.lock import HomeLock
from narya.host.sockets import Listener
from narya.store.database import Store

_CHECK_EVERY = 1
_LOG_SECONDS = 30 * 24 * 3600


async def watch_home(lock: HomeLock, listeners: Sequence[Listener], log: Logger) -> None:
    """Raises NRY-1102 if a socket cannot be made again, or the lock is lost to the next host."""
    home = lock.home
    _drop_old_logs(home)
    try:
        while True:
            await trio.sleep(_CHECK_EVERY)
            if not lock.is_held:
                message = f"{home.lock} was deleted or replaced, so this host stopped. Run: narya start"
                raise NaryaError(Problem.BAD_HOME, message)
            with suppress(OSError):
                for folder in (home.logs, home.server_logs):
                    folder.mkdir(mode=0o700, exist_ok=True)
            for listener in listeners:
                listener.restore(log)
    except NaryaError as error:
        log.error("%s", error.message)
        raise


async def watch_store(store: Store, events: EventLog) -> None:
    while True:
        await trio.sleep(_CHECK_EVERY)
        try:
            await store.maintain()
        except NaryaError as error:
            events.on_refused(error)


def _drop_old_logs(home: Home) -> None:
    """Without this, every server that was ever declared would leave a log for good."""
    for path in (*home.server_logs.glob("*.log"), *home.server_logs.glob("*.log.1")):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _LOG_SECONDS:
                path.unlink()
