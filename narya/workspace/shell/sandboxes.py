"""What a host's shells share."""

from contextlib import suppress
from functools import lru_cache

import trio

from narya.home import Home
from narya.permissions.outside_links import OutsideLinks
from narya.processes.reaper import Reaper
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.shell.bubblewrap import Bubblewrap
from narya.workspace.shell.guard import Guard
from narya.workspace.shell.probe import probe
from narya.workspace.shell.shell import Shell
from narya.workspace.shell.storage import Storage

_REMEMBERED_WORKSPACES = 32


class Sandboxes:
    def __init__(self, home: Home, reaper: Reaper | None) -> None:
        self._reaper = reaper
        self._storage = Storage(home)
        self._guard = Guard(self._storage)
        self._links = lru_cache(_REMEMBERED_WORKSPACES)(OutsideLinks)
        self._found: Bubblewrap | str | None = None
        self._lock = trio.Lock()

    async def recover(self) -> None:
        """Moves aside the protected paths that a command made under a host that was killed."""
        with suppress(ToolError):
            await in_thread(self._guard.recover)

    async def problem(self) -> str | None:
        """Why there is no sandbox, and how to get one."""
        found = await self._find()
        return found if isinstance(found, str) else None

    def shell(self, session_id: str) -> Shell:
        """A new shell, which the session keeps for as long as its commands are to share a loopback."""
        return Shell(session_id, self._storage, self._guard, self._reaper, self._find, self._links)

    async def forget(self, session_id: str) -> None:
        """Deletes the session's /tmp, and prunes."""
        await trio.to_thread.run_sync(self._storage.forget, session_id, abandon_on_cancel=True)
        await self.prune()

    async def prune(self) -> None:
        """Deletes each /tmp and each workspace's caches that no command has used for weeks."""
        await trio.to_thread.run_sync(self._storage.prune, abandon_on_cancel=True)

    async def _find(self) -> Bubblewrap | str:
        if self._found is None:
            async with self._lock:
                if self._found is None:
                    self._found = await probe(self._reaper)
        return self._found
