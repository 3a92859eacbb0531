"""Reading and writing descriptors with no task switch between a message and its handler."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from time import perf_counter

import trio

from narya.wire.lines import READ_BYTES

# Lines that follow each other this closely are queued, and so cost the reader one wake-up between them.
_BURST_GAP = 30e-6
_PARTS_IN_A_WRITE = 1024
# A flood of short lines is read in chunks that take about this long, so that it starves no other task.
_TIME_SLICE = 0.002
_FEWEST_BYTES = 512


async def read_chunks(descriptor: int, on_chunk: Callable[[bytes], None]) -> None:
    """Hand on what arrives, until the end of the file."""
    os.set_blocking(descriptor, False)
    size = READ_BYTES
    while True:
        await trio.lowlevel.wait_readable(descriptor)
        try:
            chunk = os.read(descriptor, size)
        except BlockingIOError:
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        began = perf_counter()
        on_chunk(chunk)
        if (taken := perf_counter() - began) > _TIME_SLICE:
            size = max(int(len(chunk) * _TIME_SLICE / taken), _FEWEST_BYTES)
        elif size < READ_BYTES:
            size = READ_BYTES if taken < _TIME_SLICE / 100 else min(size * 2, READ_BYTES)


class Writer:
    """Writes at once what the descriptor will take, and queues the rest for `run`."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._queue: deque[bytes | memoryview] = deque()
        self._queued = trio.Event()
        self._burst_ends = 0.0
        self.backlog = 0

    def write_line(self, line: bytes) -> None:
        """Never blocks. Raises `ConnectionError` only if the reader is gone and got none of `line`."""
        written = 0
        if not self._queue and perf_counter() > self._burst_ends:
            written = self._write_some((line, b"\n"))
            self._burst_ends = perf_counter() + _BURST_GAP
        if written <= len(line):
            self._queue += (memoryview(line)[written:] if written else line, b"\n")
            self.backlog += len(line) + 1 - written
            self._queued.set()

    async def run(self) -> None:
        """Write out the queue, until the reader is gone."""
        try:
            while True:
                await self._queued.wait()
                while self._write_queue():
                    await trio.lowlevel.wait_writable(self._descriptor)
                self._queued = trio.Event()
        except OSError:  # Not only `ConnectionError`: macOS has ENOTCONN too.
            self._queue.clear()
            self._burst_ends = self.backlog = 0
        finally:
            # A last write, so that lines that were queued only as part of a burst are not lost.
            with suppress(OSError):
                self._write_queue()
            # The queue is freed now, since the garbage collector may not reach this writer for long.
            self._queue.clear()

    def _write_queue(self) -> bool:
        """Whether any is left."""
        queue = self._queue
        if not queue:
            return False  # macOS refuses a write of no parts.
        written = self._write_some(list(islice(queue, _PARTS_IN_A_WRITE)))
        self.backlog -= written
        while queue and written >= len(queue[0]):
            written -= len(queue.popleft())
        if written:
            queue[0] = memoryview(queue[0])[written:]
        return bool(queue)

    def _write_some(self, parts: Sequence[bytes | memoryview]) -> int:
        try:
            return os.writev(self._descriptor, parts)
        except BlockingIOError:
            return 0
