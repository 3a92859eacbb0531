"""An older remote server on loopback, in the test's own event loop, which does what no sample does."""

import json
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace

import trio

from narya.config.types import HttpTarget
from narya.toolservers.protocol.connection import Connection
from narya.toolservers.transports.http.transport import HttpTransport

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
STREAM_END = b"0\r\n\r\n"
_FIELDS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def response(status, body=b"", headers=""):
    head = f"HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


class Scripted:
    """It keeps no notice for later, and never answers or ends a call, even a cancelled one."""

    def __init__(self, session):
        self.url = None
        self.names = {field: ["first"] for field in _FIELDS.values()}
        # If set, these are all that it writes in answer to a GET, a POST, or a call that it then holds.
        self.get_answer = self.post_answer = self.call_answer = None
        self.methods, self.heads, self.streams, self.held_calls = [], [], [], []
        self._session = "Mcp-Session-Id: s\r\n" if session else ""

    async def announce(self, kind):
        notice = {"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed"}
        await self.streams[-1].send_all(chunk(b"data: %b\n\n" % json.dumps(notice).encode()))

    async def cut(self):
        await self.streams[-1].aclose()

    async def serve(self, stream):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError, EOFError):
            head, message = await _read_request(stream)
            self.methods.append(method := message.get("method") or head.split()[0].upper())
            self.heads.append(head)
            if answer := self.get_answer if method == "GET" else self.post_answer:
                await stream.send_all(answer)
            elif method == "GET":
                await stream.send_all(STREAM_HEAD)
                await _hold(stream, self.held_calls if "last-event-id: call" in head else self.streams)
            elif method == "tools/call":
                await stream.send_all(self.call_answer or b"")
                await _hold(stream, self.held_calls)
            elif "id" in message:
                reply = {"jsonrpc": "2.0", "id": message["id"], "result": self._result(method)}
                headers = "Content-Type: application/json\r\n" + self._session
                await stream.send_all(response(200, json.dumps(reply).encode(), headers))
            else:
                await stream.send_all(response(202))

    def _result(self, method):
        if field := _FIELDS.get(method):
            return {
                field: [dict.fromkeys(("name", "uri", "uriTemplate"), name) for name in self.names[field]]
            }
        capabilities = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
        return (
            {"protocolVersion": "2025-11-25", "capabilities": capabilities} if method == "initialize" else {}
        )


async def _read_request(stream):
    received = b""
    async for data in stream:
        received += data
        head, has_ended, body = received.partition(b"\r\n\r\n")
        head = head.decode().lower()
        if has_ended and len(body) >= int(head.partition("content-length:")[2].partition("\r")[0] or 0):
            return head, json.loads(body or "{}")
    raise EOFError


async def _hold(stream, among):
    among.append(stream)
    try:
        await stream.receive_some()
    finally:
        among.remove(stream)


@asynccontextmanager
async def scripted_server(*, session=True):
    server = Scripted(session)
    async with trio.open_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, server.serve, 0, host="127.0.0.1"))
        server.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/mcp"
        yield server
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def connected(url):
    """A connection with no host, and no handshake."""
    connection = Connection(HttpTransport(HttpTarget(url=url), "http", SimpleNamespace(write=print), None))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(connection.transport.run, connection)
        yield connection
        nursery.cancel_scope.cancel()
