"""What the bridge must know of a session to outlive its host. There is no I/O here."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from narya.wire.codec import MalformedError, RequestId, TooDeepError, decode, decode_messages
from narya.wire.protocol import ACKNOWLEDGED, META_SUBSCRIPTION

END_BYTES = 200
_LISTEN = "subscriptions/listen"
_SETS_UP = ("initialize", "logging/setLevel", "resources/subscribe", _LISTEN)
_TEARS_DOWN = ("resources/unsubscribe", "notifications/cancelled")
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{0,100}")\s*'
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"\s*'
_ID_AT_THE_START = re.compile(rb'\s*\{\s*(?:"\w+"\s*:\s*"[^"]{0,100}"\s*,\s*)*' + _ID + rb",")
_REPLY = re.compile(rb'\{"jsonrpc":"2.0",' + _ID + rb',"result":')
_ID_AT_THE_END = re.compile(_ID + rb"(?:,\s*" + _VERSION + rb")?\}\s*$")


class _Envelope(msgspec.Struct, gc=False):
    id: RequestId | None = None
    method: str | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def _envelopes(line: bytes) -> Sequence[Any]:
    """Raises `TooDeepError` if the line is too deep for even its envelope to be read."""
    try:
        return (_decode_envelope(line),)
    except RecursionError:
        raise TooDeepError from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        try:
            return decode_messages(line)
        except MalformedError as error:
            return error.messages


def find_id(start: bytes, end: bytes) -> RequestId | None:
    """A message that cannot be read must still get its refusal. Clients put the id first, or last."""
    match = _ID_AT_THE_START.match(start[:1000]) or _ID_AT_THE_END.search(end[-END_BYTES:])
    if match is None:
        return None
    return match[1][1:-1].decode() if match[1].startswith(b'"') else int(match[1])


class OpenRequests:
    def __init__(self) -> None:
        self.unanswered: set[RequestId] = set()
        # The requests whose effect a new host has to be told of, by what they set.
        self._replayable: dict[tuple[str, Any], tuple[RequestId, str]] = {}

    def replay(self) -> list[str]:
        return [line for _, line in self._replayable.values()]

    def on_sent(self, line: bytes) -> bool:
        """False if the line is too deep for even its envelope to be read."""
        try:
            messages = _envelopes(line)
        except TooDeepError:
            return False
        for message in messages:
            if message.method and message.id is not None:
                self.unanswered.add(message.id)
            if message.method in _SETS_UP or message.method in _TEARS_DOWN:
                self._track_setup(line, message)
        return True

    def on_received(self, line: bytes) -> None:
        # The host writes a reply's id first, so its result need not be read.
        for message in _envelopes(line[: reply.end()] + b"0}" if (reply := _REPLY.match(line)) else line):
            if message.method is None:
                self.unanswered.discard(message.id)
                self._replayable.pop((_LISTEN, message.id), None)
            elif message.method == ACKNOWLEDGED:
                self.unanswered.discard(decode(line)["params"]["_meta"][META_SUBSCRIPTION])

    def take_lost(self) -> list[RequestId]:
        """The requests that will get no reply now. What they would have set up is forgotten too."""
        lost, self.unanswered = self.unanswered, set()
        self._replayable = {key: sent for key, sent in self._replayable.items() if sent[0] not in lost}
        return list(lost)

    def _track_setup(self, line: bytes, message: _Envelope) -> None:
        try:
            params = decode(line).get("params") or {}
            subject = params.get("requestId" if message.id is None else "uri")
            hash(subject)
        except (MalformedError, AttributeError, TypeError):
            return
        if message.method == "notifications/cancelled":
            self.unanswered.discard(subject)
            self._replayable.pop((_LISTEN, subject), None)
        elif message.method == "resources/unsubscribe":
            self._replayable.pop(("resources/subscribe", subject), None)
        elif message.id is not None:
            key = (str(message.method), message.id if message.method == _LISTEN else subject)
            self._replayable[key] = (message.id, line.decode(errors="replace"))
