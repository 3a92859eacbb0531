"""Running a program to its end, so that nothing that it started is left running."""

import errno
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from math import inf
from typing import IO

import trio

from narya.processes.children import end_group
from narya.processes.reaper import Reaper
from narya.processes.reaper_process import MARK_VARIABLE

# For the last words of a child that ends just after its parent, such as `tee`.
_WAIT_FOR_OUTPUT = 0.1
_CHUNK_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024


async def run_process(
    argv: Sequence[str],
    *,
    cwd: str,
    environment: Mapping[str, str],
    reaper: Reaper | None,
    on_output: Callable[[bytes], None],
    on_error: Callable[[bytes], None] | None = None,
    seconds: float = inf,
    stdin: bytes = b"",
    pass_fds: Sequence[int] = (),
    may_escape: bool = True,
    is_graceful: bool = True,
) -> int | None:
    """The exit code, which is negative for a signal, or None if time ran out. Raises `OSError`.

    The program has no terminal, and its stderr joins its stdout unless there is `on_error`. However the call
    ends, the program's group is ended. If a child `may_escape` the group, the reaper then looks for it among
    all processes, which is costly. A callback that has had enough cancels the call, and does not raise.
    """
    mark = reaper.new_mark() if reaper else ""
    child, deadline = _Child(), trio.current_time() + seconds
    process = await child.start(
        lambda: subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_error else subprocess.STDOUT,
            cwd=cwd,
            env={**environment, MARK_VARIABLE: mark} if mark else environment,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    )
    if reaper:
        reaper.watch(process.pid)
    code = None
    with ExitStack() as stack:
        if reaper:
            stack.callback(reaper.release, process.pid, mark if may_escape else "")
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            os.set_blocking(stack.enter_context(pipe).fileno(), False)
        # Reading is shielded, so that a program that is told to end does not block on a last write.
        reading, was_read = trio.CancelScope(shield=True), trio.Event()

        async def read() -> None:
            with reading:
                async with trio.open_nursery() as readers:
                    for pipe, receive in ((process.stdout, on_output), (process.stderr, on_error)):
                        if pipe and receive:
                            readers.start_soon(_read, pipe, receive)
            was_read.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(read)
            if process.stdin:
                nursery.start_soon(_write, process.stdin, stdin)
            try:
                with trio.move_on_at(deadline):
                    await child.has_exited.wait()
                    code = process.returncode
                if code is not None:
                    with trio.move_on_after(_WAIT_FOR_OUTPUT):
                        await was_read.wait()
            finally:
                with trio.CancelScope(shield=True):
                    await end_group(process.pid, child.has_exited.wait, is_graceful=is_graceful)
                reading.cancel()
            nursery.cancel_scope.cancel()
    return code


class _Child:
    """One thread starts the process and waits for it.

    Starting may block on the user's disk. And Linux counts the end of that thread as the death of the
    parent, which ends a sandbox.
    """

    def __init__(self) -> None:
        self.has_exited = trio.Event()

    async def start(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        await trio.lowlevel.checkpoint_if_cancelled()
        token, has_started = trio.lowlevel.current_trio_token(), trio.Event()
        started: list[subprocess.Popen[bytes] | Exception] = []

        def run() -> None:
            with suppress(trio.RunFinishedError):
                try:
                    started.append(process := spawn())
                except Exception as error:
                    started.append(error)
                    token.run_sync_soon(has_started.set)
                    return
                token.run_sync_soon(has_started.set)
                process.wait()
                token.run_sync_soon(self.has_exited.set)

        trio.lowlevel.start_thread_soon(run, lambda _: None)
        with trio.CancelScope(shield=True):
            await has_started.wait()
        if isinstance(result := started[0], ValueError):
            raise OSError(errno.EINVAL, f"An argument or a variable cannot be passed to a program: {result}")
        if isinstance(result, Exception):
            raise result
        return result


async def _read(pipe: IO[bytes], receive: Callable[[bytes], None]) -> None:
    try:
        while True:
            await trio.lowlevel.wait_readable(pipe)
            if not (chunk := pipe.read(_CHUNK_BYTES)):
                return
            receive(chunk)
    except trio.Cancelled:
        # What was written in time counts, even if a busy host had no turn to read it.
        if chunk := pipe.read(_LARGEST_PIPE_BYTES):
            receive(chunk)
        raise


async def _write(pipe: IO[bytes], content: bytes) -> None:
    rest = memoryview(content)
    with pipe, suppress(BrokenPipeError):
        while rest:
            await trio.lowlevel.wait_writable(pipe)
            rest = rest[pipe.write(rest) or 0 :]
