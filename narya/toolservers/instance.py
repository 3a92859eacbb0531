"""A supervised instance of a server, as a source of tools."""

from collections.abc import Mapping
from typing import Any

import trio

from narya.errors import NaryaError
from narya.model import Status
from narya.tools.caller import Caller
from narya.tools.source import Call, SourceError, Tool
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.request import ServerRequest
from narya.toolservers.supervision.snapshot import NO_TOOLS
from narya.toolservers.supervision.supervisor import Supervisor
from narya.wire.codec import Fields, Message, Raw, encode


class ToolServer(Supervisor):
    # What it last listed, or before that, what another instance of the server did.
    last_tools: Mapping[str, Tool] = NO_TOOLS
    has_been_listed = False

    @property
    def tools(self) -> Mapping[str, Tool] | None:
        return self.snapshot.tools if self.snapshot.listed else None

    @property
    def is_expected(self) -> bool:
        """Whether it is starting in the place of an instance whose tools are known."""
        return (
            self.snapshot.status is Status.CONNECTING and bool(self.last_tools) and not self.has_been_listed
        )

    @property
    def identity(self) -> object:
        return self.launch.target

    async def call(self, call: Call) -> Fields:
        params = {"name": call.tool, "arguments": call.arguments}
        return await _AwaitedRequest(self, call.caller, "tools/call", params, call).result()

    async def look_up(self, caller: Caller, method: str, params: Mapping[str, Any]) -> Message:
        """A listing that the host itself needs, as the server's reply. Raises `Fault`."""
        request = _AwaitedRequest(self, caller, method, dict(params))
        request.timeout = min(request.timeout, trio.current_effective_deadline() - trio.current_time())
        try:
            caller.begin(request)
            return Message("2.0", result=Raw(encode(await request.result())))
        except SourceError as refusal:
            return Message("2.0", error=dict(refusal.error))
        except NaryaError as error:
            raise Fault(error.message) from None
        finally:
            caller.in_flight.discard(request)


class _AwaitedRequest(ServerRequest):
    _outcome: Fields | NaryaError

    async def result(self) -> Fields:
        self._ended = trio.Event()
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            self.send()
            await self._ended.wait()
        finally:
            self.cancel("the caller cancelled it")
        if isinstance(self._outcome, NaryaError):
            raise self._outcome
        return self._outcome

    def deliver_result(self, text: Raw, fields: Fields) -> None:
        self._outcome = fields
        self._ended.set()

    def deliver_failure(self, error: NaryaError) -> None:
        self._outcome = error
        self._ended.set()

    def deliver_progress(self, params: Fields) -> None:
        if self._call:
            self._call.on_progress(params)
