"""A modern server sends notices only while a `subscriptions/listen` is open. This keeps them open."""

from collections.abc import Callable, Mapping
from typing import Any

import trio

from narya.toolservers.protocol.connection import Answer, Connection
from narya.wire import protocol
from narya.wire.codec import Message, decode

_FIRST_PAUSE = 1
_LONGEST_PAUSE = 60


class Stream:
    def __init__(self, request: Answer) -> None:
        self.request = request
        self.scope = trio.CancelScope()
        # The acknowledgement, or what came in its place.
        self.opened = Answer()


class Listening:
    def __init__(self, connection: Connection, nursery: trio.Nursery) -> None:
        self._connection, self._nursery = connection, nursery
        self._streams: set[Stream] = set()

    def open(self, wanted: Mapping[str, Any], on_gap: Callable[[], None] = lambda: None) -> Stream:
        """`on_gap` is called when the stream has been opened again, since notices may have been missed."""
        stream = Stream(self._ask(wanted))
        self._streams.add(stream)
        self._nursery.start_soon(self._keep_open, stream, wanted, on_gap)
        return stream

    def close(self, stream: Stream) -> None:
        self._streams.discard(stream)
        stream.scope.cancel()
        self._connection.forget(stream.request.request_id)
        self._connection.cancel(stream.request.request_id, "nobody listens any more")

    def take(self, notice: Message) -> bool:
        """Whether the notice is about a stream itself."""
        if notice.method not in (protocol.ACKNOWLEDGED, "notifications/cancelled"):
            return False
        params = {key: decode(value) for key, value in (notice.params or {}).items()}
        named = params.get("requestId") or protocol.as_object(params.get("_meta")).get(
            protocol.META_SUBSCRIPTION
        )
        for stream in self._streams:
            if stream.request.request_id == named:
                (stream.opened if notice.method == protocol.ACKNOWLEDGED else stream.request).on_outcome(
                    notice
                )
        return True

    def _ask(self, wanted: Mapping[str, Any]) -> Answer:
        return self._connection.ask("subscriptions/listen", {"notifications": wanted})

    async def _keep_open(self, stream: Stream, wanted: Mapping[str, Any], on_gap: Callable[[], None]) -> None:
        pause = _FIRST_PAUSE
        with stream.scope:
            while True:
                began = trio.current_time()
                await stream.request.arrived.wait()
                self._connection.forget(stream.request.request_id)
                if stream.request.outcome and not stream.opened.outcome:
                    stream.opened.on_outcome(stream.request.outcome)
                if trio.current_time() - began > _LONGEST_PAUSE:
                    pause = _FIRST_PAUSE
                await trio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
                stream.request = self._ask(wanted)
                on_gap()
