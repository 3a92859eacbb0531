"""JSON-RPC with one server, over any transport.

Sending never blocks, and a reply is handed to its receiver from the transport's own task. So a call costs
no task and no task switch, and nothing that waits on a silent server can hold up its caller.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from random import randrange
from typing import Any, Protocol

import trio

from narya.model import TransportKind
from narya.tools.source import Tool
from narya.toolservers.protocol.faults import Fault, NotRun
from narya.wire import protocol
from narya.wire.codec import Fields, MalformedError, Message, decode


class Transport(Protocol):
    kind: TransportKind
    pid: int | None

    def send(self, message: bytes) -> None:
        """Take a message without blocking, or raise `NotRun`."""

    def admit(self, tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
        """Learn the server's tools, and return those that can be called over this transport."""
        return tools

    async def run(self, connection: "Connection") -> None:
        """Carry messages until cancelled, then clean up in bounded time. Close `connection` if it ends."""


class Receiver(Protocol):
    """Gets one reply or one fault for its request, and any progress before that."""

    def on_outcome(self, outcome: Message | Fault) -> None: ...

    def on_progress(self, params: Fields) -> None:
        return


class Observer(Protocol):
    """Hears of what concerns the whole connection, before any receiver does."""

    def on_alive(self) -> None: ...

    def on_fault(self, fault: Fault) -> None: ...

    def on_closed(self, fault: Fault) -> None: ...

    def on_error_without_id(self, reply: Message) -> None:
        """The server could not read one of our requests, and does not say which."""

    def on_message(self, message: Message, related: Receiver | None) -> None:
        """A request or notification from the server. `related` is the request whose stream it came on."""


class Answer(Receiver):
    """A receiver for a task to wait on."""

    def __init__(self) -> None:
        self.request_id = 0
        self.outcome: Message | Fault | None = None
        self.arrived = trio.Event()

    def on_outcome(self, outcome: Message | Fault) -> None:
        self.outcome = outcome
        self.arrived.set()

    async def get(self) -> Message:
        await self.arrived.wait()
        if isinstance(self.outcome, Fault):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome


class Connection:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.observer: Observer | None = None
        self.on_message: Callable[[Message, Receiver | None], None] = self.pass_on
        # Set when an older HTTP server's stream of notices is back, after some may have been missed.
        self.gap_ended = trio.Event()
        # Told the id of a request that nobody waits for any more, so that HTTP can close its stream.
        self.on_forget: Callable[[int], None] = lambda request_id: None
        self.revision: str | None = None
        self.fault: Fault | None = None
        self.closed = trio.Event()
        self._envelope: dict[str, Any] = {}
        self._pending: dict[int, Receiver] = {}
        # Ids start at random, since a server may print replies from its own clients on stdout.
        self._last_id = randrange(1 << 20, 1 << 30)
        # The last id at the time of a notification or an answer that the server may not have read yet.
        self._posted_after: int | None = None

    @property
    def is_modern(self) -> bool:
        return bool(self._envelope)

    def speak(self, revision: str | None) -> None:
        """Send what follows in this revision."""
        self.revision = revision
        self._envelope = {}
        if revision in protocol.MODERN_REVISIONS:
            self._envelope = {
                protocol.META_REVISION: revision,
                protocol.META_CLIENT: protocol.IMPLEMENTATION,
                protocol.META_CAPABILITIES: {},
            }

    def send(
        self,
        method: str,
        params: Mapping[str, Any],
        receiver: Receiver,
        meta: Mapping[str, Any] | None = None,
    ) -> int:
        """Send a request, and return its id. With any `meta`, it asks for progress. Raises `NotRun`."""
        if self.fault:
            raise NotRun(self.fault.cause)
        self._last_id = request_id = self._last_id + 1
        if meta is not None:
            params = {**params, "_meta": {**self._envelope, **meta, "progressToken": request_id}}
        elif self._envelope:
            params = {**params, "_meta": self._envelope}
        self.transport.send(protocol.request(request_id, method, params))
        self._pending[request_id] = receiver
        return request_id

    def ask(self, method: str, params: Mapping[str, Any]) -> Answer:
        answer = Answer()
        try:
            answer.request_id = self.send(method, params, answer)
        except NotRun as fault:
            answer.on_outcome(fault)
        return answer

    async def request(self, method: str, params: Mapping[str, Any]) -> Message:
        """Raises `Fault`. If the wait is cancelled, so is the request."""
        answer = self.ask(method, params)
        try:
            return await answer.get()
        finally:
            if self._pending.pop(answer.request_id, None):
                self.cancel(answer.request_id, "nobody waits for it any more")

    def post(self, message: bytes) -> None:
        """Send a notification or a reply. If the server is gone, there is nobody left to tell."""
        if not self.fault:
            self._posted_after = self._last_id
            with suppress(NotRun):
                self.transport.send(message)

    def forget(self, request_id: int) -> None:
        self._pending.pop(request_id, None)
        self.on_forget(request_id)

    def cancel(self, request_id: int, reason: str) -> None:
        self.post(
            protocol.notification("notifications/cancelled", {"requestId": request_id, "reason": reason})
        )

    def receive(self, message: Message, related_id: Any = None) -> None:
        """Take a message that the server wrote."""
        if self.fault:
            return
        if message.method is None:
            if self.observer:
                self.observer.on_alive()
            if receiver := self._pending.pop(_as_ours(message.id), None):
                if self._posted_after is not None and _as_ours(message.id) > self._posted_after:
                    self._posted_after = None
                receiver.on_outcome(message)
            elif message.id is None and message.error and self.observer:
                # Some servers answer a notification that they do not know with such an error too.
                if self._posted_after is None:
                    self.observer.on_error_without_id(message)
                self._posted_after = None
            return
        try:
            self._on_notice_or_request(message, related_id)
        except MalformedError as error:
            if message.id is not None:
                self.decline(message, str(error))

    def _on_notice_or_request(self, message: Message, related_id: Any) -> None:
        if message.method == "notifications/progress":
            params = message.params or {}
            token = decode(params["progressToken"]) if "progressToken" in params else None
            if receiver := self._pending.get(_as_ours(token)):
                receiver.on_progress(params)
        elif message.id is not None and message.method == "ping":
            self.post(protocol.result_reply(message.id, {}))
        else:
            self.on_message(message, self._pending.get(related_id))

    def pass_on(self, message: Message, related: Receiver | None) -> None:
        """Give a server's request or notification to the observer, if there is one yet."""
        if self.observer:
            self.observer.on_message(message, related)
        elif message.id is not None:
            self.decline(message, "the connection is not ready")

    def decline(self, request: Message, reason: str) -> None:
        error = {"code": protocol.METHOD_NOT_FOUND, "message": f"Narya cannot answer this: {reason}"}
        self.post(protocol.error_reply(request.id, error))

    def fail(self, request_id: Any, fault: Fault) -> None:
        """One request will get no reply."""
        if receiver := self._pending.pop(_as_ours(request_id), None):
            if self.observer:
                self.observer.on_fault(fault)
            receiver.on_outcome(fault)

    def close(self, fault: Fault) -> None:
        """No request will get a reply. Only the first cause counts."""
        if self.fault:
            return
        self.fault = fault
        self.closed.set()
        if self.observer:
            self.observer.on_closed(fault)
            # A fault such as `NotRun` says nothing of the requests already sent, which may have run.
            fault = Fault(fault.cause)
        while self._pending:
            self._pending.pop(next(iter(self._pending))).on_outcome(fault)


def _as_ours(value: Any) -> int:
    """Our ids are positive numbers, which some servers hand back as text."""
    if type(value) is int:
        return value
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else 0
