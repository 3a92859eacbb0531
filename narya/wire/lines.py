"""Newline framing, with no I/O."""

from io import BytesIO

from narya._util import limits

# Reads stay under the size at which malloc asks the system for new pages each time.
READ_BYTES = 120 * 1024
# For the bridge's socket. With the system's own size, both ends wake many times for one large message.
SOCKET_BUFFER = 2 * 1024 * 1024


def reuse_large_buffers() -> None:
    """Free one large block. glibc then keeps twice as much, so large messages fault in no new pages."""
    bytes(4 * 1024 * 1024)


class LineTooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__(limits.MESSAGE_TOO_LARGE)


class LineSplitter:
    """Turns chunks into lines, in time linear in their size and with at most `limit` bytes held."""

    def __init__(self, limit: int = limits.MESSAGE_BYTES) -> None:
        self._limit = limit
        # A `BytesIO` grows as one block, which the system gets back, and yields its bytes with no copy.
        self._unfinished = BytesIO()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes. A chunk is never itself over the limit."""
        # `partition` is a memchr, and far quicker than `split` over a long line.
        first, newline, others = chunk.partition(b"\n")
        lines = [first, *others.split(b"\n")] if newline else [first]
        held = self._unfinished.tell()
        if held + len(lines[0]) > self._limit:
            raise LineTooLongError
        rest = lines.pop()
        if lines and held:
            self._unfinished.write(lines[0])
            lines[0] = self.flush()
        if rest:
            self._unfinished.write(rest)
        return lines

    def flush(self) -> bytes:
        """Take the unfinished line."""
        line, self._unfinished = self._unfinished.getvalue(), BytesIO()
        return line
