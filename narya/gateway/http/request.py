"""One HTTP request to an MCP endpoint: reading it, checking it, and answering it in one piece."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import trio

from narya._util import limits
from narya.wire import protocol
from narya.wire.codec import MalformedError, Message, decode_messages, on_one_line

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

_LOCAL = r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_LOCAL_HOST, _LOCAL_ORIGIN = re.compile(_LOCAL), re.compile(f"https?://{_LOCAL}")
_JSON = re.compile(r"application/(json|\*)|\*/\*", re.IGNORECASE)
_EVENTS = re.compile(r"text/(event-stream|\*)|\*/\*", re.IGNORECASE)


class RefusedError(Exception):
    """A request that gets an HTTP error status, with a JSON-RPC error as its body."""

    def __init__(self, status: int, cause: str | bytes) -> None:
        """`cause` is the error's message, or the whole body."""
        if isinstance(cause, str):
            cause = protocol.error_reply(None, {"code": protocol.INVALID_REQUEST, "message": cause})
        self.status, self.body = status, cause


class Request:
    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.method: str = scope["method"]
        self.headers: dict[str, str] = {}
        for name, value in scope["headers"]:
            key, text = name.decode(), value.decode("latin-1")
            # Joined as HTTP says, so that a repeated routing header matches no body.
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text
        self._receive, self.send = receive, send

    def check(self) -> None:
        """Raises `RefusedError`. A forwarded port must not let a web page in, so both names must be local."""
        # In HTTP, a request with no Accept header accepts anything.
        headers, accepted = self.headers, self.headers.get("accept", "*/*")
        if not _LOCAL_HOST.fullmatch(headers.get("host", "")):
            raise RefusedError(421, "The Host header must name localhost.")
        if "origin" in headers and not _LOCAL_ORIGIN.fullmatch(headers["origin"]):
            raise RefusedError(403, "The Origin header must name localhost.")
        if self.method in ("GET", "POST") and not _EVENTS.search(accepted):
            raise RefusedError(406, "The Accept header must have text/event-stream.")
        if self.method == "POST" and not _JSON.search(accepted):
            raise RefusedError(406, "The Accept header must have application/json.")

    async def read_message(self) -> Message:
        """Raises `RefusedError`, or `EOFError` if the client leaves first."""
        body = await self._read_body()
        try:
            messages = decode_messages(on_one_line(body), allow_nan=False)
        except MalformedError as error:
            raise RefusedError(400, protocol.refusals(error)[0]) from None
        if not self.headers.get("content-type", "").lower().startswith("application/json"):
            raise RefusedError(415, "The Content-Type header must be application/json.")
        if len(messages) > 1:
            raise RefusedError(400, "The body must be one JSON-RPC message, and not a batch.")
        return messages[0]

    async def respond(self, status: int, body: bytes = b"", headers: Headers = ()) -> None:
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *headers]
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        await self.send({"type": "http.response.body", "body": body})

    async def cancel_on_disconnect(self, scope: trio.CancelScope) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    async def _read_body(self) -> bytes:
        parts, size = [], 0
        while max(size, int(self.headers.get("content-length", 0))) <= limits.MESSAGE_BYTES:
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise EOFError
            parts.append(event["body"])
            size += len(event["body"])
            if not event["more_body"] and size <= limits.MESSAGE_BYTES:
                return b"".join(parts)
        raise RefusedError(413, f"Refused: {limits.MESSAGE_TOO_LARGE}")
