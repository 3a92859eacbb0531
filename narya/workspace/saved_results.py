"""How long the results that were cut, and saved whole in a folder for each session, are kept."""

import os
from contextlib import suppress

import trio

from narya.home import Home
from narya.workspace.shell.storage import KEPT_DAYS, prune_unused

WHY_MISSING = (
    f"a session's saved results are deleted after {KEPT_DAYS} days without use. "
    "Make the call again, if you need its result and it is safe to repeat"
)


async def prune_results(home: Home) -> None:
    await trio.to_thread.run_sync(prune_unused, home.results, abandon_on_cancel=True)


def is_saved_result(path: str, home: Home) -> bool:
    """Of a real path. This blocks."""
    return path.rsplit("/", 2)[0] == os.path.realpath(home.results)


def mark_used(path: str) -> None:
    with suppress(OSError):
        os.utime(os.path.dirname(path))
