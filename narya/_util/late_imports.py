"""Loading the heavy modules, those that import the MCP SDK, httpx2 or Quart, only once they are needed."""

from importlib import import_module
from threading import Lock
from types import ModuleType

import trio

# Two threads that import the same packages can fail on each other's locks.
_one_at_a_time = Lock()


async def load(name: str) -> ModuleType:
    """Import in a thread, because the SDK takes most of a second, which no other server need wait for."""

    def locked_import() -> ModuleType:
        with _one_at_a_time:
            return import_module(name)

    return await trio.to_thread.run_sync(locked_import, abandon_on_cancel=True)
