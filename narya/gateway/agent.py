"""One connected agent. Its request ids, progress tokens and questions are its own, and reach no other."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from secrets import token_hex
from typing import TYPE_CHECKING, Any

import trio

from narya.calls.callers import NO_ABILITIES, Caller, Question
from narya.errors import NaryaError, first_cause
from narya.gateway import eras
from narya.gateway.changes import Watcher
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange, Send
from narya.gateway.roots import AgentRoots
from narya.gateway.router import route
from narya.gateway.view import View
from narya.text import one_line
from narya.wire import protocol
from narya.wire.codec import NULL, Fields, MalformedError, Message, RequestId, decode, decode_fields

if TYPE_CHECKING:
    from narya.gateway.gateway import Gateway

_NAME_LENGTH = 80
_INTERNAL_ERROR = {"code": protocol.INTERNAL_ERROR, "message": "Narya failed. The cause is in its host.log."}


class Agent:
    def __init__(self, gateway: "Gateway", caller: Caller, view: View, send: Send | None) -> None:
        """`send` carries what belongs to no request. A modern agent over HTTP has none."""
        self.gateway, self.caller, self.view = gateway, caller, view
        self.is_stateless = send is None
        self.abilities = NO_ABILITIES
        # The requests that the bridge repeats, to bring a session back after a restart of the host.
        self.replayed: set[RequestId | None] = set()
        self.is_resumed = False
        self._send = send or (lambda _: None)
        self._is_introduced = self._has_left = False
        self._exchanges: dict[RequestId, Exchange] = {}
        self._questions: dict[RequestId | None, Question] = {}
        self._watchers: set[Watcher] = set()
        self.roots = AgentRoots(caller, gateway.path.fleet, self._send)
        # The requests that wait, in their order, while the agent is asked for its roots.
        self._held: list[Exchange] = []

    @cached_property
    def session(self) -> Watcher:
        """What an older agent is told of, for as long as it stays."""

        def notify(method: str, params: Any) -> None:
            self._send(protocol.notification(method, params))

        watcher = Watcher(self.gateway.changes, self.view, notify, is_modern=False)
        self._watchers.add(watcher)
        return watcher

    def receive(self, message: Message, send: Send, on_cancelled: Callable[[], None] | None = None) -> None:
        """`send` carries the reply to this message, and all that comes before it."""
        if message.method is None:
            self._on_answer(message)
        elif message.id is not None:
            self._on_request(message.id, message.method, message.params or {}, send, on_cancelled)
        elif message.method == "notifications/roots/list_changed":
            self.roots.expect()
        elif message.method == "notifications/cancelled" and "requestId" in (params := message.params or {}):
            with suppress(MalformedError):
                if isinstance(request_id := decode(params["requestId"]), int | str):
                    self.cancel(request_id)

    def cancel(self, request_id: RequestId) -> None:
        if exchange := self._exchanges.get(request_id):
            exchange.cancel("the agent cancelled it")

    def close(self) -> None:
        self._has_left = True
        for exchange in list(self._exchanges.values()):
            exchange.cancel("the agent left")
        for watcher in list(self._watchers):
            watcher.close()
        if not self.is_stateless:
            self.gateway.rounds.abandon(self)
        self.gateway.path.fleet.release(self.caller)

    def introduce(self, client: Any) -> None:
        self._is_introduced = True
        if isinstance(name := protocol.as_object(client).get("name"), str) and name.strip():
            self.caller.name = one_line(name, _NAME_LENGTH)
            if self.caller.name == "api":
                self.caller.name = "api (an agent)"

    def awaits(self, exchange: Exchange) -> bool:
        return self._exchanges.get(exchange.id) is exchange

    def end(self, exchange: Exchange) -> bool:
        """False if it had ended already."""
        if not self.awaits(exchange):
            return False
        del self._exchanges[exchange.id]
        return True

    def start(self, handle: Callable[[Exchange], Awaitable[None]], exchange: Exchange) -> None:
        scope = trio.CancelScope()
        exchange.on_cancel.append(scope.cancel)

        async def run() -> None:
            try:
                with scope:
                    await handle(exchange)
            except Exception as error:
                self._on_error(exchange, first_cause(error))
            if self._has_left:
                # A cancelled task runs on to its next checkpoint, and may have taken up an instance.
                self.close()

        self.gateway.tasks.start_soon(run)

    def ask(self, question: Question, exchange: Exchange) -> None:
        # Not a counter, since an answer that was meant for an earlier host must match nothing.
        question_id = f"narya-{token_hex(8)}"

        def on_withdrawn() -> None:
            del self._questions[question_id]
            params = {"requestId": question_id, "reason": "The server no longer waits for an answer."}
            send = exchange.send if self.awaits(exchange) else self._send
            send(protocol.notification("notifications/cancelled", params))

        self._questions[question_id], question.on_withdrawn = question, on_withdrawn
        exchange.send(protocol.request(question_id, question.method, eras.question_params(question, False)))

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[Watcher]:
        self._watchers.add(watcher)
        try:
            yield watcher
        finally:
            self._watchers.discard(watcher)
            watcher.close()

    def was_given(self, kind: str, is_modern: bool) -> None:
        self.view.history.given[kind, is_modern] = self.view.state_of(kind, is_modern)
        for watcher in self._watchers:
            watcher.was_given(kind)

    def _on_request(
        self,
        request_id: RequestId,
        method: str,
        params: Fields,
        send: Send,
        on_cancelled: Callable[[], None] | None,
    ) -> None:
        if request_id in self._exchanges:
            error = {
                "code": protocol.INVALID_REQUEST,
                "message": "A request with this id is still in flight.",
            }
            send(protocol.error_reply(request_id, error))
            return
        exchange = self._exchanges[request_id] = Exchange(
            self, request_id, method, params, self.abilities, send
        )
        if on_cancelled:
            exchange.on_cancel.append(on_cancelled)
        try:
            if (meta := params.pop("_meta", None)) and meta != NULL:
                exchange.meta = decode_fields(meta)
                if protocol.META_REVISION in exchange.meta and method != "initialize":
                    exchange.abilities = eras.modern_abilities(exchange.meta)
                    if not self._is_introduced:
                        self.introduce(decode(exchange.meta.get(protocol.META_CLIENT) or NULL))
            if (self._held or self.roots.are_due) and self._must_wait_for_roots(method):
                self._hold(exchange)
            else:
                route(exchange)
        except Exception as error:
            self._on_error(exchange, error)

    def _must_wait_for_roots(self, method: str) -> bool:
        return method not in ("initialize", "ping") and (bool(self._held) or self.view.takes_roots())

    def _hold(self, exchange: Exchange) -> None:
        async def route_when_known() -> None:
            await self.roots.fetch()
            held, self._held = self._held, []
            for each in filter(self.awaits, held):
                try:
                    route(each)
                except Exception as error:
                    self._on_error(each, error)

        if not self._held:
            self.gateway.tasks.start_soon(route_when_known)
        self._held.append(exchange)

    def _on_answer(self, reply: Message) -> None:
        self.roots.take(reply)
        if question := self._questions.pop(reply.id, None):
            if reply.result:
                question.answer(reply.result)
            else:
                question.refuse(reply.error or _INTERNAL_ERROR)

    def _on_error(self, exchange: Exchange, error: BaseException) -> None:
        if isinstance(error, NaryaError):
            exchange.on_failure(error)
        elif isinstance(error, ProtocolError):
            exchange.refuse(error.error)
        elif isinstance(error, MalformedError):
            exchange.refuse({"code": protocol.INVALID_PARAMS, "message": f"Invalid params: {error}"})
        else:
            self.gateway.log.error("Unexpected error in an agent's %s", exchange.method, exc_info=error)
            exchange.refuse(_INTERNAL_ERROR)
