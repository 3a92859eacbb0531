"""The way that every tool call goes, whoever makes it."""

from collections.abc import Mapping
from typing import Any, Protocol

from attrs import define, field

from narya import limits
from narya.errors import NaryaError, Problem
from narya.store.counts import CallCounts
from narya.text import suggestion
from narya.toolservers.fleet import Fleet
from narya.toolservers.session import Session
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import Tool
from narya.wire.codec import Fields, Message, Raw, decode, decode_fields, is_object

_MOST_ROUNDS = 100


@define(eq=False)
class Caller:
    name: str
    calls: set["Call"] = field(factory=set)


class Recipient(Protocol):
    """Gets exactly one outcome, unless the call is cancelled first."""

    def on_result(self, result: Raw) -> None: ...

    def on_error(self, error: Mapping[str, Any]) -> None:
        """The server's own JSON-RPC error."""

    def on_failure(self, error: NaryaError) -> None: ...


class CallPath:
    def __init__(self, fleet: Fleet, counts: CallCounts) -> None:
        self.fleet, self.counts = fleet, counts

    def admit(self, caller: Caller, server: str, tool: str, params: Fields, recipient: Recipient) -> "Call":
        """A call that is ready to start. Raises what can be known at once."""
        supervisor = self.fleet.find(server)
        if supervisor.snapshot.listed:
            _check_tool(server, tool, supervisor.snapshot.tools)
        if len(caller.calls) >= limits.CALLS_IN_FLIGHT:
            message = f"This client is at the limit of {limits.CALLS_IN_FLIGHT:,} calls in flight."
            raise NaryaError(Problem.TOO_MANY_CALLS, message)
        call = Call(self, caller, supervisor, tool, params, recipient)
        caller.calls.add(call)
        return call


def _check_tool(server: str, tool: str, tools: Mapping[str, Tool]) -> None:
    if tool not in tools:
        raise NaryaError(
            Problem.UNKNOWN_TOOL, f'Server "{server}" has no tool "{tool}"{suggestion(tool, tools)}.'
        )


class Call:
    """One call, through all of its input rounds. Its arguments and its result are never decoded."""

    method = "tools/call"

    def __init__(
        self,
        path: CallPath,
        caller: Caller,
        server: Supervisor,
        tool: str,
        params: Fields,
        recipient: Recipient,
    ) -> None:
        self.label = tool
        self._path, self._caller, self._server, self._recipient = path, caller, server, recipient
        self._params: dict[str, Any] = {**params, "name": tool}
        self._counted = False
        self._rounds = 0

    def start(self) -> None:
        self._server.traffic.submit(self)

    def cancel(self, reason: str) -> None:
        self._caller.calls.discard(self)
        self._server.traffic.withdraw(self, reason)

    def params_for(self, session: Session) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        _check_tool(self._server.name, self.label, session.tools)
        return self._params, {}

    def on_sent(self) -> None:
        if not self._counted:
            self._counted = True
            self._path.counts.add(self._server.name)

    def on_progress(self, params: Fields) -> None:
        pass

    def on_reply(self, reply: Message) -> None:
        if reply.error is not None:
            self._caller.calls.discard(self)
            self._recipient.on_error(reply.error)
        elif not is_object(reply.result):
            message = f'Server "{self._server.name}" answered with a result that is not a JSON object.'
            self.on_failure(NaryaError(Problem.SERVER_ERROR, message))
        elif interim := _as_input_required(reply.result):
            self._next_round(interim)
        else:
            self._caller.calls.discard(self)
            self._recipient.on_result(reply.result)

    def on_failure(self, error: NaryaError) -> None:
        self._caller.calls.discard(self)
        self._recipient.on_failure(error)

    def _next_round(self, interim: Fields) -> None:
        self._rounds += 1
        if "inputRequests" in interim or "requestState" not in interim or self._rounds > _MOST_ROUNDS:
            message = f'"{self.label}" asks for input. Call it from an agent that can answer.'
            self.on_failure(NaryaError(Problem.INPUT_NEEDED, message))
        else:
            self._params["requestState"] = interim["requestState"]
            self.start()


def _as_input_required(result: Raw) -> Fields | None:
    if b'"input_required"' not in bytes(result):
        return None
    fields = decode_fields(result)
    return fields if "resultType" in fields and decode(fields["resultType"]) == "input_required" else None
