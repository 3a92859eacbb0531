"""Carrying an HTTP request's large values past the SDK.

It would decode them and encode them again, which takes thirty times their size, holds up the whole host, and
leaves the last one in memory for as long as its session lasts.
"""

from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex
from typing import Any

from narya.wire.codec import MalformedError, Message, Raw, decode_fields, encode, is_object, on_one_line
from narya.wire.lenient import is_strict

_LARGE = 64 * 1024
_KEY = "narya.bypass"


class Bypass:
    def __init__(self, scope: Any, body: bytes, send: Any) -> None:
        self._body = body
        self._headers, self._send = scope["headers"], send
        self._held: dict[bytes, Raw] = {}
        scope[_KEY] = self

    @staticmethod
    def of(scope: Any) -> "Bypass":
        bypass: Bypass = scope[_KEY]
        return bypass

    def body_for_the_sdk(self, messages: Sequence[Message]) -> bytes:
        """Without its large arguments, unless the SDK has headers to check against them."""
        if len(self._body) < _LARGE or len(messages) != 1 or messages[0].id is None:
            return self._body
        (request,), is_checked = messages, any(name.startswith(b"mcp-param-") for name, _ in self._headers)
        params: dict[str, Any] = dict(request.params or {})
        if "arguments" in params and is_object(params["arguments"]) and not is_checked:
            with suppress(MalformedError):
                arguments = decode_fields(params["arguments"])
                params["arguments"] = {key: value for key, value in arguments.items() if len(value) < _LARGE}
                envelope = {"jsonrpc": request.jsonrpc, "id": request.id, "method": request.method}
                return encode(envelope | {"params": params})
        return self._body

    def take_body(self) -> bytes:
        """The request as it was sent. Only once, since the SDK keeps this for as long as its session."""
        body, self._body = self._body, b""
        return body

    def reply_for_the_sdk(self, message: bytes) -> bytes:
        """With a stand-in for each large member of its result, which `send` puts back.

        Not for one with NaN or a lone surrogate, which has to be mended, or most clients would lose it all.
        """
        if len(message) < _LARGE:
            return message
        fields: dict[str, Any] = decode_fields(message)
        if "result" not in fields:
            return message
        result = {
            key: self._hold(value) if len(value) >= _LARGE and key != "_meta" and is_strict(value) else value
            for key, value in decode_fields(fields["result"]).items()
        }
        return encode(fields | {"result": result})

    async def send(self, event: Any) -> None:
        """An ASGI `send`. The SDK writes each message in one piece."""
        if self._held and event["type"] == "http.response.start":
            event = event | {"headers": [each for each in event["headers"] if each[0] != b"content-length"]}
        for stand_in in [each for each in self._held if each in event.get("body", b"")]:
            text = on_one_line(bytes(self._held.pop(stand_in)))
            event = event | {"body": event["body"].replace(stand_in, text)}
        await self._send(event)

    def _hold(self, value: Raw) -> Raw:
        stand_in = encode(token_hex(16))
        self._held[stand_in] = value
        return Raw(stand_in)
