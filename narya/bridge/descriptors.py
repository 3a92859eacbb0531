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
    unwritten = memoryview(b"\n".join([*lines, b""]))
    while unwritten:
        try:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        except BlockingIOError:
            select([], [descriptor], [])
