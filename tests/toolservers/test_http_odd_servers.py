"""Hand-written servers on Python's `http.server`, which other clients can use."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from threading import Thread

import pytest
import trio

from narya.errors import NaryaError
from tests.support import PATIENCE, eventually, reaches, ready_host, text_of

NOT_INITIALIZED = {"code": -32002, "message": "Server not initialized"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    session, has_stream, has_lengths, streams_replies = "s", False, True, False
    # The status, the error and whether it has the request's id, for a request outside a session.
    refusal = (200, NOT_INITIALIZED, True)
    tool_error = None

    def log_message(self, *_):
        pass

    def do_GET(self):
        if not self.has_stream:
            return self.answer(405)
        self.server.streams += 1
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(OSError):
            self.rfile.read()
        return None

    def do_DELETE(self):
        self.answer(200)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server, method = self.server, request["method"]
        if "id" not in request:
            return self.answer(202)
        status, reply = 200, {"jsonrpc": "2.0", "id": request["id"], "result": {}}
        if method == "initialize":
            server.is_initialized, server.sessions = True, server.sessions + 1
            reply["result"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        elif method != "ping" and not server.is_initialized:
            status, error, has_id = self.refusal
            error = error | {"message": error["message"].format(method)}
            reply = {"jsonrpc": "2.0", "id": request["id"] if has_id else None, "error": error}
        elif method == "tools/list":
            reply["result"] = {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
        elif method == "tools/call":
            server.runs += 1
            reply["result"] = {"content": [{"type": "text", "text": str(server.runs)}]}
            if self.tool_error:
                server.is_initialized = "crashed" not in self.tool_error["message"]
                reply = {"jsonrpc": "2.0", "id": request["id"], "error": self.tool_error}
        return self.answer(status, json.dumps(reply))

    def answer(self, status, body=""):
        self.send_response(status)
        if body and self.streams_replies:
            body = f"data: {body}\n\n"
        self.send_header("Content-Type", "text/event-stream" if body[:1] == "d" else "application/json")
        if self.has_lengths:
            self.send_header("Content-Length", str(len(body)))
        if self.session:
            self.send_header("Mcp-Session-Id", self.session)
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def serving(kind=ThreadingHTTPServer, **traits):
    with kind(("127.0.0.1", 0), type("Odd", (Handler,), traits)) as server:
        server.is_initialized, server.sessions, server.runs, server.streams = False, 0, 0, 0
        server.entry = {"url": f"http://127.0.0.1:{server.server_port}/mcp", "ping_timeout": PATIENCE}
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


async def count(host, name="s"):
    return int(text_of(await host.client.call(name, "count")))


@pytest.mark.parametrize(
    "traits",
    [
        {},
        {"session": None},
        {"has_stream": True},
        {"has_stream": True, "session": None},
        {"has_stream": True, "protocol_version": "HTTP/1.0"},
        {"has_lengths": False},
        {"has_lengths": False, "streams_replies": True},
    ],
    ids=str,
)
async def test_a_single_threaded_server_serves_overlapping_calls_from_two_entries(traits):
    counts = []

    async def call(name):
        counts.append(await count(host, name))

    with serving(HTTPServer, **traits) as server:
        async with ready_host({"s": server.entry, "t": server.entry}) as host:
            async with trio.open_nursery() as nursery:
                for name in "stst":
                    nursery.start_soon(call, name)
            assert [each.status for each in await host.client.tool_servers()] == ["connected"] * 2
    assert (sorted(counts), server.sessions, server.streams) == ([1, 2, 3, 4], 2, 0)


async def test_a_server_with_threads_is_listened_to_and_keeps_its_connections():
    ports = []

    def do_post(self):
        ports.append(self.client_address[1])
        Handler.do_POST(self)

    with serving(has_stream=True, do_POST=do_post) as server:
        async with ready_host({"s": server.entry}) as host:
            await eventually(lambda: server.streams)
            assert [await count(host) for _ in range(10)] == list(range(1, 11))
    assert len(set(ports[-10:])) < 5


@pytest.mark.parametrize("session", ["s", None], ids=["a session id", "none"])
@pytest.mark.parametrize(
    "refusal",
    [
        (200, NOT_INITIALIZED, True),
        (200, {"code": -32000, "message": "Session not initialised"}, False),
        (200, {"code": -32600, "message": "Received {} before initialization was complete"}, True),
        (200, {"code": -32602, "message": "Invalid request parameters"}, True),
        (400, {"code": -32000, "message": "Your session has ended"}, False),
    ],
    ids=lambda refusal: refusal[1]["message"],
)
async def test_a_session_that_is_lost_with_an_error_is_replaced_and_the_call_runs_once(refusal, session):
    with serving(refusal=refusal, session=session) as server:
        async with ready_host({"s": server.entry}) as host:
            server.is_initialized = False
            assert await count(host) == 1
    assert (server.sessions, server.runs) == (2, 1)


@pytest.mark.parametrize(
    ("error", "sessions"),
    [
        ({"code": -32002, "message": "Browser session not initialized"}, 1),
        (NOT_INITIALIZED, 2),
        ({"code": -32603, "message": "The session crashed"}, 2),
    ],
    ids=["of something else", "only for calls", "it loses the session"],
)
async def test_a_tool_that_ran_and_failed_in_such_words_is_not_run_again(error, sessions):
    with serving(tool_error=error) as server:
        async with ready_host({"s": server.entry}) as host:
            with pytest.raises(NaryaError, match=error["message"]):
                await count(host)
            await eventually(lambda: server.sessions == sessions)
            await reaches(host, "s", "connected")
    assert (server.sessions, server.runs) == (sessions, 1)


CALLER = """
import sys, trio, narya

async def main():
    async with narya.open_host(config={"servers": {"s": {"url": sys.argv[1]}}}) as host:
        await host.ready()
        await host.client.call("s", "count")

trio.run(main)
print("mcp" in sys.modules)
"""


def test_a_server_that_demands_no_sign_in_never_loads_the_sdk():
    with serving() as server:
        loaded = subprocess.check_output([sys.executable, "-c", CALLER, server.entry["url"]], text=True)
    assert (loaded, server.runs) == ("False\n", 1)
