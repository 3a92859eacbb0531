"""Work on the user's files, which may hang for ever, kept off the event loop."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from narya.workspace.results import ToolError

Args = TypeVarTuple("Args")
T = TypeVar("T")

SECONDS = 30.0
# These threads have a limit of their own, so that a hung mount takes none from the rest of the host.
_MOST_THREADS = 256
_limiter = trio.lowlevel.RunVar[trio.CapacityLimiter]("file threads")


async def in_thread(function: Callable[[*Args], T], *args: *Args) -> T:
    """Raises `ToolError` if it takes too long. A thread that hangs is left behind."""
    try:
        limiter = _limiter.get()
    except LookupError:
        _limiter.set(limiter := trio.CapacityLimiter(_MOST_THREADS))
    with trio.move_on_after(SECONDS):
        return await trio.to_thread.run_sync(function, *args, abandon_on_cancel=True, limiter=limiter)
    raise ToolError(f"Gave up after {SECONDS:g} s. The file is too large, or its disk does not answer.")
