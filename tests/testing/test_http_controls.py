import json
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from narya.testing import http_sample_server
from tests.support import PATIENCE, reserved_port

INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}}


def post(server, method, params, headers=None, timeout=30):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=timeout)) as connection:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        connection.request("POST", "/mcp", body, headers or {})
        response = connection.getresponse()
        response.start = response.read(200_000)
        return response


def open_session(server):
    return {"Mcp-Session-Id": post(server, "initialize", INITIALIZE).headers["Mcp-Session-Id"]}


def test_controls_change_a_running_sample():
    with http_sample_server(port=reserved_port()) as server:
        session = open_session(server)
        server.answer_with(429, {"Retry-After": "7"})
        refused = post(server, "ping", {}, session)
        assert (refused.status, refused.headers["Retry-After"], refused.start) == (429, "7", b"")
        server.answer_with(None)
        server.freeze()
        with pytest.raises(TimeoutError):
            post(server, "ping", {}, session, timeout=0.1)
        server.thaw()
        assert post(server, "ping", {}, session).status == 200
        server.forget_sessions()
        assert post(server, "ping", {}, session).status == 404
        server.kill()
        with http_sample_server(port=server.port) as successor:
            assert successor.entry == server.entry


def test_the_journal_tells_refused_messages_from_served_ones(tmp_path):
    journal = tmp_path / "journal"
    with http_sample_server(require_header="X-Key: open", journal=journal) as server:
        assert post(server, "initialize", INITIALIZE).status == 401
        assert post(server, "initialize", INITIALIZE, {"X-Key": "open"}).status == 200
    refused, served = map(json.loads, journal.read_text().splitlines())
    assert (refused["refused"], served.get("refused"), served["headers"]["x-key"]) == (401, None, "open")


def test_stateless_headers_must_match_the_body(tmp_path):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "query", "inputSchema": schema}]))
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "query", "arguments": {"region": "é"}, "_meta": meta}
    headers = {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "query",
        "Mcp-Param-Region": "=?base64?w6k=?=",
    }
    with http_sample_server(tools=tmp_path / "tools.json") as server:
        assert post(server, "tools/call", params, headers).status == 200
        for name in headers:
            refused = post(server, "tools/call", params, headers | {name: "other"})
            assert (refused.status, json.loads(refused.start)["error"]["code"]) == (400, -32020)


def test_an_endless_line_has_no_line_break():
    with http_sample_server() as server:
        reply = post(server, "tools/call", {"name": "endless_line"}, open_session(server))
    assert reply.start.endswith(b"x" * 199_000)


@pytest.mark.parametrize("action", ["thaw", "freeze"])
def test_a_sample_ends_when_its_parent_is_killed(action):
    script = (
        "import os, narya.testing\n"
        "with narya.testing.http_sample_server() as server:\n"
        f"    server.{action}()\n"
        "    os.kill(os.getpid(), 9)"
    )
    # The sample shares its parent's stderr, so that pipe ends only when both have gone.
    # In our session, a frozen one would be no orphan to the kernel if a container's first process adopted it.
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, capture_output=True, timeout=PATIENCE, start_new_session=True)
    assert (ended.returncode, ended.stderr) == (-9, b"")
