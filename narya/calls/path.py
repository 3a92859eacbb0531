"""The way that every request to a server goes, whoever makes it."""

from collections.abc import Mapping
from logging import Logger
from typing import Any

import trio

from narya import limits
from narya.calls.call import Call
from narya.calls.callers import NO_ABILITIES, Abilities, Caller, Recipient
from narya.calls.counts import CallCounts
from narya.errors import NaryaError, Problem
from narya.events import EventLog
from narya.permissions import Permissions
from narya.toolservers.connection import Answer
from narya.toolservers.faults import Fault
from narya.toolservers.fleet import Fleet
from narya.toolservers.pool import Pool
from narya.toolservers.supervisor import Supervisor
from narya.wire.codec import Fields, Message, Raw, encode


class CallPath:
    def __init__(
        self, fleet: Fleet, permissions: Permissions, counts: CallCounts, events: EventLog, log: Logger
    ) -> None:
        self.log = log
        self.fleet, self.permissions, self.counts, self.events = fleet, permissions, counts, events

    def usable_by(self, caller: Caller) -> dict[str, Pool]:
        return {name: pool for name, pool in self.fleet.pools.items() if caller.may_use(pool.config)}

    def resolve(self, caller: Caller, server: str) -> Supervisor:
        """The instance that serves this caller, which is started if need be."""
        pool = self.fleet.pools.get(server)
        if pool is None or not caller.may_use(pool.config):
            raise self.fleet.not_found(server, self.usable_by(caller))
        return pool.acquire(caller)

    def admit(
        self,
        caller: Caller,
        server: Supervisor,
        method: str,
        params: dict[str, Any],
        recipient: Recipient,
        abilities: Abilities = NO_ABILITIES,
        meta: Mapping[str, Any] = {},
        *,
        read_only: bool = False,
    ) -> Call:
        """A call that is ready to start. Raises what can be known at once."""
        if len(caller.calls) >= limits.CALLS_IN_FLIGHT:
            message = f"This client is at the limit of {limits.CALLS_IN_FLIGHT:,} calls in flight."
            raise NaryaError(Problem.TOO_MANY_CALLS, message)
        call = Call(self, caller, server, method, params, recipient, abilities, meta)
        call.read_only = read_only
        if method == "tools/call":
            call.check_tool(server.snapshot.tools if server.snapshot.listed else None)
        caller.calls.add(call)
        return call

    async def ask(
        self, caller: Caller, server: Supervisor, method: str, params: Mapping[str, Any]
    ) -> Message:
        """A request that the host itself needs the reply to. Raises `Fault` or `NaryaError`."""
        waiter = _Waiter()
        call = self.admit(caller, server, method, dict(params), waiter)
        call.timeout = min(call.timeout, trio.current_effective_deadline() - trio.current_time())
        try:
            call.start()
            return await waiter.answer.get()
        finally:
            call.cancel("the caller stopped waiting")


class _Waiter(Recipient):
    def __init__(self) -> None:
        self.answer = Answer()

    def on_result(self, result: Raw | Fields) -> None:
        self.answer.on_reply(Message("2.0", result=Raw(encode(result))))

    def on_error(self, error: Mapping[str, Any]) -> None:
        self.answer.on_reply(Message("2.0", error=dict(error)))

    def on_failure(self, error: NaryaError) -> None:
        self.answer.on_fault(Fault(error.message))
