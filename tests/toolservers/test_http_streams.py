"""The streams of a remote server of 2025-11-25 or before, over real sockets."""

from contextlib import asynccontextmanager

import pytest

from narya._util import limits
from narya.errors import Problem
from narya.home.logs import server_log_path
from tests.gateway.agents import TOOLS_CHANGED, bridged
from tests.support import PATIENCE, eventually, ready_host
from tests.toolservers.scripted_http import STREAM_END, STREAM_HEAD, chunk, response, scripted_server

PROMPTS_CHANGED, RESOURCES_CHANGED = (
    f"notifications/{kind}/list_changed" for kind in ("prompts", "resources")
)


@asynccontextmanager
async def listening_host(*, session=True, **config):
    async with (
        scripted_server(session=session) as server,
        ready_host({"s": {"url": server.url, "ping_timeout": PATIENCE, **config}}) as host,
    ):
        await eventually(lambda: server.streams)
        yield host, server


async def has_tools(host, count):
    async def holds():
        return (await host.client.tool_server("s")).tools == count

    await eventually(holds)


async def test_a_server_that_gives_no_session_id_is_listened_to():
    async with listening_host(session=False) as (host, server):
        server.names["tools"].append("second")
        await server.announce("tools")
        await has_tools(host, 2)


async def test_agents_hear_of_what_changed_while_the_stream_was_down():
    async with listening_host() as (host, server), bridged(host) as agent:
        assert "s__second" not in await agent.tools()
        for names in server.names.values():
            names.append("second")
        await server.cut()
        for notice in (TOOLS_CHANGED, PROMPTS_CHANGED, RESOURCES_CHANGED):
            await agent.notice(notice)
        assert "s__second" in await agent.tools()
        # A slow server would read as silent while it gave a list that no agent has asked for.
        assert not {"prompts/list", "resources/list"} & set(server.methods)


async def test_an_oversized_notice_is_logged_and_the_stream_is_opened_again(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 5000)
    async with listening_host() as (host, server):
        server.names["tools"].append("second")
        await server.streams[0].send_all(chunk(b"data: %b\n\n" % (b"x" * 5001)))
        log = server_log_path(host.home, "s")
        await eventually(lambda: log.exists() and limits.MESSAGE_TOO_LARGE in log.read_text())
        await has_tools(host, 2)


HELD_CALLS = {
    "no headers": None,
    "a stream": STREAM_HEAD,
    "a resumed stream": STREAM_HEAD + chunk(b"id: call\nretry: 0\ndata:\n\n") + STREAM_END,
}


@pytest.mark.parametrize("held", HELD_CALLS)
async def test_a_cancelled_call_gives_up_its_connection(held):
    async with listening_host() as (host, server):
        server.call_answer = HELD_CALLS[held]
        call = await host.client.submit_call("s", "first", {})
        await eventually(lambda: server.held_calls and server.methods.count("GET") == 1 + ("resumed" in held))
        await host.client.cancel_call(call.id)
        await eventually(lambda: "notifications/cancelled" in server.methods and not server.held_calls)
        assert (await host.client.tool_server("s")).status == "connected"
        assert (server.methods.count("initialize"), server.methods.count("tools/call")) == (1, 1)


async def test_a_call_that_times_out_gives_up_its_connection():
    async with listening_host(call_timeout=0.5) as (host, server):
        call = await host.client.submit_call("s", "first", {})
        assert (await host.client.tool_call(call.id, PATIENCE)).error.code == Problem.CALL_TIMED_OUT.code
        await eventually(lambda: "notifications/cancelled" in server.methods and not server.held_calls)
        assert server.methods.count("initialize") == 1


NO_ENDPOINT = {
    "cut": (": hello", False, "the event stream broke before it named an endpoint: peer closed"),
    "ended": (": hello", True, "the event stream ended before it named an endpoint"),
    "a message": ('data: {"jsonrpc":"2.0","method":"hello"}', True, "ended before it named an endpoint"),
    "another scheme": ("event: endpoint\ndata: https://HERE", True, "an endpoint on another origin"),
    "no URL": ("event: endpoint\ndata: http://127.0.0.1:port", True, "an endpoint that is no URL"),
}


@pytest.mark.parametrize("config", [{"transport": "sse"}, {}], ids=["forced", "as the fallback"])
@pytest.mark.parametrize("mishap", NO_ENDPOINT)
async def test_an_sse_stream_that_names_no_endpoint_fails_with_its_cause(mishap, config):
    event, ends_well, cause = NO_ENDPOINT[mishap]
    async with scripted_server() as server:
        event = event.replace("HERE", server.url.removeprefix("http://"))
        server.get_answer = STREAM_HEAD + chunk(f"{event}\n\n".encode()) + STREAM_END * ends_well
        server.post_answer = response(405)
        async with ready_host({"s": {"url": server.url, "connect_timeout": PATIENCE, **config}}) as host:
            assert cause in (await host.client.tool_server("s")).last_error
