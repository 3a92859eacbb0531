"""Blocking reads and writes, on descriptors that an agent may have made non-blocking."""

import os
from collections.abc import Iterator, Sequence
from select import select

from narya.wire.lines import READ_BYTES


def read_all(descriptor: int) -> Iterator[bytes]:
    while True:
        try:
            chunk = os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            select([descriptor], [], [])
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        yield chunk


def write_lines(descriptor: int, lines: Sequence[bytes]) -> None:
    # The last newline is written apart, so that a long line, which comes alone, is never copied.
    unwritten = memoryview(b"\n".join(lines))
    while lines:
        try:
            written = os.writev(descriptor, (unwritten, b"\n"))
        except BlockingIOError:
            select([], [descriptor], [])
            continue
        if written > len(unwritten):
            return
        unwritten = unwritten[written:]
