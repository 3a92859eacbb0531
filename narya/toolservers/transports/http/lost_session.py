"""An older server that reports a lost session with a JSON-RPC error, where the specification says 404."""

import re
from collections.abc import Mapping
from typing import Any

import trio

from narya.toolservers.protocol.connection import Connection
from narya.toolservers.protocol.faults import Fault, StaleSession
from narya.wire import protocol
from narya.wire.codec import Message

# The last is how Python's SDK answers any request before `initialize`.
_ABOUT_THE_SESSION = re.compile(r"initiali[sz]|session|handshake|^invalid request parameters$", re.IGNORECASE)
_UNINITIALIZED = re.compile(
    r"(bad request: |invalid request: )?(the )?(mcp )?((server|session|client|connection) )?"
    r"(is |has )?not (yet |been )*initiali[sz]ed",
    re.IGNORECASE,
)
# The Language Server Protocol's "server not initialized", which some MCP servers borrow.
_NOT_INITIALIZED = -32002
_CHECK = "tools/list"
_CHECK_SECONDS = 5


class _SessionError(StaleSession):
    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(f"the session expired ({protocol.describe_error(error)})")
        self.error = error


def may_mean_lost_session(connection: Connection, error: Mapping[str, Any]) -> bool:
    # A connection has an observer once it is in use. Before that, a new session would fare no better.
    if connection.is_modern or connection.observer is None:
        return False
    return error.get("code") == _NOT_INITIALIZED or bool(_ABOUT_THE_SESSION.search(str(error.get("message"))))


async def check_session(connection: Connection, method: str, reply: Message) -> None:
    """Fail the request as one that did not run if its session is lost. Otherwise pass its error on.

    The words alone prove nothing, since a tool that has run may fail with "database not initialized". The
    proof is that the server gives the same error for `tools/list`, which runs no tool.
    """
    assert reply.error
    if method == _CHECK:
        connection.fail(reply.id, _SessionError(reply.error))
        return
    try:
        with trio.move_on_after(_CHECK_SECONDS):
            await connection.request(_CHECK, {})
    except Fault as fault:
        if isinstance(fault, _SessionError) and _normalized(fault.error, _CHECK) == _normalized(
            reply.error, method
        ):
            connection.fail(reply.id, fault)
            return
    connection.receive(reply)
    # Some servers check the session only for calls. That proves nothing of this call, but the next can work.
    if connection.observer and not connection.fault and _UNINITIALIZED.match(str(reply.error.get("message"))):
        connection.observer.on_fault(_SessionError(reply.error))


def _normalized(error: Mapping[str, Any], method: str) -> tuple[Any, str]:
    """An error without the method or the numbers that it may quote from its request."""
    return error.get("code"), re.sub(rf"{re.escape(method)}|\d+", "", str(error.get("message")))
