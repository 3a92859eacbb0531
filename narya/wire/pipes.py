"""Reading and writing descriptors with no task switch between a message and its handler."""

import os
from collections import deque
from collections.abc import Callable

import trio

_READ_BYTES = 256 * 1024


async def read_chunks(descriptor: int, on_chunk: Callable[[bytes], None]) -> None:
    """Hand on what arrives, until the end of the file."""
    os.set_blocking(descriptor, False)
    while True:
        await trio.lowlevel.wait_readable(descriptor)
        try:
            chunk = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        on_chunk(chunk)


class Writer:
    """Writes at once what the descriptor will take, and queues the rest for `run`."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._queue: deque[memoryview] = deque()
        self._queued = trio.Event()
        self.backlog = 0

    def write(self, data: bytes) -> None:
        """Never blocks. Raises `ConnectionError` only if the reader is gone and got none of `data`."""
        written = 0 if self._queue else self._write_some(data)
        if written < len(data):
            self._queue.append(memoryview(data)[written:])
            self.backlog += len(data) - written
            self._queued.set()

    async def run(self) -> None:
        """Write out the queue, until the reader is gone."""
        while True:
            await self._queued.wait()
            while self._queue:
                await trio.lowlevel.wait_writable(self._descriptor)
                try:
                    self._write_queue()
                except ConnectionError:
                    self._queue.clear()
                    self.backlog = 0
                    return
            self._queued = trio.Event()

    def _write_queue(self) -> None:
        while self._queue:
            written = self._write_some(self._queue[0])
            self.backlog -= written
            if written < len(self._queue[0]):
                self._queue[0] = self._queue[0][written:]
                return
            self._queue.popleft()

    def _write_some(self, data: bytes | memoryview) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
