"""A connection after its handshake, and what its server offers now."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import trio
from attrs import evolve

from narya.tools.caller import Roots
from narya.tools.source import Tool
from narya.toolservers.protocol.connection import Answer, Connection, Receiver
from narya.toolservers.protocol.faults import Declined, Fault, NotRun
from narya.toolservers.protocol.handshake import ServerInfo
from narya.toolservers.protocol.listing import list_tools
from narya.wire import protocol
from narya.wire.codec import Message, decode
from narya.wire.protocol import LISTS, as_object

# A server that announces a change whenever it is listed must not be listed in a tight loop.
_RELIST_PAUSE = 0.1
_LONGEST_PAUSE = 60
_PAUSE_BETWEEN_GAPS = 30
_WAIT_FOR_UNDECLARED = 1.5
_WAIT_TO_BE_ASKED_FOR_ROOTS = 0.05
_TIME_TO_APPLY_ROOTS = 0.25
_CHANGE_NOTICES = {protocol.list_changed(kind): kind for kind in LISTS}
_ABOUT_A_STREAM = (protocol.ACKNOWLEDGED, "notifications/cancelled")
_FIRST_PAUSE = 1


class McpSession:
    def __init__(
        self,
        connection: Connection,
        info: ServerInfo,
        roots: Roots | None,
        log: Callable[[str], None],
        nursery: trio.Nursery,
        avoided: Container[str] = (),
    ) -> None:
        self.connection, self.info = connection, info
        self.roots = None if roots is None else {"roots": roots}
        # A server that asks for roots before any call puts them in the place of the folders that it was
        # configured with. So it gets none then, unless its caller named them.
        self.withholds_roots = False
        self.tools: Mapping[str, Tool] = {}
        # How many times the server has said that each list changed.
        self.changes = Counter[str]()
        self.on_change: Callable[[], None] = lambda: None
        self.on_gap: Callable[[], None] = lambda: None
        self._streams = WeakSet[Stream]()
        self._log, self._nursery = log, nursery
        self._tools_changed = trio.Event()
        self.roots_asked = trio.Event()
        # Requests that the server did not say that it knows, in the order that they were sent.
        self._optional: dict[str, Answer] = {}
        self._avoided = avoided
        self._log_level: str | None = None
        connection.on_message = self._on_message

    @property
    def probe_method(self) -> str:
        """The cheapest round trip that this server is known to answer."""
        if self.connection.is_modern:
            return "server/discover"
        if "ping" in self._optional and isinstance(self._optional["ping"].outcome, Message):
            return "ping"
        declared = [f"{kind}/list" for kind in LISTS if kind in self.info.capabilities]
        answered = [
            method for method, answer in self._optional.items() if isinstance(answer.outcome, Message)
        ]
        return (*declared, *answered, "ping")[0]

    def first_unanswered(self) -> str | None:
        """Of the optional requests, the one that may have ended or hung the server."""
        for method, answer in self._optional.items():
            if not isinstance(answer.outcome, Message | NotRun | Declined):
                return method
        return None

    async def start(self) -> None:
        """Raises `Fault`."""
        changing = [kind for kind in LISTS if self.info.offers(kind, "listChanged")]
        if not self.connection.is_modern:
            self._try("ping")
            if self.connection.transport.kind == "http":
                self._nursery.start_soon(self._follow_gaps, changing)
        elif changing:
            self.listen(
                {f"{kind}ListChanged": True for kind in changing},
                on_gap=lambda: self.on_lists_changed(*changing),
            )
        if "tools" in self.info.capabilities:
            await self._list_tools()
            self._nursery.start_soon(self._follow_tools)
        else:
            looked = trio.Event()
            self._nursery.start_soon(self._find_undeclared, looked)
            with trio.move_on_after(_WAIT_FOR_UNDECLARED):
                await looked.wait()
        if self.roots and not self.connection.is_modern:
            # Nothing says when a server has taken its roots in. A call before that acts on the wrong folder.
            with trio.move_on_after(_WAIT_TO_BE_ASKED_FOR_ROOTS):
                await self.roots_asked.wait()
            if self.roots_asked.is_set():
                await trio.sleep(_TIME_TO_APPLY_ROOTS)

    def listen(self, wanted: Mapping[str, Any], on_gap: Callable[[], None]) -> "Stream":
        """`on_gap` is called when the stream has been opened again, since notices may have been missed."""
        stream = Stream(self.connection, wanted)
        self._streams.add(stream)
        self._nursery.start_soon(stream.keep_open, on_gap)
        return stream

    def change_roots(self, roots: Roots) -> None:
        self.roots, self.withholds_roots = {"roots": roots}, False
        if not self.connection.is_modern:
            self.connection.post(protocol.notification("notifications/roots/list_changed", {}))

    def ask_for_logs(self, level: str) -> None:
        """An older server has one level for all its callers, so it is only ever lowered, and we filter."""
        level = min(level, self._log_level or "info", key=protocol.LOG_LEVELS.index)
        if level != self._log_level and "logging" in self.info.capabilities:
            self._log_level = level
            self.connection.ask("logging/setLevel", {"level": level})

    def _try(self, method: str) -> Answer | None:
        if method not in self._avoided and not self.connection.fault:
            self._optional[method] = self.connection.ask(method, {})
        return self._optional.get(method)

    async def _find_undeclared(self, looked: trio.Event) -> None:
        """Some servers declare no capabilities, and most clients list their tools regardless."""
        declares_a_list = any(kind in self.info.capabilities for kind in LISTS)
        answers = {kind: self._try(f"{kind}/list") for kind in (["tools"] if declares_a_list else LISTS)}
        for kind, answer in answers.items():
            with suppress(Fault):
                if answer and (page := (await answer.get()).result) and as_object(decode(page)).get(kind):
                    if kind == "tools":
                        await self._list_tools()
                        self._nursery.start_soon(self._follow_tools)
                    self.info = evolve(self.info, capabilities={**self.info.capabilities, kind: {}})
                    self.on_change()
        looked.set()

    def _on_message(self, message: Message, related: Receiver | None) -> None:
        connection = self.connection
        if message.method in _CHANGE_NOTICES:
            self.on_lists_changed(_CHANGE_NOTICES[message.method])
        elif message.method == "roots/list" and self.roots:
            connection.post(
                protocol.result_reply(message.id, {"roots": []} if self.withholds_roots else self.roots)
            )
            self.roots_asked.set()
        elif message.method in _ABOUT_A_STREAM and message.id is None and connection.is_modern:
            params = {key: decode(value) for key, value in (message.params or {}).items()}
            named = params.get("requestId") or as_object(params.get("_meta")).get(protocol.META_SUBSCRIPTION)
            for stream in self._streams:
                if stream.request.request_id == named:
                    is_opened = message.method == protocol.ACKNOWLEDGED
                    (stream.opened if is_opened else stream.request).on_outcome(message)
        else:
            connection.pass_on(message, related)

    def on_lists_changed(self, *kinds: str) -> None:
        self.changes.update(kinds)
        if "tools" in kinds:
            self._tools_changed.set()
        self.on_change()

    async def _follow_gaps(self, kinds: Sequence[str]) -> None:
        """Any of these lists may have changed while the stream of notices was down."""
        while True:
            await self.connection.gap_ended.wait()
            self.connection.gap_ended = trio.Event()
            self.on_lists_changed(*kinds)
            self.on_gap()
            await trio.sleep(_PAUSE_BETWEEN_GAPS)

    async def _follow_tools(self) -> None:
        pause = _RELIST_PAUSE
        while True:
            await self._tools_changed.wait()
            self._tools_changed = trio.Event()
            try:
                await self._list_tools()
            except Fault as fault:
                self._log(f"kept the earlier tools, because listing them failed: {fault.cause}")
                self._tools_changed.set()
                pause = min(pause * 4, _LONGEST_PAUSE)
            else:
                self.on_change()
                pause = _RELIST_PAUSE
            await trio.sleep(pause)

    async def _list_tools(self) -> None:
        tools = self.connection.transport.admit(await list_tools(self.connection.request, self._log))
        if tools != self.tools:
            self.tools = tools


class Stream:
    """A modern server sends notices only while a `subscriptions/listen` is open. This keeps one open."""

    def __init__(self, connection: Connection, wanted: Mapping[str, Any]) -> None:
        self._ask = partial(connection.ask, "subscriptions/listen", {"notifications": wanted})
        self._connection, self._scope = connection, trio.CancelScope()
        self.request = self._ask()
        # The acknowledgement, or what came in its place.
        self.opened = Answer()

    def close(self) -> None:
        self._scope.cancel()
        self._connection.forget(self.request.request_id)
        self._connection.cancel(self.request.request_id, "nobody listens any more")

    async def keep_open(self, on_gap: Callable[[], None]) -> None:
        pause = _FIRST_PAUSE
        with self._scope:
            while True:
                began = trio.current_time()
                await self.request.arrived.wait()
                self._connection.forget(self.request.request_id)
                if self.request.outcome and not self.opened.outcome:
                    self.opened.on_outcome(self.request.outcome)
                if trio.current_time() - began > _LONGEST_PAUSE:
                    pause = _FIRST_PAUSE
                await trio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
                self.request = self._ask()
                on_gap()
