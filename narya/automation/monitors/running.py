"""One monitor's process and the reader of its output, which end together."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import trio

from narya.automation.monitors.kept import KeptOutput
from narya.automation.monitors.lines import Fits, WholeLines
from narya.automation.monitors.notice import Notice
from narya.model import Monitor
from narya.sessions.live import LiveSession
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.shell import Access, Lasting, Shell

_CHUNK_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
# After each read, the reader rests this long, or this many times as long as it worked. A flood then waits.
_LEAST_PAUSE = 0.05
_PAUSE_FOR_WORK = 20


class Running:
    def __init__(
        self,
        shown: Monitor,
        session: LiveSession,
        fits: Fits | None,
        kept: KeptOutput,
        mask_keys: Callable[[str], str],
    ) -> None:
        self.shown, self.session, self.notice = shown, session, Notice(session.inbox, shown)
        self.exit_code: int | None = None
        # Why it was killed, and whether that is news which should start a turn.
        self.cause: str | None = None
        self.wakes = shown.wake
        self.notes: list[str] = []
        # The second is set and replaced whenever there is more output.
        self.ended, self.changed = trio.Event(), trio.Event()
        self._fits, self._kept, self._lines = fits, kept, WholeLines(mask_keys)
        self._scope = trio.CancelScope()

    def kill(self, cause: str, *, wakes: bool = True) -> None:
        if not self.cause and self.exit_code is None:
            self.cause, self.wakes = cause, self.wakes and wakes
            self._scope.cancel()

    async def run(self, shell: Shell, command: str, access: Access) -> None:
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        from_start, rest = "", b""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._read, reading)
                    nursery.start_soon(self.notice.keep_posted)
                    try:
                        lasting = Lasting(writing, self.kill, self.notes)
                        self.exit_code, from_start = await shell.run_lasting(command, access, lasting)
                    except (OSError, ValueError, ToolError) as error:
                        self.kill(f"It did not run: {error}")
                    nursery.cancel_scope.cancel()
        finally:
            with suppress(BlockingIOError):
                rest = os.read(reading, _LARGEST_PIPE_BYTES)
            os.close(reading)
            os.close(writing)
            await self._take(rest + from_start.encode(), is_last=True)

    async def _read(self, pipe: int) -> None:
        while True:
            await trio.lowlevel.wait_readable(pipe)
            with suppress(BlockingIOError):
                seconds = await self._take(os.read(pipe, _CHUNK_BYTES), is_last=False)
                await trio.sleep(max(_LEAST_PAUSE, seconds * _PAUSE_FOR_WORK))

    async def _take(self, chunk: bytes, *, is_last: bool) -> float:
        """Gives the processor time that it took."""
        text = self._lines.add(chunk, is_last)

        def keep_and_pick() -> tuple[list[str], float]:
            began = time.thread_time()
            if text:
                self._kept.add(text.encode())
            if is_last:
                self._kept.mark_ended()
            lines = text.replace("\r\n", "\n").split("\n")[:-1]
            return list(filter(self._fits, lines)) if self._fits else lines, time.thread_time() - began

        try:
            # What has left the pipe must not be lost to a cancellation.
            with trio.CancelScope(shield=True):
                lines, seconds = await in_thread(keep_and_pick)
        except (OSError, ToolError) as error:
            self.kill(f"Its output could not be kept: {error}")
            return 0
        self.notice.add(lines)
        self.changed.set()
        self.changed = trio.Event()
        return seconds
