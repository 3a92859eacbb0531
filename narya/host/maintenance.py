"""Periodic checks of a running host's home, from which people and programs may delete files."""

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
from narya.store.database import Store

_CHECK_EVERY = 1
_PRUNE_EVERY = 3600
_LOG_SECONDS = 30 * 24 * 3600


async def watch_home(lock: HomeLock, listeners: Sequence[Listener], log: Logger) -> None:
    """Raises NRY-1102 once the lock is lost, since another host may then take the home."""
    home, pruned_at = lock.home, trio.current_time()
    while True:
        await trio.sleep(_CHECK_EVERY)
        if not lock.is_held:
            message = f"{home.lock} was deleted or replaced, so this host stopped. Run: narya start"
            log.error("%s", message)
            raise NaryaError(Problem.BAD_HOME, message)
        with contained(log, "checking the home"):
            _restore_log_folders(home)
            for listener in listeners:
                listener.restore(log)
            if trio.current_time() - pruned_at > _PRUNE_EVERY:
                pruned_at = trio.current_time()
                _drop_old_logs(home)


async def watch_store(store: Store, events: EventLog) -> None:
    while True:
        await trio.sleep(_CHECK_EVERY)
        try:
            await store.maintain()
        except NaryaError as error:
            events.on_refused(error)


def _restore_log_folders(home: Home) -> None:
    with suppress(OSError):
        if not home.server_logs.is_dir():
            home.logs.mkdir(mode=0o700, exist_ok=True)
            home.server_logs.mkdir(mode=0o700)


def _drop_old_logs(home: Home) -> None:
    """Without this, every server that was ever declared would leave a log for good."""
    for path in (*home.server_logs.glob("*.log"), *home.server_logs.glob("*.log.1")):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _LOG_SECONDS:
                path.unlink()
