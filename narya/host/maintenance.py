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
    """Raises NRY-1102 once the lock is lost, since another host may then take the home."""
    home = lock.home
    while lock.is_held:
        with suppress(OSError):
            for folder in (home.logs, home.server_logs):
                folder.mkdir(mode=0o700, exist_ok=True)
        for listener in listeners:
            listener.restore(log)
        await trio.sleep(_CHECK_EVERY)
    message = f"{home.lock} was deleted or replaced, so this host stopped. Run: narya start"
    log.error("%s", message)
    raise NaryaError(Problem.BAD_HOME, message)


async def watch_store(store: Store, events: EventLog) -> None:
    while True:
        await trio.sleep(_CHECK_EVERY)
        try:
            await store.maintain()
        except NaryaError as error:
            events.on_refused(error)
