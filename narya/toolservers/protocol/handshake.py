"""Finding out which era a server speaks, and agreeing on a revision."""

import re
from collections.abc import Mapping
from typing import Any

import trio
from attrs import frozen

from narya.toolservers.protocol.connection import Answer, Connection
from narya.toolservers.protocol.faults import Declined, Fault, NotRun
from narya.toolservers.protocol.listing import mend_implementation
from narya.wire import protocol
from narya.wire.codec import Message, decode
from narya.wire.protocol import MODERN_REVISIONS, OLDER_REVISIONS_OF_SERVERS, as_object

# How long `server/discover` goes unanswered before `initialize` follows it.
DISCOVERY_WAIT = 1.5
_ABOUT_THE_REVISION = re.compile(r"version|revision|protocol|20\d\d-\d\d-\d\d", re.IGNORECASE)


class WrongOpening(Fault):
    """The server refused our first request, and may accept another."""


class RevisionRefused(Fault):
    """The server refused the revision that we offered, where it should have named its own."""

    def __init__(self, cause: str, next_offer: str) -> None:
        super().__init__(cause)
        self.next_offer = next_offer


@frozen(eq=False)
class ServerInfo:
    """What a server said of itself in the handshake."""

    revision: str
    capabilities: Mapping[str, Any]
    instructions: str | None
    implementation: Mapping[str, Any]

    def offers(self, capability: str, feature: str) -> bool:
        return bool(as_object(self.capabilities.get(capability)).get(feature))


async def handshake(
    connection: Connection, capabilities: Mapping[str, Any], older_first: bool, offer: str
) -> ServerInfo:
    """Raises `Fault`. `capabilities` and the revision `offer` are what an older server is told."""
    if older_first:
        return await _initialize(connection, _send_initialize(connection, capabilities, offer), offer)

    connection.speak(MODERN_REVISIONS[-1])
    discovery = connection.ask("server/discover", {})
    with trio.move_on_after(DISCOVERY_WAIT):
        await discovery.arrived.wait()
    if info := _read_discovery(discovery):
        return info

    # Silence means an older server or a slow start. A slow one reads both requests, and may have taken
    # either as the choice of era, so it is modern only if it does not accept this one.
    initialization = _send_initialize(connection, capabilities, offer)
    async with trio.open_nursery() as nursery:

        async def stop_waiting_once_modern() -> None:
            await discovery.arrived.wait()
            if _discovered(discovery):
                nursery.cancel_scope.relative_deadline = DISCOVERY_WAIT

        nursery.start_soon(stop_waiting_once_modern)
        await initialization.arrived.wait()
        if _result(initialization) is None and isinstance(initialization.outcome, Message):
            with trio.move_on_after(DISCOVERY_WAIT):
                await discovery.arrived.wait()
        nursery.cancel_scope.cancel()
    if _result(initialization) is None and (info := _discovered(discovery)):
        connection.speak(info.revision)
        return info
    return await _initialize(connection, initialization, offer)


def _read_discovery(discovery: Answer) -> ServerInfo | None:
    """None if the server may be an older one. Raises for what says nothing of its era, or rules that out."""
    outcome = discovery.outcome
    if isinstance(outcome, NotRun | Declined):
        raise outcome
    if isinstance(outcome, Message) and outcome.error:
        supported = as_object(outcome.error.get("data")).get("supported")
        if outcome.error.get("code") == protocol.UNSUPPORTED_REVISION and isinstance(supported, list):
            if any(revision in supported for revision in MODERN_REVISIONS):
                raise WrongOpening(f"server/discover: {protocol.describe_error(outcome.error)}")
            if not any(revision in supported for revision in OLDER_REVISIONS_OF_SERVERS):
                raise _no_common_revision(supported)
    return _discovered(discovery)


def _discovered(discovery: Answer) -> ServerInfo | None:
    result = _result(discovery) or {}
    supported = result.get("supportedVersions")
    common = [
        revision for revision in MODERN_REVISIONS if isinstance(supported, list) and revision in supported
    ]
    return _server_info(common[-1], result) if common else None


def _send_initialize(connection: Connection, capabilities: Mapping[str, Any], offer: str) -> Answer:
    if connection.fault:
        # `ask` would turn this into `NotRun`, and how the connection ended decides what is tried next.
        raise connection.fault
    connection.speak(None)
    params = {"protocolVersion": offer, "capabilities": capabilities, "clientInfo": protocol.IMPLEMENTATION}
    return connection.ask("initialize", params)


async def _initialize(connection: Connection, initialization: Answer, offer: str) -> ServerInfo:
    try:
        reply = await initialization.get()
    except Fault as fault:
        if fault.http_status == 400:
            _raise_if_revision_refused(fault.cause, fault.cause, offer)
        raise
    if reply.error is not None:
        cause = f"initialize: {protocol.describe_error(reply.error)}"
        _raise_if_revision_refused(cause, str(reply.error), offer)
        raise WrongOpening(cause)
    result = _result(initialization) or {}
    revision = result.get("protocolVersion")
    if revision not in OLDER_REVISIONS_OF_SERVERS:
        raise _no_common_revision([revision])
    connection.speak(revision)
    connection.post(protocol.notification("notifications/initialized", {}))
    return _server_info(revision, result)


def _raise_if_revision_refused(cause: str, error: str, offer: str) -> None:
    """The next offer is the latest that the error names, or else the one before this."""
    earlier = [revision for revision in OLDER_REVISIONS_OF_SERVERS if revision < offer]
    is_modern = any(revision in error for revision in MODERN_REVISIONS)
    if earlier and not is_modern and _ABOUT_THE_REVISION.search(error):
        raise RevisionRefused(cause, ([revision for revision in earlier if revision in error] or earlier)[-1])


def _result(answer: Answer) -> dict[str, Any] | None:
    reply = answer.outcome
    return as_object(decode(reply.result)) if isinstance(reply, Message) and reply.result else None


def _server_info(revision: str, result: Mapping[str, Any]) -> ServerInfo:
    instructions = result.get("instructions")
    implementation = result.get("serverInfo") or as_object(result.get("_meta")).get(protocol.META_SERVER)
    return ServerInfo(
        revision,
        as_object(result.get("capabilities")),
        instructions if isinstance(instructions, str) else None,
        mend_implementation(as_object(implementation)),
    )


def _no_common_revision(offered: list[Any]) -> Fault:
    return Fault(
        f"the server speaks MCP {', '.join(map(str, offered))}, "
        f"and Narya speaks {OLDER_REVISIONS_OF_SERVERS[0]} to {MODERN_REVISIONS[-1]}"
    )
