"""Failures that look like proof that a call did not run, and are not."""

import json
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from narya import NaryaError
from tests.support import ready_host, text_of

RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "ping": {},
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
}


@contextmanager
def session_server(answer_call):
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def reply(self, status, body, content_type="application/json"):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("mcp-session-id", "one")
            self.end_headers()
            self.wfile.write(
                body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", **body}).encode()
            )

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if message["method"] == "tools/call":
                answer_call(self, message["id"])
            elif message["method"] in RESULTS:
                self.reply(200, {"id": message["id"], "result": RESULTS[message["method"]]})
            else:
                self.reply(400 if "id" in message else 202, b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}/"}
        server.shutdown()


async def failure_of_a_call(answer_call):
    with session_server(answer_call) as entry:
        async with ready_host({"s": entry}) as host:
            with pytest.raises(NaryaError) as raised:
                await host.client.call("s", "pay")
    return raised.value


async def test_a_stream_that_cannot_be_resumed_has_an_unknown_outcome():
    def die_mid_stream(handler, _):
        handler.reply(200, b"id: 1\nretry: 10\ndata:\n\n", "text/event-stream")
        handler.server.shutdown()
        handler.server.socket.close()

    assert (await failure_of_a_call(die_mid_stream)).code == "NRY-1021"


async def test_an_error_that_mentions_some_other_session_is_the_servers_answer():
    runs = []

    def refuse(handler, request_id):
        runs.append(request_id)
        handler.reply(
            400, {"id": request_id, "error": {"code": -32602, "message": "no such checkout session"}}
        )

    assert ((await failure_of_a_call(refuse)).code, len(runs)) == ("NRY-1023", 1)


async def test_a_reply_behind_text_with_no_newline_is_delivered():
    script = f"""
import json, sys
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = {RESULTS}.get(message["method"], {{"content": [{{"type": "text", "text": "paid"}}]}})
        print('relayed: {{"jsonrpc": "2.0", "id": 4, "result": {{}}}}')
        reply = {{"jsonrpc": "2.0", "id": message["id"], "result": result}}
        print("working...", json.dumps(reply), flush=True)
"""
    async with ready_host({"s": {"command": sys.executable, "args": ["-c", script]}}) as host:
        assert text_of(await host.client.call("s", "pay")) == "paid"
