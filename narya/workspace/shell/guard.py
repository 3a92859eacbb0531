"""Protecting paths for as long as commands run, and across a crash of the host."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio
from attrs import define, field

from narya._util.tasks import ungrouped
from narya._util.text import one_line
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.shell.access import Access
from narya.workspace.shell.protection import Protection, restore, restore_after_crash
from narya.workspace.shell.storage import Storage

CHECK_SECONDS = 1.0

_WAIT_FOR_END = 10.0


@define(eq=False)
class _Command:
    notes: list[str]
    # A monitor has this, which ends it with a reason.
    end: Callable[[str], None] | None
    ended: trio.Event = field(factory=trio.Event)


class _Workspace:
    def __init__(self, access: Access, record: Path) -> None:
        self.access, self.record = access, record
        self.commands: list[_Command] = []
        self.protection: Protection | None = None
        self.lock, self.checking = trio.Lock(), trio.Lock()

    def end_monitors(self, reason: str) -> list[trio.Event]:
        for command in self.commands:
            if command.end:
                command.end(reason)
        return [command.ended for command in self.commands if command.end]

    async def keep_checked(self, protection: Protection) -> None:
        """Each monitor runs this, and one at a time does the work for all."""

        def check() -> str | None:
            os.utime(self.record)
            return protection.first_change(Protection.look(self.access))

        async with self.checking:
            while True:
                await trio.sleep(CHECK_SECONDS)
                try:
                    if path := await in_thread(check):
                        self.end_monitors(f"The protected path {one_line(path, 300)} changed while it ran.")
                except (OSError, ToolError) as error:
                    self.end_monitors(f"The protected paths could not be checked: {error}")


class Guard:
    """Commands that overlap in a workspace share the first one's view of its protected paths.

    A later look would take what a running command has put there for the user's own. A monitor may run for
    hours, so it is ended as soon as that view is out of date, or before an approved call makes it so.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._workspaces: dict[tuple[str | None, ...], _Workspace] = {}

    @asynccontextmanager
    async def protect(
        self, access: Access, seconds: float, notes: list[str], end: Callable[[str], None] | None = None
    ) -> AsyncIterator[list[str]]:
        """Gives the paths to mount read-only. However the block ends, it adds to `notes` what it undid.

        A monitor gives `end`, and its `seconds` do not count.
        """
        if not access.may_write:
            yield []
            return
        workspace = self._workspaces.setdefault(
            key := (access.workspace, *access.writable),
            _Workspace(access, self._storage.records / os.urandom(8).hex()),
        )
        workspace.commands.append(command := _Command(notes, end))
        try:
            self._storage.create()
            async with workspace.lock:
                protection = workspace.protection or await in_thread(Protection.look, workspace.access)
                workspace.protection = protection
            protection.record(workspace.record, 0 if end else seconds)
            try:
                if end:
                    with ungrouped():
                        async with trio.open_nursery() as nursery:
                            nursery.start_soon(workspace.keep_checked, protection)
                            yield protection.read_only
                            nursery.cancel_scope.cancel()
                else:
                    yield protection.read_only
            finally:
                with trio.CancelScope(shield=True), suppress(ToolError):
                    async with workspace.lock:
                        undone = await in_thread(restore, protection.watched, self._storage.aside)
                    # What a monitor finds may be the work of any command that runs beside it.
                    for each in workspace.commands if end else [command]:
                        each.notes += [note for note in undone if note not in each.notes]
        finally:
            workspace.commands.remove(command)
            command.ended.set()
            if not workspace.commands:
                del self._workspaces[key]
                workspace.record.unlink(missing_ok=True)

    async def before_write(self, real_path: str) -> None:
        """Ends the monitors that could change that path afterwards, or would have it moved aside."""
        await self._end_monitors(
            lambda each: bool(each.protection and each.protection.covers(real_path)),
            f"An approved call wrote the protected path {one_line(real_path, 300)}.",
        )

    async def before_unsandboxed(self, access: Access) -> None:
        """What such a command makes could not be told from what a monitor plants meanwhile."""
        await self._end_monitors(
            lambda each: each.access.workspace == access.workspace,
            "A command ran outside the sandbox in its workspace, and may change protected paths.",
        )

    async def _end_monitors(self, is_affected: Callable[[_Workspace], bool], reason: str) -> None:
        affected = filter(is_affected, self._workspaces.values())
        with trio.move_on_after(_WAIT_FOR_END):
            for ended in [ended for workspace in affected for ended in workspace.end_monitors(reason)]:
                await ended.wait()
            return
        raise ToolError("A monitor of this workspace has to end first, and has not. Try again.")

    def recover(self) -> None:
        """Finishes the work of a host that was killed. It blocks, and comes before any command."""
        for record in self._storage.records.glob("*"):
            with suppress(OSError):
                restore_after_crash(record, self._storage.aside)
                record.unlink()
