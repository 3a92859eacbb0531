import json

import pytest
from mcp import MCPError

from narya import NaryaError
from narya.testing import sample_server
from narya.wire.names import listed_name
from tests.api.raw import ask
from tests.gateway.agents import ERAS, bridged, over_http
from tests.records.reading import data_of
from tests.support import ready_host, received, text_of

# The second is listed under a short name.
FORBIDDEN = ["wipe_disk", "wipe.cloud"]
PERMITTED = ["peek", "peek.far"]
RULES = [{"deny": ["wipe*"], "ask": ["wipe*"], "allow": ["*"]}, {"allow": ["peek*"], "ask": ["wipe*"]}]


@pytest.fixture
def journal(scratch):
    return scratch / "journal"


@pytest.fixture
def server(scratch, journal):
    read_only = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    tools = scratch / "tools.json"
    tools.write_text(json.dumps([{"name": name, **read_only} for name in FORBIDDEN + PERMITTED]))
    return sample_server(tools=str(tools), default_tools=False, journal=journal)


def reached(journal):
    return {entry["message"]["params"]["name"] for entry in received(journal, "tools/call")}


class Bridged:
    def __init__(self, agent):
        self._agent = agent

    async def call(self, name, arguments):
        reply = await self._agent.ask("tools/call", {"name": name, "arguments": arguments})
        if "error" in reply:
            return True, reply["error"]["message"]
        return reply["result"].get("isError", False), text_of(reply["result"])

    async def listing(self):
        return repr(await self._agent.tools())


class OverHttp:
    def __init__(self, client):
        self._client = client

    async def call(self, name, arguments):
        try:
            result = await self._client.call_tool(name, arguments)
        except MCPError as error:
            return True, str(error)
        return result.is_error, result.content[0].text

    async def listing(self):
        return repr((await self._client.list_tools()).tools)


async def check_fronts(merged, single):
    for tool in FORBIDDEN:
        indirectly = {"server": "s", "tool": tool, "arguments": {}}
        for front, name, arguments in (
            (merged, f"s__{tool}", {}),
            (merged, listed_name("s", tool), {}),
            (merged, "call_tool", indirectly),
            (merged, "call_read_only_tool", indirectly),
            (single, tool, {}),
        ):
            is_error, text = await front.call(name, arguments)
            assert is_error
            assert "rules deny" in text
    for tool in PERMITTED:
        assert not (await merged.call(listed_name("s", tool), {}))[0]
        assert not (await single.call(tool, {}))[0]
    shown = [await merged.listing(), await single.listing()]
    for search in ({"query": "disk cloud peek"}, {"query": "", "server": "s"}):
        shown.append((await merged.call("find_tools", search))[1])
    for text in shown:
        assert "peek" in text
        assert "wipe" not in text
    for front, near_miss in ((merged, "s__Wipe_disk"), (single, "Wipe_disk")):
        is_error, text = await front.call(near_miss, {})
        assert is_error
        assert "wipe" not in text


@pytest.mark.parametrize(("rules", "era"), list(zip(RULES, ERAS, strict=True)))
async def test_no_front_of_the_bridge_shows_or_reaches_a_denied_tool(rules, era, server, journal):
    async with (
        ready_host({"s": server | rules}) as host,
        bridged(host, era=era) as merged,
        bridged(host, "s", era=era) as single,
    ):
        await check_fronts(Bridged(merged), Bridged(single))
    assert reached(journal) == set(PERMITTED)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("rules", RULES)
async def test_no_front_over_http_shows_or_reaches_a_denied_tool(rules, era, server, journal):
    async with (
        ready_host({"s": server | rules}) as host,
        over_http(host.home.socket, era=era) as merged,
        over_http(host.home.socket, "s", era=era) as single,
    ):
        await check_fronts(OverHttp(merged), OverHttp(single))
    assert reached(journal) == set(PERMITTED)


@pytest.mark.parametrize("rules", RULES)
async def test_the_api_neither_shows_nor_counts_nor_reaches_a_denied_tool(rules, server, journal):
    async with ready_host({"s": server | rules | {"pin": ["*"]}}) as host:
        for tool in FORBIDDEN:
            answer = await ask(host, "POST /v1/tool-calls", {"server": "s", "tool": tool})
            assert (answer.status, answer.json["code"]) == (403, "NRY-1014")
        near_miss = await ask(host, "POST /v1/tool-calls", {"server": "s", "tool": "Wipe_disk"})
        assert b"wipe" not in near_miss.body
        for target in ("tools", "tools?query=wipe+disk", "tools?name=wipe_disk", "catalogue", "permissions"):
            answer = await ask(host, f"GET /v1/{target}")
            assert answer.status == 200
            assert b"wipe" not in answer.body
        (health,) = await host.client.tool_servers()
        assert (health.tools, health.calls, (await host.client.tool_server("s")).tools) == (2, 0, 2)
        audit = await data_of(host, "permission")
    assert [(each["tool"], each["decision"]) for each in audit[:2]] == [(tool, "deny") for tool in FORBIDDEN]
    assert not reached(journal)


async def test_a_rule_holds_for_a_server_that_is_down_an_extra_instance_and_a_new_tool(scratch):
    rules = {"deny": ["wipe*"], "scope": "directory"}
    servers = {"s": sample_server() | rules, "down": {"command": "no-such-program"} | rules}
    async with ready_host(servers) as host, bridged(host, cwd=scratch) as agent:
        with pytest.raises(NaryaError, match="rules deny"):
            await host.client.call("down", "wipe")
        for name in ("wipe", "fresh"):
            await agent.call("s__add_tool", {"name": name})
        while "s__fresh" not in (tools := await agent.tools()):
            await agent.notice("notifications/tools/list_changed")
        assert "s__wipe" not in tools
        assert "rules deny" in text_of(await agent.call("s__wipe"))


async def test_an_empty_allow_list_allows_nothing():
    async with ready_host({"s": sample_server() | {"allow": []}}) as host:
        assert (await host.client.tools()).items == []
        with pytest.raises(NaryaError, match="rules deny"):
            await host.client.call("s", "echo")
