import json

import pytest
import trio
from mcp import types

from narya.testing import sample_server
from tests.gateway.agents import ERAS, MODERN, OLDER, TOOLS_CHANGED, UPDATED, on_socket, over_http, server_of
from tests.support import eventually, ready_host

pytestmark = pytest.mark.filterwarnings("ignore:.* is (removed|deprecated)")

HELLO = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@pytest.mark.parametrize(("server", "prefix", "at"), [(None, "s__", "narya://s/"), ("s", "", "")])
@pytest.mark.parametrize("server_era", ERAS)
@pytest.mark.parametrize("era", ERAS)
async def test_the_official_client_gets_every_feature(era, server_era, server, prefix, at):
    notices, progress, logs, uri = [], [], [], at + "sample://readme"

    async def on_message(message):
        notices.append(getattr(message, "method", message))

    async def on_progress(done, total, message):
        progress.append(total)

    async def on_log(params):
        logs.append(params.data)

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"answer": params.message.upper()})

    options = {"message_handler": on_message, "logging_callback": on_log, "elicitation_callback": elicit}
    async with (
        ready_host({"s": server_of(server_era)}) as host,
        over_http(host.home.socket, server, era=era, log_level="info", **options) as client,
    ):
        assert prefix + "echo" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool(prefix + "mirror", {"a": [1]})).structured_content == {"a": [1]}
        assert "Ada" in (await client.get_prompt(prefix + "greet", {"name": "Ada"})).messages[0].content.text
        assert (await client.read_resource(uri)).contents[0].text == "This is a sample server."
        answered = await client.call_tool(prefix + "ask", {"message": "sure"})
        assert answered.structured_content["content"] == {"answer": "SURE"}
        assert (await host.client.tool_server("s")).calls == 2

        if era == OLDER:
            await client.set_logging_level("info")
        await client.call_tool(prefix + "log", {"text": "hello"})
        assert await eventually(lambda: logs) == ["hello"]

        async def change_things():
            await client.call_tool(prefix + "add_tool", {"name": "fresh"})
            await client.call_tool(prefix + "touch", {"uri": "sample://readme"})
            await eventually(lambda: {TOOLS_CHANGED, UPDATED} <= set(notices))

        if era == MODERN:
            async with client.listen(tools_list_changed=True, resource_subscriptions=[uri]):
                await change_things()
        else:
            await client.subscribe_resource(uri)
            await change_things()

        async def sleep():
            arguments = {"seconds": 60, "progress_every": 0.02}
            await client.call_tool(prefix + "sleep", arguments, progress_callback=on_progress)

        async def is_idle():
            return not (await host.client.call("s", "about"))["structuredContent"]["running"]

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sleep)
            assert (await eventually(lambda: progress))[0] == 60
            nursery.cancel_scope.cancel()
        await eventually(is_idle)


async def test_only_localhost_is_accepted_as_host_and_origin():
    async with ready_host({"s": sample_server()}) as host, on_socket(host.home.socket) as http:

        async def status(path, **headers):
            return (await http.post(path, json=INITIALIZE, headers=ACCEPT | headers)).status_code

        for path in ("/v1/mcp", "/v1/tool-servers/s/mcp"):
            for name in ("localhost", "localhost:8080", "127.0.0.1", "[::1]:1"):
                assert await status(path, Host=name, Origin=f"http://{name}") == 200
            for name in ("other.example", "localhost.other.example"):
                assert await status(path, Host=name) == 421
                assert await status(path, Origin=f"http://{name}") == 403
        assert await status("/v1/tool-servers/missing/mcp") == 404


def last_message(response):
    return json.loads(response.text.strip().splitlines()[-1].removeprefix("data:"))


@pytest.fixture
async def session():
    """A host, and an HTTP client that has an older session with it."""
    async with ready_host({"s": sample_server()}) as host, on_socket(host.home.socket) as http:
        http.headers.update(ACCEPT)
        opened = await http.post("/v1/mcp", json=INITIALIZE)
        http.headers.update(
            {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"], "MCP-Protocol-Version": OLDER}
        )
        await http.post("/v1/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield host, http


def call(name, arguments):
    return b'{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"%b","arguments":%b}}' % (
        name,
        arguments,
    )


async def test_unknown_fields_pass_and_the_limits_hold(session):
    _, http = session
    for depth in (198, 300, 100_000):
        deep = await http.post(
            "/v1/mcp", content=call(b"s__mirror", b'{"a":%b}' % (b"[" * depth + b"]" * depth))
        )
        assert "200 levels" in last_message(deep)["error"]["message"]
    large = await http.post("/v1/mcp", content=call(b"s__echo", b'{"text":"%b"}' % (b"x" * (64 << 20))))
    assert (large.status_code, "64 MiB" in large.text) == (413, True)
    result = last_message(await http.post("/v1/mcp", content=call(b"s__mirror", b'{"a":null}')))["result"]
    assert (result["structuredContent"], result["unknownField"]) == ({"a": None}, {"kept": True})


async def test_a_call_is_cancelled_when_its_session_ends(session):
    host, http = session

    async def running():
        return (await host.client.call("s", "about"))["structuredContent"]["running"]

    async def is_idle():
        return not await running()

    async with http.stream("POST", "/v1/mcp", content=call(b"s__sleep", b'{"seconds":60}')):
        await eventually(running)
        await http.delete("/v1/mcp")
        await eventually(is_idle)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("size", [1, 70_000])
async def test_nan_and_a_lone_surrogate_are_mended_in_a_result_of_any_size(era, size):
    text, numbers = "x" * size, [0] * size
    result = {
        "content": [{"type": "text", "text": text + "\ud83d"}],
        "structuredContent": {"numbers": [*numbers, float("nan")]},
    }
    async with ready_host({"s": sample_server()}) as host, over_http(host.home.socket, era=era) as client:
        mended = await client.call_tool("s__raw", {"result": json.dumps(result)})
    assert (mended.content[0].text, mended.structured_content) == (text + "?", {"numbers": [*numbers, None]})


async def test_one_of_a_sessions_streams_gets_each_notification_and_all_end_with_it():
    async with ready_host({"s": sample_server()}) as host, on_socket(host.home.socket) as http:
        opened = await http.post("/v1/mcp", json=INITIALIZE, headers=ACCEPT)
        headers, lines = ACCEPT | {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}, []

        async def listen(task_status):
            async with http.stream("GET", "/v1/mcp", headers=headers) as response:
                task_status.started(response.status_code)
                async for line in response.aiter_lines():
                    lines.append(line)

        with trio.fail_after(10):
            async with trio.open_nursery() as nursery:
                assert [await nursery.start(listen) for _ in range(2)] == [200, 200]
                await host.client.call("s", "add_tool", {"name": "new"})
                await eventually(lambda: TOOLS_CHANGED in "".join(lines))
                await http.delete("/v1/mcp", headers=headers)
        assert "".join(lines).count(TOOLS_CHANGED) == 1
