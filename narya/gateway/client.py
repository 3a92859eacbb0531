"""One connected agent. Its request ids, progress tokens and questions are its own, and reach no other."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

import trio

from narya._util.text import one_line
from narya.errors import NaryaError, first_cause
from narya.gateway.changes import Changes, Subscriber
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange, Send
from narya.gateway.relay import RelayContext
from narya.gateway.roots import AgentRoots
from narya.gateway.view import View
from narya.toolservers.protocol.questions import NO_FEATURES
from narya.wire import protocol
from narya.wire.codec import MalformedError, RequestId

_NAME_LENGTH = 80
_INTERNAL_ERROR = {"code": protocol.INTERNAL_ERROR, "message": "Narya failed. The cause is in its host.log."}


class McpClient:
    def __init__(self, context: RelayContext, view: View, changes: Changes, send: Send) -> None:
        """`send` carries what belongs to no request."""
        self.context, self.caller, self.view = context, context.caller, view
        self.features = NO_FEATURES
        self.exchanges: dict[RequestId, Exchange] = {}
        self.roots = AgentRoots(self.caller, changes.tool_servers, context.tasks, send)
        # The requests that the bridge repeats, to bring a session back after a restart of the host.
        self.replayed: set[RequestId | None] = set()
        self.is_resumed = self.is_introduced = False
        self.changes, self._send = changes, send
        self._has_left = False

    @cached_property
    def subscriber(self) -> Subscriber:
        """What an older agent is told of, for as long as it stays."""

        def notify(method: str, params: Any) -> None:
            self._send(protocol.notification(method, params))

        return Subscriber(self.changes, self.view, notify, is_modern=False)

    def introduce(self, implementation: Any) -> None:
        self.is_introduced = True
        if isinstance(name := protocol.as_object(implementation).get("name"), str) and name.strip():
            self.caller.name = one_line(name, _NAME_LENGTH)
            if self.caller.name == "api":
                self.caller.name = "api (an agent)"

    def start(self, handle: Callable[[], Awaitable[None]], exchange: Exchange) -> None:
        """Serve a request in a task, which is cancelled with the request."""
        scope = trio.CancelScope()
        exchange.on_cancel.append(lambda _: scope.cancel())

        async def run() -> None:
            try:
                with scope:
                    await handle()
            except Exception as error:
                self.fail(exchange, first_cause(error))
            if self._has_left:
                # A cancelled task runs on to its next checkpoint, and may have taken up an instance.
                self.close()

        self.context.tasks.start_soon(run)

    def fail(self, exchange: Exchange, error: BaseException) -> None:
        if isinstance(error, NaryaError):
            exchange.fail(error, self.view.absent_servers)
        elif isinstance(error, ProtocolError):
            exchange.refuse(error.error)
        elif isinstance(error, MalformedError):
            exchange.refuse({"code": protocol.INVALID_PARAMS, "message": f"Invalid params: {error}"})
        else:
            self.context.tasks.log.error("Unexpected error in an agent's %s", exchange.method, exc_info=error)
            exchange.refuse(_INTERNAL_ERROR)

    def close(self) -> None:
        self._has_left = True
        for exchange in list(self.exchanges.values()):
            exchange.cancel("the agent left")
        if "subscriber" in vars(self):  # A modern agent's streams close with their exchanges.
            self.subscriber.close()
        if not self.caller.is_transient:
            self.context.rounds.abandon(self.caller)
        self.changes.tool_servers.release(self.caller)
