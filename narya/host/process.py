"""A host that is a whole process, and so may own its signals, its logging and its heap."""

import ctypes
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence

import trio

from narya._util.tasks import contained, ungrouped
from narya.home.lock import HomeLock
from narya.host.assembly import open_locked_host
from narya.wire.lines import reuse_large_buffers

_TRIM_EVERY = 10
# By default, a thread that still parses a long config would delay each system call of a stop by 5 ms.
_SWITCH_INTERVAL_AT_STOP = 0.0001


def run_until_signalled(
    lock: HomeLock,
    stderr_level: int,
    diagnostics: Sequence[str],
    on_ready: Callable[[], None],
    was_stopped: Callable[[], bool],
) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads the config. `was_stopped` tells of an earlier signal."""
    # Libraries log requests that may hold secrets. What matters of their failures reaches `lastError`.
    logging.getLogger().addHandler(logging.NullHandler())
    reuse_large_buffers()

    async def serve(hangups: AsyncIterator[int]) -> None:
        async with open_locked_host(
            lock, None, stderr_level=stderr_level, diagnostics=diagnostics
        ) as services:
            on_ready()
            async for _ in hangups:
                with contained(services.host.tasks.log, "reloading the config"):
                    await services.reloader.reload_when_saved()

    async def main() -> None:
        with (
            trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as stops,
            trio.open_signal_receiver(signal.SIGHUP) as hangups,
            ungrouped(),
        ):
            if was_stopped():
                return
            # The host runs in its own task, so that a stop waits for neither the start nor a reload.
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve, hangups)
                nursery.start_soon(_keep_heap_trimmed)
                await anext(stops)
                sys.setswitchinterval(_SWITCH_INTERVAL_AT_STOP)
                nursery.cancel_scope.cancel()

    trio.run(main)


async def _keep_heap_trimmed() -> None:
    """glibc keeps freed memory after a burst of large messages. Other C libraries lack `malloc_trim`."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        while True:
            await trio.sleep(_TRIM_EVERY)
            trim(ctypes.c_size_t(0))
