"""Newline framing, with no I/O."""

from narya import limits

# Under the size for which malloc asks the system for new pages each time.
READ_BYTES = 120 * 1024
# For the bridge's socket. With the system's own size, both ends wake many times for one large message.
SOCKET_BUFFER = 2 * 1024 * 1024
# Past this, a line grows as one block, which the system gets back. malloc would keep its many small chunks.
_LONG_LINE = 4 * 1024 * 1024


def reuse_large_buffers() -> None:
    """Once glibc has freed a block this large, it keeps twice as much, and so faults in no new pages."""
    bytes(4 * 1024 * 1024)


class LineTooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__(limits.MESSAGE_TOO_LARGE)


class LineSplitter:
    """Turns chunks into lines, in time linear in their size and with at most `limit` bytes held."""

    def __init__(self, limit: int = limits.MESSAGE_BYTES) -> None:
        self._limit = limit
        self._parts: list[bytes | bytearray] = []
        self._held = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes. A chunk is never itself over the limit."""
        # `partition` is a memchr, and far quicker than `split` over a long line.
        first, newline, others = chunk.partition(b"\n")
        lines = [first, *others.split(b"\n")] if newline else [first]
        if self._held + len(lines[0]) > self._limit:
            raise LineTooLongError
        rest = lines.pop()
        if lines and self._parts:
            self._parts.append(lines[0])
            lines[0] = self.flush()
        if rest:
            self._hold(rest)
        return lines

    def _hold(self, part: bytes) -> None:
        self._held += len(part)
        if self._parts and isinstance(last := self._parts[-1], bytearray):
            last.extend(part)
        else:
            self._parts.append(bytearray(part) if self._held > _LONG_LINE else part)

    def flush(self) -> bytes:
        """Take the unfinished line."""
        line = b"".join(self._parts)
        self._parts.clear()
        self._held = 0
        return line
