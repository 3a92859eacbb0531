"""The two routes that speak MCP, and so have its replies and errors and not our envelope."""

import re
from typing import Any

import trio

from narya.gateway.gateway import Gateway
from narya.late_imports import load
from narya.wire import protocol

_ROUTE = re.compile(r"/v1(?:/tool-servers/(?P<server>[^/]+))?/mcp")


class McpRoutes:
    """An ASGI app in front of the Quart one."""

    def __init__(self, gateway: Gateway, others: Any) -> None:
        self._gateway, self._others = gateway, others
        self._fronts: dict[str | None, Any] = {}
        self._starting = trio.Lock()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["type"] == "http" else None
        if route is None:
            await self._others(scope, receive, send)
        elif route["server"] in (None, *self._gateway.path.fleet.supervisors):
            front = self._fronts.get(route["server"]) or await self._start(route["server"])
            await front.manager.handle_request(scope, receive, send)
        else:
            error = {
                "code": protocol.INVALID_REQUEST,
                "message": f'No server is declared as "{route["server"]}".',
            }
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 404, "headers": headers})
            await send({"type": "http.response.body", "body": protocol.error_reply(None, error)})

    async def _start(self, server: str | None) -> Any:
        module = await load("narya.gateway.http")
        async with self._starting:
            if server not in self._fronts:
                front = module.HttpFront(self._gateway, server)
                await self._gateway.nursery.start(front.run)
                self._fronts[server] = front
        return self._fronts[server]
