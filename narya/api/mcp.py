"""The two routes that speak MCP, and so have its replies and errors and not our envelope."""

import re
from typing import Any

import trio

from narya import limits
from narya.gateway.bypass import Bypass
from narya.gateway.gateway import Gateway
from narya.late_imports import load
from narya.tasks import contained
from narya.wire import protocol
from narya.wire.codec import MalformedError, RequestId, TooDeepError, decode_messages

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
        elif route["server"] in (None, *self._gateway.path.fleet.pools):
            await self._serve(route["server"], scope, receive, send)
        else:
            await _refuse(send, 404, f'No server is declared as "{route["server"]}".')

    async def _serve(self, server: str | None, scope: Any, receive: Any, send: Any) -> None:
        """The limits come first, since the SDK would refuse without naming them."""
        try:
            body = await _read_body(scope, receive)
        except EOFError:
            return
        if body is None:
            await _refuse(send, 413, f"Refused: {limits.MESSAGE_TOO_LARGE}")
            return
        try:
            messages = decode_messages(body)
        except TooDeepError as error:
            await _refuse(send, 400, f"Refused: {error}", error.request_id)
            return
        except MalformedError:
            messages = ()  # The SDK says what is wrong, and knows which requests need no body.
        bypass = Bypass(scope, body, send)
        unread = [{"type": "http.request", "body": bypass.body_for_the_sdk(messages)}]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        front = self._fronts.get(server) or await self._start(server)
        await front.manager.handle_request(scope, receive_again, bypass.send)

    async def _start(self, server: str | None) -> Any:
        module = await load("narya.gateway.http")
        async with self._starting:
            if server not in self._fronts:
                front = module.HttpFront(self._gateway, server)
                await self._gateway.tasks.nursery.start(self._run, server, front)
                self._fronts[server] = front
        return self._fronts[server]

    async def _run(self, server: str | None, front: Any, task_status: trio.TaskStatus[None]) -> None:
        """If it fails, its sessions end, and the next request gets a new one."""
        with contained(self._gateway.log, "an MCP endpoint"):
            await front.run(task_status)
        self._fronts.pop(server, None)


async def _read_body(scope: Any, receive: Any) -> bytes | None:
    """None if it is over the limit. Raises `EOFError` if the client leaves first."""
    if int(dict(scope["headers"]).get(b"content-length", 0)) > limits.MESSAGE_BYTES:
        return None
    body = bytearray()
    while len(body) <= limits.MESSAGE_BYTES:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise EOFError
        body += event["body"]
        if not event["more_body"] and len(body) <= limits.MESSAGE_BYTES:
            return bytes(body)
    return None


async def _refuse(send: Any, status: int, cause: str, request_id: RequestId | None = None) -> None:
    reply = protocol.error_reply(request_id, {"code": protocol.INVALID_REQUEST, "message": cause})
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": reply})
