"""A command's output, in bounded memory however much there is."""

import codecs
from collections import deque
from collections.abc import Callable

import trio

# Of the start, and again of the end.
_KEPT_BYTES = 500 * 1024
_LIVE_BYTES = 256 * 1024
_LIVE_PAUSE = 0.1
_LIVE_END = "\n[The rest of the output is not shown live.]\n"


class Output:
    def __init__(self, on_live_text: Callable[[str], None]) -> None:
        self._on_live_text = on_live_text
        self._head = bytearray()
        self._tail = deque[bytearray]()
        self._total = 0
        self._shown = 0
        self._has_more = trio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes) -> None:
        if self._total <= _LIVE_BYTES:
            self._has_more.set()
        self._total += len(chunk)
        if room := _KEPT_BYTES - len(self._head):
            self._head += chunk[:room]
            chunk = chunk[room:]
        # The end is kept in a few blocks, so that dropping the oldest moves no bytes.
        if not self._tail or len(self._tail[-1]) >= _KEPT_BYTES // 8:
            self._tail.append(bytearray())
            if len(self._tail) > 9:
                self._tail.popleft()
        self._tail[-1] += chunk

    async def show_live(self) -> None:
        """Runs until it is cancelled, and then shows what is left."""
        try:
            while True:
                await self._has_more.wait()
                self._has_more = trio.Event()
                self._show(is_last=False)
                await trio.sleep(_LIVE_PAUSE)
        finally:
            self._show(is_last=True)

    def _show(self, is_last: bool) -> None:
        if self._shown > _LIVE_BYTES:
            return
        text = self._decoder.decode(self._head[self._shown : _LIVE_BYTES], is_last)
        self._shown = self._total
        if text := text + (_LIVE_END if self._total > _LIVE_BYTES else ""):
            self._on_live_text(text)

    def text(self) -> str:
        tail = b"".join(self._tail)[-_KEPT_BYTES:]
        dropped = self._total - len(self._head) - len(tail)
        gap = f"\n[{dropped:,} bytes of output were dropped here.]\n".encode() if dropped else b""
        return (self._head + gap + tail).decode(errors="replace")
