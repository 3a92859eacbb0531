"""Nothing crosses between agents."""

import json

import pytest

from narya.testing import http_sample_server, sample_server
from tests.gateway.agents import ERAS, FIXED, MODERN, OLDER, UPDATED, bridged, over_http, server_of
from tests.support import ready_host, received, text_of

ACCEPTED = {"action": "accept", "content": {"answer": "yes"}}


@pytest.mark.parametrize("era", ERAS)
async def test_equal_ids_and_progress_tokens_do_not_cross(era):
    async with (
        ready_host({"s": server_of(era)}) as host,
        bridged(host) as one,
        bridged(host, era=MODERN) as two,
    ):
        same = {"request_id": "same", "meta": {"progressToken": 7}}
        await one.begin("s__sleep", {"seconds": 60, "progress_every": 0.02}, **same)
        await two.begin("s__sleep", {"seconds": 0.3, "progress_every": 0.02}, **same)
        await one.notice("notifications/progress")
        await one.cancel("same")
        assert text_of((await two.reply_to("same"))["result"]) == "Slept for 0.3 s."
        for agent, total in ((one, 60), (two, 0.3)):
            heard = await agent.heard("notifications/progress")
            assert all((each["progressToken"], each["total"]) == (7, total) for each in heard)
        assert heard
        assert not [message for message in one.inbox if "id" in message]


async def test_with_several_agents_in_flight_an_older_servers_question_and_log_reach_nobody():
    async with (
        ready_host({"s": server_of(OLDER)}) as host,
        bridged(host, can=["elicitation"]) as asker,
        bridged(host, can=["elicitation"]) as other,
    ):
        await other.begin("s__sleep", {"seconds": 60})
        await asker.sees_running("s", 1)
        refused = await asker.call("s__ask", {"message": "Private?"})
        assert refused["isError"]
        assert "scope" in text_of(refused)
        await asker.call("s__log", {"text": "private"})
        for agent in (asker, other):
            await agent.result("ping")
            assert agent.inbox == []


async def test_a_modern_servers_question_reaches_its_own_caller_among_several():
    async with (
        ready_host({"s": server_of(MODERN)}) as host,
        bridged(host, era=MODERN, can=["elicitation"]) as one,
        bridged(host, era=MODERN, can=["elicitation"]) as two,
    ):
        params = {"name": "s__ask", "arguments": {"message": "One?"}}
        interim = await one.result("tools/call", params)
        question, result = await two.call_and_answer("s__ask", {"message": "Two?"}, {"action": "decline"})
        assert (question["params"]["message"], result["structuredContent"]) == ("Two?", {"action": "decline"})

        params |= {"requestState": interim["requestState"], "inputResponses": {"elicitation": ACCEPTED}}
        assert "unknown" in (await two.ask("tools/call", params))["error"]["message"]
        assert (await one.result("tools/call", params))["structuredContent"] == ACCEPTED
        assert "unknown" in (await one.ask("tools/call", params))["error"]["message"]


@pytest.mark.parametrize("era", ERAS)
async def test_a_subscription_is_the_agents_own_and_outlives_the_server(era):
    uri = "narya://s/sample://readme"
    async with ready_host({"s": server_of(era)}) as host, bridged(host) as stays, bridged(host) as leaves:
        await stays.listen(uri)
        await leaves.listen(uri)
        await leaves.result("resources/unsubscribe", {"uri": uri})
        await leaves.call("s__crash")
        # The resource may have changed while its server was away.
        assert await stays.notice(UPDATED) == {"uri": uri}
        await leaves.call("s__touch", {"uri": "sample://readme"})
        assert await stays.notice(UPDATED) == {"uri": uri}
        assert await leaves.heard(UPDATED) == []


async def test_equal_prompts_and_resources_of_two_servers_stay_apart():
    async with ready_host({"a": sample_server(), "b": sample_server()}) as host, bridged(host) as agent:
        prompts = (await agent.result("prompts/list"))["prompts"]
        assert [each["name"] for each in prompts] == ["a__greet", "b__greet"]
        ambiguous = await agent.ask("resources/read", {"uri": "sample://readme"})
        assert "narya://a/sample://readme or narya://b/sample://readme" in ambiguous["error"]["message"]


