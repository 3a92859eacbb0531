"""How long the results that were cut, and saved whole in a folder for each session, are kept."""

import os
from contextlib import suppress

import trio

from narya.home import Home
from narya.workspace.shell.storage import KEPT_DAYS, prune_unused

WHY_MISSING = (
    f"it is not there, and a session's saved results are deleted after {KEPT_DAYS} days without use. "
    "Make the call again, if you need its result and it is safe to repeat"
)


async def prune_results(home: Home) -> None:
    await trio.to_thread.run_sync(prune_unused, home.results, abandon_on_cancel=True)


def is_saved_result(real_path: str, home: Home) -> bool:
    """This blocks."""
    parent = real_path.rsplit("/", 2)[0]
    return os.path.basename(parent) == home.results.name and parent == os.path.realpath(home.results)


def mark_if_saved_result(real_path: str, home: Home) -> None:
    """As used just now. This blocks."""
    if is_saved_result(real_path, home):
        with suppress(OSError):
            os.utime(os.path.dirname(real_path))
