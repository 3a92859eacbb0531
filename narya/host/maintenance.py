"""Periodic checks of a running host's home, from which people and programs may delete files."""

from collections.abc import Sequence
from contextlib import suppress
from logging import Logger

import trio

from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.home.lock import HomeLock
from narya.host.sockets import Listener
from narya.store.database import Store

_CHECK_EVERY = 1


async def watch_home(lock: HomeLock, listeners: Sequence[Listener], log: Logger) -> None:
    """Raises NRY-1102 once the lock or a socket is lost, so that another host can take the home."""
    home = lock.home
    while lock.is_held and all(listener.is_in_place for listener in listeners):
        with suppress(OSError):
            for folder in (home.logs, home.server_logs):
                folder.mkdir(mode=0o700, exist_ok=True)
        await trio.sleep(_CHECK_EVERY)
    lost = f"A socket in {home.path}" if lock.is_held else home.lock
    message = f"{lost} was deleted or replaced, so this host stopped. Run: narya start"
    log.error("%s", message)
    raise NaryaError(Problem.BAD_HOME, message)


async def watch_store(store: Store, events: EventLog) -> None:
    while True:
        await trio.sleep(_CHECK_EVERY)
        try:
            await store.maintain()
        except NaryaError as error:
            events.on_refused(error)
