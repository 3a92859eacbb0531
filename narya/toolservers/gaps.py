"""Finding out which of a server's lists changed while its stream of notices was down."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256

import trio

from narya.toolservers.connection import Connection
from narya.toolservers.faults import Fault
from narya.toolservers.handshake import Profile
from narya.toolservers.tools import list_all
from narya.wire.codec import encode

# However often the stream closes, the lists are read no more often than this.
_PAUSE = 30
_READING_WAIT = 60
_LISTINGS = {
    "prompts": [("prompts/list", "prompts", "name")],
    "resources": [
        ("resources/list", "resources", "uri"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate"),
    ],
}


class Gaps:
    def __init__(
        self,
        connection: Connection,
        profile: Profile,
        changes: Mapping[str, int],
        on_changed: Callable[[str], None],
    ) -> None:
        """`changes` counts the changes to each list that agents have been told of."""
        self._connection, self._changes, self._on_changed = connection, changes, on_changed
        # The lists of a server that announces nothing are never kept.
        self._kinds = [kind for kind in _LISTINGS if profile.offers(kind, "listChanged")]
        self._known: dict[str, tuple[int, bytes | None]] = {}
        self._opened = trio.Event()
        self._had_gap = False

    def on_stream_opened(self, after_gap: bool) -> None:
        self._had_gap |= after_gap
        self._opened.set()

    async def run(self) -> None:
        while True:
            await self._opened.wait()
            had_gap, self._had_gap, self._opened = self._had_gap, False, trio.Event()
            if had_gap:
                # Tools are compared further on, so this only has them read.
                self._on_changed("tools")
            for kind in self._kinds:
                digest = await self._digest(kind)
                # After an announced change, agents may hold another list than the one last read here.
                if had_gap and self._known.get(kind) != (self._changes[kind], digest):
                    self._on_changed(kind)
                self._known[kind] = (self._changes[kind], digest)
            if had_gap:
                await trio.sleep(_PAUSE)

    async def _digest(self, kind: str) -> bytes | None:
        with trio.move_on_after(_READING_WAIT), suppress(Fault):
            lists = [await list_all(self._connection.request, *listing) for listing in _LISTINGS[kind]]
            return sha256(encode([[items[key] for key in sorted(items)] for items in lists])).digest()
        return None