@pytest.fixture
async def restricted(scratch):
    for folder in ("app/src", "app-two"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "link").symlink_to(scratch / "app")
    private = sample_server(journal=str(scratch / "journal"), instructions="Hush.", faults={"awkward-names"})
    async with ready_host({"private": private | {"only_in": [str(scratch / "link")]}}) as host:
        yield host


@pytest.mark.parametrize("era", ERAS)
async def test_only_in_hides_a_server_from_an_agent_that_works_elsewhere(restricted, scratch, era):
    async with bridged(restricted, cwd=scratch / "app/src") as inside:
        names = (await inside.tools()).keys() - FIXED
        assert text_of(await inside.call("private__echo", {"text": "in"})) == "in"
    short_name = next(name for name in names if "__" not in name)
    uri, echo = "narya://private/sample://readme", {"server": "private", "tool": "echo"}
    argument = {"name": "name", "value": ""}

    async with bridged(restricted, era=era, cwd=scratch / "app-two") as agent:
        tools = await agent.tools()
        assert tools.keys() == FIXED
        shown = [tools, *[await agent.call("find_tools", {"query": query}) for query in ("", "echo")]]
        shown += [
            await agent.result(f"{kind}/list") for kind in ("prompts", "resources", "resources/templates")
        ]
        assert not any(word in json.dumps(shown) for word in ("private_", "private/", "private ", "private,"))
        for name, arguments in [
            ("find_tools", {"query": "", "server": "private"}),
            ("call_tool", echo),
            ("call_read_only_tool", echo),
        ]:
            assert "No server is declared" in text_of(await agent.call(name, arguments))
        for method, params in [
            ("tools/call", {"name": "private__echo"}),
            ("tools/call", {"name": short_name}),
            ("prompts/get", {"name": "private__greet"}),
            ("resources/read", {"uri": uri}),
            ("resources/read", {"uri": "sample://readme"}),
            ("resources/subscribe", {"uri": uri}),
            ("completion/complete", {"ref": {"type": "ref/resource", "uri": uri}, "argument": argument}),
        ]:
            assert "error" in await agent.ask(method, params)
        await agent.listen(*[uri] * (era == MODERN))

    async with bridged(restricted, "private", era=era, cwd=scratch / "app-two") as agent:
        assert "instructions" not in agent.greeting
        assert await agent.tools() == {}
        assert (await agent.result("prompts/list"))["prompts"] == []
        assert "error" in await agent.ask("tools/call", {"name": "echo"})
        assert "error" in await agent.ask("resources/read", {"uri": "sample://readme"})

    for server, tool in ((None, "private__echo"), ("private", "echo")):
        async with over_http(restricted.home.socket, server, era=era) as client:
            assert {each.name for each in (await client.list_tools()).tools} <= FIXED
            with pytest.raises(Exception, match="No server is declared"):
                await client.call_tool(tool, {"text": "out"})

    assert len(received(scratch / "journal", "tools/call")) == 1
    for method in ("prompts/get", "resources/read", "resources/subscribe", "completion/complete"):
        assert received(scratch / "journal", method) == []
    assert "resourceSubscriptions" not in (scratch / "journal").read_text()
    assert text_of(await restricted.client.call("private", "echo", {"text": "script"})) == "script"


async def test_a_remote_older_servers_question_follows_its_stream_among_several_agents():
    with http_sample_server(revisions=[OLDER]) as remote:
        async with (
            ready_host({"s": remote.entry}) as host,
            bridged(host, can=["elicitation"]) as asker,
            bridged(host, can=["elicitation"]) as other,
        ):
            await other.begin("s__sleep", {"seconds": 60})
            await asker.sees_running("s", 1)
            _, result = await asker.call_and_answer("s__ask", {"message": "Mine?"}, ACCEPTED)
            assert result["structuredContent"] == ACCEPTED
            assert await other.heard("elicitation/create") == []
