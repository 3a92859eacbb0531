"""The text of replies and commands as it arrives. It is streamed from memory, and never stored."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from narya.model.events import EventType
from narya.store.records import Row
from narya.wire.codec import encode

# The deltas of ended messages are kept up to about this size, for readers that are a little behind.
_KEPT_CHARACTERS = 4 * 1024 * 1024
_OVERHEAD = 200


class OpenMessage:
    """A reply or an output that is being written. `labels` name its turn, and its message or call."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels, self.has_ended = labels, False
        self.lengths = {"text": 0, "reasoning": 0, "output": 0}


class _Delta:
    __slots__ = ("id", "kind", "message", "milliseconds", "offset", "pieces")
    id: int
    milliseconds: int

    def __init__(self, message: OpenMessage, kind: str) -> None:
        self.message, self.kind, self.offset = message, kind, message.lengths[kind]
        self.pieces: list[str] = []

    @property
    def type(self) -> EventType:
        return EventType.TOOL_OUTPUT if self.kind == "output" else EventType.MESSAGE_DELTA


class Deltas:
    """Text is merged until somebody reads it, and only then gets an id."""

    def __init__(self) -> None:
        self._unpublished: list[_Delta] = []
        self._latest: dict[OpenMessage, _Delta] = {}
        self._published: list[_Delta] = []
        self._size = self._size_after_trim = 0

    def add(self, message: OpenMessage, kind: str, text: str) -> None:
        delta = self._latest.get(message)
        if delta is None or delta.kind != kind:
            delta = self._latest[message] = _Delta(message, kind)
            self._unpublished.append(delta)
        delta.pieces.append(text)
        message.lengths[kind] += len(text)

    def publish(self, last_id: int, milliseconds: int) -> int:
        """Number what has arrived, from after `last_id`. Returns the last id."""
        for delta in self._unpublished:
            delta.id = last_id = last_id + 1
            delta.milliseconds, delta.pieces = milliseconds, ["".join(delta.pieces)]
            self._size += _size_of(delta)
        self._published += self._unpublished
        self._unpublished, self._latest = [], {}
        if self._size > self._size_after_trim + _KEPT_CHARACTERS:
            self._trim()
        return last_id

    def between(self, after: int, last: int, session: str | None, types: Sequence[str]) -> list[Row]:
        start, stop = (bisect_right(self._published, end, key=lambda each: each.id) for end in (after, last))
        return [
            Row(
                each.id,
                each.milliseconds,
                each.type,
                encode(
                    {**each.message.labels, "kind": each.kind, "offset": each.offset, "text": each.pieces[0]}
                ),
            )
            for each in self._published[start:stop]
            if session in (None, each.message.labels["sessionId"]) and (not types or each.type in types)
        ]

    def _trim(self) -> None:
        kept, self._size = [], 0
        for delta in reversed(self._published):
            if self._size < _KEPT_CHARACTERS or not delta.message.has_ended:
                kept.append(delta)
                self._size += _size_of(delta)
        self._published, self._size_after_trim = kept[::-1], self._size


def _size_of(delta: _Delta) -> int:
    return len(delta.pieces[0]) + _OVERHEAD
