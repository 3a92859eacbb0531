"""The host's side of the process that makes sure no server outlives it."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from logging import Logger

import trio

from narya._util.tasks import keep_running
from narya.processes import reaper_process
from narya.wire.pipes import Writer

_EXIT_WAIT = 1.5
_RESPAWN_PAUSE = 0.5


class Reaper:
    def __init__(self) -> None:
        # A mark is a number under 2**63, so that it can be a resource limit too.
        self._host_mark = str(10**9 + int.from_bytes(os.urandom(8)) % (8 * 10**9))
        self._serials = count()
        self._groups: set[int] = set()
        self._writer: Writer | None = None
        self.was_started = trio.Event()

    def new_mark(self) -> str:
        return f"{self._host_mark}{next(self._serials) % 10**9:09}"

    def watch(self, group: int) -> None:
        self._groups.add(group)
        self._tell(f"+ {group}")

    def release(self, group: int, mark: str) -> None:
        """Forget a group that has ended, whose number may be reused, and end whatever escaped from it."""
        self._groups.discard(group)
        self._tell(f"- {group} {mark}")

    async def run(self, scope: trio.CancelScope, log: Logger) -> None:
        with scope:
            await keep_running(log, self._keep_process)

    async def _keep_process(self) -> None:
        try:
            while True:
                await self._run_process()
                await trio.sleep(_RESPAWN_PAUSE)
        finally:
            self.was_started.set()  # A reaper that cannot start must not hold up the host.

    async def _run_process(self) -> None:
        process = await trio.lowlevel.open_process(
            [sys.executable, "-P", reaper_process.__file__, self._host_mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        assert isinstance(process.stdin, trio.lowlevel.FdStream)
        self._writer = Writer(process.stdin.fileno())
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._writer.run)
                for group in self._groups:
                    self.watch(group)
                self.was_started.set()
                await process.wait()
                nursery.cancel_scope.cancel()
        finally:
            self._writer = None
            process.stdin.close()
            with trio.move_on_after(_EXIT_WAIT, shield=True):
                await process.wait()

    def _tell(self, line: str) -> None:
        # A reaper that has died is replaced, and the new one is told of every group.
        if self._writer:
            with suppress(ConnectionError):
                self._writer.write_line(line.encode())


@asynccontextmanager
async def open_reaper(log: Logger) -> AsyncIterator[Reaper]:
    """The reaper runs until the block has ended, even if the block is cancelled."""
    reaper = Reaper()
    scope = trio.CancelScope(shield=True)
    async with trio.open_nursery() as nursery:
        try:
            nursery.start_soon(reaper.run, scope, log)
            await reaper.was_started.wait()
            yield reaper
        finally:
            scope.cancel()
