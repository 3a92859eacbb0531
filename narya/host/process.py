"""A host that is a whole process, and so may own its signals and its logging."""

import gc
import logging
import signal
from collections.abc import Callable, Sequence

import trio

from narya.home import Home
from narya.host.assembly import open_claimed_host


def run_until_signalled(
    home: Home,
    *,
    stderr_level: int,
    diagnostics: Sequence[str] = (),
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Serve in a home that has been claimed, until SIGTERM or SIGINT. SIGHUP reloads the config."""
    # Libraries log requests that may hold secrets. What matters of their failures reaches `lastError`.
    logging.getLogger().addHandler(logging.NullHandler())

    async def main() -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with open_claimed_host(
                home, None, stderr_level=stderr_level, diagnostics=diagnostics
            ) as services:
                gc.freeze()  # A full collection stalls every call, and the API's modules were loaded late.
                on_ready()
                while await anext(signals) == signal.SIGHUP:
                    await services.reloader.reload_when_saved()

    trio.run(main)
