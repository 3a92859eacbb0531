"""Loading the modules that import the MCP SDK."""

from importlib import import_module
from types import ModuleType

import trio


async def load(name: str) -> ModuleType:
    """In a thread, because the SDK takes most of a second to import, which no other server need wait for."""
    return await trio.to_thread.run_sync(import_module, name, abandon_on_cancel=True)
