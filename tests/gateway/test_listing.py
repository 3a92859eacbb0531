"""What agents are shown, and when they are told that it has changed."""

import json
import os
import re
import signal

import pytest
import trio
from mcp import Client, StdioServerParameters

import narya
from narya.gateway import history, listings
from narya.testing import http_sample_server, sample_server
from tests.gateway.agents import ERAS, FIXED, MODERN, OLDER, TOOLS_CHANGED, bridged, over_http, server_of
from tests.support import NARYA, PATIENCE, eventually, reaches, ready_host, received, text_of


async def test_the_first_list_waits_for_a_slow_server_and_a_dead_one_hides_nothing(monkeypatch):
    monkeypatch.setattr(history, "WAIT_FOR_FIRST_LIST", 25)
    servers = {"slow": sample_server(start_delay=1), "dead": sample_server(faults={"missing-key"})}
    async with narya.open_host(config={"servers": servers}) as host, bridged(host) as agent:
        assert {name.partition("__")[0] for name in (await agent.tools()).keys() - FIXED} == {"slow"}
        assert "SAMPLE_API_KEY" in text_of(await agent.call("find_tools", {"query": "echo"}))
        assert "SAMPLE_API_KEY" in (await agent.ask("tools/call", {"name": "slow__nope"}))["error"]["message"]


async def test_only_the_first_list_waits_and_for_five_seconds():
    servers = {"stuck": sample_server(faults={"no-handshake"}), "good": sample_server()}
    async with narya.open_host(config={"servers": servers}) as host:
        await reaches(host, "good", "connected")

        async def list_twice(list_tools):
            began = trio.current_time()
            assert "good__echo" in await list_tools()
            assert trio.current_time() - began >= 5
            with trio.fail_after(4.9):
                assert "good__echo" in await list_tools()

        async with (
            bridged(host) as agent,
            over_http(host.home.socket, era=MODERN) as client,
            trio.open_nursery() as nursery,
        ):

            async def names_over_http():
                return [tool.name for tool in (await client.list_tools()).tools]

            nursery.start_soon(list_twice, agent.tools)
            nursery.start_soon(list_twice, names_over_http)


@pytest.mark.parametrize(("era", "listens_late"), [(OLDER, False), (MODERN, False), (MODERN, True)])
async def test_an_agent_with_a_reduced_list_is_told_when_it_grows(monkeypatch, era, listens_late):
    monkeypatch.setattr(history, "WAIT_FOR_FIRST_LIST", 0.1)
    with http_sample_server() as late:
        late.freeze()
        async with (
            narya.open_host(config={"servers": {"late": late.entry}}) as host,
            bridged(host, era=era) as agent,
        ):
            assert (await agent.tools()).keys() == FIXED
            if not listens_late:
                await agent.listen()
            late.thaw()
            if listens_late:
                await host.ready()
                await agent.listen()
            await agent.notice(TOOLS_CHANGED)
            assert "late__echo" in await agent.tools()


async def test_a_modern_agent_over_http_is_told_of_a_change_since_its_list():
    async with ready_host({"s": sample_server()}) as host, over_http(host.home.socket, era=MODERN) as client:
        await client.list_tools()
        before = (await host.client.tool_server("s")).tools
        await client.call_tool("s__add_tool", {"name": "fresh"})

        async def has_grown():
            return (await host.client.tool_server("s")).tools > before

        await eventually(has_grown)
        with trio.fail_after(PATIENCE):
            async with client.listen(tools_list_changed=True) as events:
                assert "Tools" in type(await anext(aiter(events))).__name__


async def test_a_burst_of_changes_gives_at_most_ten_notices_a_second():
    async with ready_host({"s": sample_server()}) as host, bridged(host, "s") as agent:
        began = trio.current_time()
        for number in range(50):
            await agent.call("add_tool", {"name": f"new_{number}"})
        notices = 0
        while not notices or "new_49" not in await agent.tools():
            await agent.notice(TOOLS_CHANGED)
            notices += 1
        notices += len(await agent.heard(TOOLS_CHANGED))
        assert notices <= 1 + (trio.current_time() - began) * 10


@pytest.fixture
async def busy(scratch):
    """A host, and a function that makes its server busy until the function that it returns is called."""
    journal = scratch / "journal"
    # With no probe in the background, which a loaded machine could make an idle server miss.
    timing = {"ping_timeout": 0.5, "ping_interval": 600}
    async with ready_host({"s": sample_server(journal=str(journal)) | timing}) as host:
        pid = (await reaches(host, "s", "connected")).pid

        async def occupy(agent):
            await agent.begin("s__sleep", {"seconds": 60})
            await eventually(lambda: received(journal, "tools/call"))
            os.kill(pid, signal.SIGSTOP)
            assert "busy" in (await reaches(host, "s", "down")).last_error
            return lambda: os.kill(pid, signal.SIGCONT)

        yield host, occupy


