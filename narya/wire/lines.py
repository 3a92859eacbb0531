"""Newline framing, with no I/O."""

from narya import limits


class LineTooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__(limits.MESSAGE_TOO_LARGE)


class LineSplitter:
    """Turns chunks into lines, in time linear in their size and with at most `limit` bytes held."""

    def __init__(self, limit: int = limits.MESSAGE_BYTES) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._held = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes. A chunk is never itself over the limit."""
        # `in` is a memchr, and far quicker than `split` over the middle of a long line.
        lines = chunk.split(b"\n") if b"\n" in chunk else [chunk]
        if self._held + len(lines[0]) > self._limit:
            raise LineTooLongError
        rest = lines.pop()
        if lines and self._parts:
            self._parts.append(lines[0])
            lines[0] = self.flush()
        if rest:
            self._parts.append(rest)
            self._held += len(rest)
        return lines

    def flush(self) -> bytes:
        """Take the unfinished line."""
        line = b"".join(self._parts)
        self._parts.clear()
        self._held = 0
        return line
