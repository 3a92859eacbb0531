"""The messages for one HTTP response, which is JSON if a reply comes first and otherwise an event stream."""

import json
from collections import deque
from collections.abc import Callable

import trio

from narya.gateway.http.request import Headers, Request
from narya.wire import protocol
from narya.wire.codec import decode, encode, on_one_line
from narya.wire.lenient import is_strict

# Most replies come within this, and are spared a task that watches for the client's leaving.
_QUICK_REPLY = 0.1
_HEARTBEAT = 15
# Past this many unread messages, notifications are dropped. A reply or a question never is.
_LONGEST_BACKLOG = 1000
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache, no-transform")]

StatusOf = Callable[[bytes], int]


class Outbox:
    def __init__(self) -> None:
        self._messages: deque[bytes] = deque()
        self._arrived = trio.Event()
        self._is_closed = False

    def put(self, message: bytes) -> None:
        is_droppable = len(self._messages) >= _LONGEST_BACKLOG and protocol.is_notification(message)
        if not (self._is_closed or is_droppable):
            self._messages.append(message)
            self._arrived.set()

    def close(self) -> None:
        self._is_closed = True
        self._arrived.set()

    async def answer(
        self, request: Request, headers: Headers = (), status_of: StatusOf | None = None
    ) -> None:
        """Until the reply is sent. With `status_of`, a stream is put off so that a status can be chosen."""
        await self._wait(_QUICK_REPLY)
        await (self._send_json if self._has_reply else self.stream)(request, headers, status_of)

    async def stream(
        self, request: Request, headers: Headers = (), status_of: StatusOf | None = None
    ) -> None:
        """Until the reply is sent, this is closed, or the client leaves."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(request.cancel_on_disconnect, nursery.cancel_scope)
            if status_of:
                await self._wait(_HEARTBEAT)
            if self._has_reply:
                await self._send_json(request, headers, status_of)
            else:
                await self._send_events(request, headers)
            nursery.cancel_scope.cancel()

    @property
    def _has_reply(self) -> bool:
        return bool(self._messages) and protocol.is_reply(self._messages[0])

    async def _wait(self, seconds: float) -> None:
        if not (self._messages or self._is_closed):
            if self._arrived.is_set():  # If it is not, another stream may be waiting for it.
                self._arrived = trio.Event()
            with trio.move_on_after(seconds):
                await self._arrived.wait()

    async def _send_json(self, request: Request, headers: Headers, status_of: StatusOf | None) -> None:
        reply = _as_strict_json(self._messages.popleft())
        await request.respond(status_of(reply) if status_of else 200, reply, headers)

    async def _send_events(self, request: Request, headers: Headers) -> None:
        await request.send(
            {"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS, *headers]}
        )
        while self._messages or not self._is_closed:
            if self._has_reply:
                self.close()
            event = b": heartbeat\n\n"
            if self._messages:
                event = b"event: message\ndata: %b\n\n" % _as_strict_json(self._messages.popleft())
            await request.send({"type": "http.response.body", "body": event, "more_body": True})
            await self._wait(_HEARTBEAT)
        await request.send({"type": "http.response.body", "body": b""})


def _as_strict_json(message: bytes) -> bytes:
    """HTTP clients lose a whole message to one NaN or lone surrogate, so those become null and `?`."""
    if is_strict(message):
        return on_one_line(message)
    return encode(decode(json.dumps(decode(message), ensure_ascii=False).encode(errors="replace")))
