"""Asking an older agent for its roots, which decide its instances."""

from collections.abc import Callable
from secrets import token_hex

import trio
from attrs import evolve

from narya._util.tasks import Tasks
from narya.gateway.exchange import Send
from narya.tools.caller import Caller, Roots
from narya.toolservers.servers import ToolServers
from narya.wire import protocol
from narya.wire.codec import Message, decode

_WAIT_FOR_ANSWER = 5
_TIME_TO_APPLY_ROOTS = 0.3
_LONGEST_ANSWER = 1024 * 1024


class AgentRoots:
    """They are asked for at the first request that may need them, and again after each change."""

    def __init__(self, caller: Caller, tool_servers: ToolServers, tasks: Tasks, send: Send) -> None:
        self.are_awaited = False
        self._caller, self._tool_servers, self._tasks, self._send = caller, tool_servers, tasks, send
        self._request_id = ""
        self._answered = trio.Event()
        self._was_server_told = False
        self._waiting: list[Callable[[], None]] = []

    def expect(self) -> None:
        """The agent has roots, or new ones. Only one whose directory is known has instances of its own."""
        self.are_awaited = self._caller.will_name_roots = self._caller.context.directory is not None

    def when_known(self, go_on: Callable[[], None]) -> None:
        """Requests that wait go on in the order that they came."""
        if not self._waiting:
            self._tasks.start_soon(self._fetch)
        self._waiting.append(go_on)

    async def _fetch(self) -> None:
        self._answered = trio.Event()
        self._request_id = f"narya-{token_hex(8)}"
        self._send(protocol.request(self._request_id, "roots/list", {}))
        with trio.move_on_after(_WAIT_FOR_ANSWER):
            await self._answered.wait()
        if not self._answered.is_set():
            self._use(self._caller.context.roots)
        if self._was_server_told:
            # Nothing says when a server has taken new roots in.
            await trio.sleep(_TIME_TO_APPLY_ROOTS)
        # If the agent announced new roots during the wait, its next request asks again.
        waiting, self._waiting, self.are_awaited = self._waiting, [], self._caller.will_name_roots
        for go_on in waiting:
            go_on()

    def take(self, reply: Message) -> None:
        """An answer counts even if it is late."""
        if reply.id == self._request_id:
            self._use(_read_roots(reply))
            self._answered.set()

    def _use(self, roots: Roots | None) -> None:
        caller = self._caller
        caller.context, caller.will_name_roots = evolve(caller.context, roots=roots), False
        told = [pool.follow_roots(caller) for pool in self._tool_servers.pools.values()]
        self._was_server_told = any(told)


def _read_roots(reply: Message) -> Roots | None:
    result = protocol.as_object(decode(reply.result)) if 0 < len(reply.result) < _LONGEST_ANSWER else {}
    if not isinstance(roots := result.get("roots"), list):
        return None
    return tuple(root for root in map(protocol.as_object, roots) if isinstance(root.get("uri"), str))
