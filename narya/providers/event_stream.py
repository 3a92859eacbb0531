"""From the chunks of a response to the data of its server-sent events, in bounded memory."""

from narya.providers.failures import AttemptError, describe_page
from narya.wire.lenient import is_strict
from narya.wire.lines import LineSplitter, LineTooLongError

_EVENT_BYTES = 16 * 1024 * 1024
# A reply of 128,000 tokens, each in an event of its own, takes about a third of this.
_STREAM_BYTES = 128 * 1024 * 1024
_FIELDS = (b"data", b"event", b"id", b"retry", b":")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class EventStream:
    """Each wire repeats an event's name in its data, so names are passed over. Plain JSON is one event."""

    def __init__(self) -> None:
        self._lines = LineSplitter(_EVENT_BYTES)
        self._data = bytearray()
        self._size = 0
        self.is_plain_json: bool | None = None

    def feed(self, chunk: bytes) -> list[bytes]:
        self._size += len(chunk)
        if self._size > _STREAM_BYTES:
            raise AttemptError(f"its reply is over the limit of {_STREAM_BYTES >> 20} MiB")
        if self.is_plain_json is None:
            if not (chunk := chunk.removeprefix(_BYTE_ORDER_MARK).lstrip()):
                return []
            if chunk.startswith(b"<"):
                raise AttemptError(describe_page(chunk.decode(errors="replace")))
            self.is_plain_json = chunk.startswith(b"{")
            if not (self.is_plain_json or any(chunk.startswith(each[: len(chunk)]) for each in _FIELDS)):
                raise not_a_stream(chunk)
        if self.is_plain_json:
            self._data += chunk
            return self._checked([])
        try:
            return self._checked(self._events_in(self._lines.feed(chunk)))
        except LineTooLongError:
            raise _too_long() from None

    def finish(self) -> list[bytes]:
        """The last event, if it lacks only the blank line after it."""
        last = [bytes(self._data)] if self.is_plain_json else self._events_in([self._lines.flush(), b""])
        return [data for data in last if is_strict(data) or data.strip() == b"[DONE]"]

    def _events_in(self, lines: list[bytes]) -> list[bytes]:
        events, data = [], self._data
        for line in lines:
            if line[:5] == b"data:":
                data += line[5:]
            elif data and len(line) < 2:
                events.append(bytes(data))
                data.clear()
        return events

    def _checked(self, events: list[bytes]) -> list[bytes]:
        if len(self._data) > _EVENT_BYTES:
            raise _too_long()
        return events


def not_a_stream(content: bytes) -> AttemptError:
    said = content.decode(errors="replace")
    return AttemptError(f"it sent no stream of events, so check its url and api. It said: {said}")


def _too_long() -> AttemptError:
    return AttemptError(f"it sent an event that is over the limit of {_EVENT_BYTES >> 20} MiB")
