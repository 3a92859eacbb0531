"""The two routes that speak MCP, and so have its replies and errors and not the API's envelope.

A modern request stands alone, repeats itself in headers, and is served here. Older ones go to their session.
"""

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.gateway.gateway import Gateway
from narya.gateway.http.outbox import Outbox
from narya.gateway.http.request import RefusedError, Request
from narya.gateway.http.sessions import HttpSessions
from narya.gateway.router import receive
from narya.gateway.view import View
from narya.wire import headers, protocol
from narya.wire.codec import Fields, MalformedError, Message, decode, decode_fields

_ROUTE = re.compile(r"/v1(?:/tool-servers/(?P<server>[^/]+))?/mcp")
_STATUSES = {
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_REVISION: 400,
    protocol.METHOD_NOT_FOUND: 404,
}


class McpRoutes:
    """An ASGI app, which hands every other request to `others`."""

    def __init__(self, gateway: Gateway, others: Any) -> None:
        self._gateway, self._others, self._sessions = gateway, others, HttpSessions(gateway)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["type"] == "http" else None
        if route is None:
            await self._others(scope, receive, send)
            return
        request, server = Request(scope, receive, send), route["server"]
        try:
            if server is not None and server not in (tool_servers := self._gateway.tool_servers).pools:
                raise RefusedError(404, tool_servers.not_found(server, ()).message)
            request.check()
            if request.headers.get(headers.REVISION) in (None, *protocol.OLDER_REVISIONS):
                await self._sessions.serve(request, server)
            else:
                await _serve_stateless(self._gateway, request, server)
        except RefusedError as refusal:
            await request.respond(refusal.status, refusal.body)
        except EOFError:
            return


async def _serve_stateless(gateway: Gateway, request: Request, server: str | None) -> None:
    if request.method != "POST":
        await request.respond(405, headers=[(b"allow", b"POST")])
        return
    message = await request.read_message()
    if message.id is None:
        await request.respond(202)  # A client cancels by hanging up, so no notification means anything.
        return
    with closing(gateway.connect(None, server=server)) as client, closing(Outbox()) as outbox:
        try:
            _check(message, request.headers, client.view)
        except ProtocolError as refusal:
            status = 404 if refusal.error["code"] == protocol.METHOD_NOT_FOUND else 400
            raise RefusedError(status, protocol.error_reply(message.id, refusal.error)) from None
        receive(client, message, outbox.put)
        await outbox.answer(request, status_of=_status_of)


def _check(message: Message, given: Mapping[str, str], view: View) -> None:
    """Raises `ProtocolError`."""
    if message.method is None:
        raise ProtocolError(protocol.INVALID_REQUEST, "The body must be a request or a notification.")
    params, meta = message.params or {}, {}
    with suppress(MalformedError):
        meta = decode_fields(params.get("_meta", b"{}"))
    if protocol.META_REVISION not in meta:
        raise ProtocolError(protocol.INVALID_PARAMS, "_meta needs protocolVersion and clientCapabilities")
    try:
        mirrored = _mirrored_arguments(params, view) if message.method == "tools/call" else {}
        mismatch = headers.first_mismatch(given, message.method, params, mirrored)
    except MalformedError as error:
        raise ProtocolError(protocol.INVALID_PARAMS, f"Invalid params: {error}") from None
    if mismatch:
        raise ProtocolError(protocol.HEADER_MISMATCH, f"The {mismatch} header does not match the body.")
    eras.modern_features(meta)
    if message.method == "initialize":
        raise ProtocolError(protocol.METHOD_NOT_FOUND, "Method not found: initialize")


def _mirrored_arguments(params: Fields, view: View) -> dict[str, headers.Mirrored]:
    name = decode(params.get("name", b"null"))
    if isinstance(name, str) and (tool := view.listed_tool(name)):
        with suppress(ValueError):  # No client mirrors the arguments of a tool that asks for it wrongly.
            return {name: headers.mirrored_arguments(tool.definition["inputSchema"])}
    return {}


def _status_of(reply: bytes) -> int:
    error = decode_fields(reply).get("error")
    return _STATUSES.get(decode(error)["code"], 200) if error else 200
