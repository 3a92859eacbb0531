"""The two routes that speak MCP, and so have its replies and errors and not the API's envelope."""

import re
from typing import Any

from narya.gateway.gateway import Gateway
from narya.gateway.http.request import RefusedError, Request
from narya.gateway.http.sessions import HttpSessions
from narya.gateway.http.stateless import serve_stateless
from narya.wire import headers, protocol

_ROUTE = re.compile(r"/v1(?:/tool-servers/(?P<server>[^/]+))?/mcp")


class McpRoutes:
    """An ASGI app, which hands every other request to `others`."""

    def __init__(self, gateway: Gateway, others: Any) -> None:
        self._gateway, self._others, self._sessions = gateway, others, HttpSessions(gateway)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["type"] == "http" else None
        if route is None:
            await self._others(scope, receive, send)
            return
        request = Request(scope, receive, send)
        try:
            await self._serve(request, route["server"])
        except RefusedError as refusal:
            await request.respond(refusal.status, refusal.body)
        except EOFError:
            return

    async def _serve(self, request: Request, server: str | None) -> None:
        if server is not None and server not in (tool_servers := self._gateway.tool_servers).pools:
            raise RefusedError(404, tool_servers.not_found(server, ()).message)
        request.check()
        if request.headers.get(headers.REVISION) in (None, *protocol.OLDER_REVISIONS):
            await self._sessions.serve(request, server)
        else:
            await serve_stateless(self._gateway, request, server)