async def test_a_busy_server_changes_nothing(busy):
    host, occupy = busy
    async with bridged(host) as agent:
        lists = ("tools/list", "prompts/list", "resources/list")
        before = [await agent.result(method) for method in lists]
        release = await occupy(agent)
        await trio.sleep(0.2)
        assert [await agent.result(method) for method in lists] == before
        held = await agent.begin("s__echo", {"text": "held"})
        release()
        assert text_of((await agent.reply_to(held))["result"]) == "held"
        await trio.sleep(0.2)
        await agent.result("ping")
        assert agent.inbox == []


async def test_prompts_that_a_server_was_too_busy_to_list_are_announced_later(busy, monkeypatch):
    monkeypatch.setattr(listings, "_WAIT", 0.3)
    host, occupy = busy
    async with bridged(host) as agent:
        release = await occupy(agent)
        assert (await agent.result("prompts/list"))["prompts"] == []
        release()
        await agent.notice("notifications/prompts/list_changed")
        assert len((await agent.result("prompts/list"))["prompts"]) == 1


async def test_the_calling_tools_reach_what_is_unlisted_and_nothing_that_is_listed():
    servers = {"s": sample_server(tools=100) | {"pin": ["echo"]}}
    async with ready_host(servers, catalogue={"budget": 5000}) as host, bridged(host) as agent:
        tools = await agent.tools()
        size = len(json.dumps(list(tools.values()), ensure_ascii=False, separators=(",", ":")))
        assert size == (await host.client.catalogue()).total <= 5000
        assert tools.keys() == FIXED | {"s__echo"}

        async def through(name, tool, arguments):
            result = await agent.call(name, {"server": "s", "tool": tool, "arguments": arguments})
            return result.get("isError", False), text_of(result)

        for name in ("call_tool", "call_read_only_tool"):
            assert await through(name, "add", {"a": 1, "b": 2}) == (False, "3")
            assert await through(name, "add", '{"a": 1,\n"b": 2}') == (False, "3")
            for tool, arguments, cause in [
                ("echo", {"text": "x"}, 'in your list as "s__echo"'),
                ("adds", {}, 'has no tool "adds"'),
                ("add", [1], "expected a JSON object"),
            ]:
                is_error, text = await through(name, tool, arguments)
                assert is_error
                assert cause in text
        assert "does not mark" in (await through("call_read_only_tool", "touch", {"uri": "u"}))[1]
        assert await through("call_tool", "touch", {"uri": "u"}) == (False, "Touched u.")
        assert (await host.client.tool_server("s")).calls == 5


async def test_one_server_is_offered_as_it_is_and_only_merges_a_few():
    servers = {
        "a": sample_server(tools=200, instructions="Be kind."),
        "b": sample_server(),
        "c": sample_server(),
    }
    async with ready_host(servers) as host:
        for era in ERAS:
            async with bridged(host, "a", era=era) as agent:
                assert agent.greeting["instructions"] == "Be kind."
                assert {"echo", "tool_199"} <= (await agent.tools()).keys() - FIXED
                assert text_of(await agent.call("echo", {"text": "own name"})) == "own name"
                assert (await agent.result("resources/list"))["resources"][0]["uri"] == "sample://readme"
        async with bridged(host, "--only", "b") as agent:
            assert {name[:3] for name in (await agent.tools()).keys() - FIXED} == {"b__"}
            assert "error" in await agent.ask("tools/call", {"name": "c__about"})
            assert (await agent.call("call_tool", {"server": "c", "tool": "about"}))["isError"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_accepts_awkward_names_and_odd_schemas(mode):
    odd = server_of(OLDER, default_tools=False, faults={"awkward-names", "odd-schemas"})
    async with ready_host({"odd": odd}) as host:
        for args in ([], ["odd"]):
            bridge = [*NARYA[1:], "--home", str(host.home.path), "mcp", *args]
            async with Client(StdioServerParameters(command=NARYA[0], args=bridge), mode=mode) as client:
                names = {tool.name for tool in (await client.list_tools()).tools} - FIXED
                reached = {(await client.call_tool(name, {})).structured_content["tool"] for name in names}
            assert len(reached) == 7
            assert names == reached if args else all(re.fullmatch(r"[\w-]{1,48}", name) for name in names)
