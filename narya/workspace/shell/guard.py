"""Protecting paths for as long as commands run, and across a crash of the host."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.shell.access import Access
from narya.workspace.shell.protection import Protection, restore, restore_after_crash
from narya.workspace.shell.storage import Storage


class _Workspace:
    def __init__(self) -> None:
        self.commands = 0
        self.protection: Protection | None = None
        self.lock = trio.Lock()
        self.record_name = os.urandom(8).hex()


class Guard:
    """Commands that overlap in a workspace share the first one's view of its protected paths.

    A later look would take what a running command has put there for the user's own.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._workspaces: dict[tuple[str | None, ...], _Workspace] = {}

    @asynccontextmanager
    async def protect(self, access: Access, seconds: float, notes: list[str]) -> AsyncIterator[list[str]]:
        """Gives the paths to mount read-only. However the block ends, it adds to `notes` what it undid."""
        if not access.may_write:
            yield []
            return
        workspace = self._workspaces.setdefault(key := (access.workspace, *access.writable), _Workspace())
        record = self._storage.records / workspace.record_name
        workspace.commands += 1
        try:
            self._storage.create()
            async with workspace.lock:
                protection = workspace.protection or await in_thread(Protection.look, access)
                workspace.protection = protection
            protection.record(record, seconds)
            try:
                yield protection.read_only
            finally:
                with trio.CancelScope(shield=True), suppress(ToolError):
                    notes += await in_thread(restore, protection.watched, self._storage.aside)
        finally:
            workspace.commands -= 1
            if not workspace.commands:
                del self._workspaces[key]
                record.unlink(missing_ok=True)

    def recover(self) -> None:
        """Finishes the work of a host that was killed. It blocks, and comes before any command."""
        for record in self._storage.records.glob("*"):
            with suppress(OSError):
                restore_after_crash(record, self._storage.aside)
                record.unlink()
