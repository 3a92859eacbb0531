"""Servers that break MCP's rules in ways that other clients put up with."""

import json
import os
import signal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.gateway.agents import bridged
from tests.support import eventually, reaches, ready_host
from tests.toolservers.scripted import methods_sent_to, scripted, tool


async def tool_names(host):
    return [each.name for each in (await host.client.tools()).items]


@pytest.mark.parametrize("capabilities", [{"tools": {}}, {}])
@pytest.mark.parametrize("dies_on", [["ping"], ["ping", "server/discover", "prompts/list"]])
async def test_a_server_that_dies_on_ping_gets_one_and_is_then_probed_another_way(
    scratch, dies_on, capabilities
):
    entry = scripted(scratch, dies_on=dies_on, capabilities=capabilities)
    async with ready_host({"s": entry}) as host:
        first = await host.client.tool_server("s")
        assert (first.status, first.tools) == ("connected", 1)
        os.kill(first.pid, signal.SIGKILL)

        async def is_back():
            again = await host.client.tool_server("s")
            return again.status == "connected" and again.pid != first.pid

        await eventually(is_back)
        assert await tool_names(host) == ["one"]
    assert methods_sent_to(entry).count("ping") == 1


@pytest.mark.parametrize(
    ("revision", "quirks", "offers"),
    [
        ("2024-10-07", {}, 1),
        ("2024-11-05", {"refusal": "Unsupported protocol version"}, 4),
        ("2025-03-26", {"refusal": "Expected 2025-03-26"}, 2),
        ("2024-10-07", {"refusal": "Bad protocolVersion", "dies_on": ["server/discover"]}, 5),
    ],
)
async def test_a_server_of_an_early_revision_connects(scratch, revision, quirks, offers):
    entry = scripted(scratch, revision=revision, **quirks)
    async with ready_host({"s": entry}) as host:
        assert await tool_names(host) == ["one"]
    assert methods_sent_to(entry).count("initialize") == offers


@pytest.mark.parametrize("status", [200, 400])
async def test_a_remote_server_that_refuses_a_newer_revision_connects(status):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            offer = request["params"].get("protocolVersion") or self.headers["MCP-Protocol-Version"]
            reply = {"result": {"protocolVersion": offer, "capabilities": {}, "tools": [tool("one")]}}
            if offer > "2025-03-26":
                reply = {"error": {"code": -32000, "message": "Unsupported protocol version"}}
            self.send_response(status if "error" in reply else 200 if "id" in request else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            async with ready_host({"s": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}}) as host:
                assert await tool_names(host) == ["one"]
        finally:
            server.shutdown()


async def test_a_server_that_refuses_every_revision_is_down_with_its_reason(scratch):
    entry = scripted(scratch, revision="2023-01-01", refusal="Unsupported protocol version")
    async with ready_host({"s": entry}) as host:
        assert "Unsupported protocol version" in (await reaches(host, "s", "down")).last_error


@pytest.mark.parametrize("capabilities", [{}, {"prompts": {}}])
async def test_what_a_server_has_is_listed_though_it_does_not_declare_it(scratch, capabilities):
    replies = {"prompts/list": {"prompts": [{"name": "p"}]}, "tools/call": {"content": []}}
    entry = scripted(scratch, capabilities=capabilities, replies=replies)
    async with ready_host({"s": entry}) as host, bridged(host, "s") as alone, bridged(host) as merged:
        assert set(alone.greeting["capabilities"]) == {"tools", "prompts"}
        assert list(await alone.tools()) == ["one"]
        assert await merged.call("s__one") == {"content": []}
        assert await merged.result("prompts/list") == {"prompts": [{"name": "s__p"}]}


@pytest.mark.parametrize("quirk", ["dies_on", "ignores"])
async def test_a_server_with_no_tools_comes_to_no_harm_by_being_asked_for_them(scratch, quirk):
    entry = scripted(scratch, capabilities={"prompts": {}}, **{quirk: ["tools/list"]})
    async with ready_host({"s": entry}) as host:
        (health,) = await host.client.tool_servers()
    assert (health.status, health.tools) == ("connected", 0)


async def test_one_cursor_for_every_page_gives_every_tool(scratch):
    pages = [{"tools": [tool(name)], "nextCursor": "more"} for name in "abcd"]
    async with ready_host({"s": scripted(scratch, replies={"tools/list": pages})}) as host:
        assert await tool_names(host) == list("abcd")


async def test_a_tool_that_requires_a_task_is_not_listed(scratch):
    tools = [tool(need, execution={"taskSupport": need}) for need in ("required", "optional")]
    async with ready_host({"s": scripted(scratch, replies={"tools/list": {"tools": tools}})}) as host:
        assert await tool_names(host) == ["optional"]
        assert 'left out "required"' in (host.home.server_logs / "s.log").read_text()


PLAIN = """\
WARNING:root:Failed to validate request: 31 validation errors for ClientRequest
PingRequest.method
  Input should be 'ping' [type=literal_error, input_value='server/discover', input_type=str]
    For further information visit https://errors.pydantic.dev/2.14/v/literal_error
"""
RICH = """\
[01/02/27 12:40:12] WARNING  Failed to validate request: 31       session.py:383
                             validation errors for ClientRequest
                             PingRequest.method
                               Input should be 'ping'
"""


@pytest.mark.parametrize(
    ("noise", "real"), [(PLAIN, "  the disk is full\n"), (RICH, f"{'':20}ERROR    the disk is full\n")]
)
async def test_the_complaint_about_discovery_becomes_one_line_and_all_else_is_logged(scratch, noise, real):
    logs = {"server/discover": f"starting\n{noise}{real}", "tools/list": f"{noise}done\n"}
    async with ready_host({"s": scripted(scratch, logs=logs)}) as host:
        log = host.home.server_logs / "s.log"
        await eventually(lambda: log.exists() and "done" in log.read_text())
        first, note, rest = log.read_text().split("\n", 2)
    assert (first, rest) == ("starting", f"{real}{noise}done\n")
    assert note.startswith("[narya] Left out")
