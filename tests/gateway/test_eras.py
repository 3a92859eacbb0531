"""Each feature, for an agent of either era with a server of either era."""

import json

import pytest

from tests.gateway.agents import ERAS, META, MODERN, OLDER, TOOLS_CHANGED, UPDATED, bridged, server_of
from tests.support import eventually, ready_host, received, text_of

ACCEPTED = {"action": "accept", "content": {"answer": "yes"}}
README = "narya://s/sample://readme"


@pytest.fixture(params=ERAS, ids=["older-agent", "modern-agent"])
def agent_era(request):
    return request.param


@pytest.fixture(params=ERAS, ids=["older-server", "modern-server"])
def server_era(request):
    return request.param


@pytest.fixture
def journal(scratch):
    return scratch / "journal"


@pytest.fixture
async def host(server_era, journal):
    async with ready_host({"s": server_of(server_era, journal=str(journal))}) as host:
        yield host


@pytest.fixture
async def agent(host, agent_era):
    async with bridged(host, era=agent_era, can=["elicitation", "sampling"]) as agent:
        yield agent


async def test_tools_pass_through_with_unknown_fields_intact(agent, journal):
    assert (await agent.tools())["s__echo"]["annotations"] == {"readOnlyHint": True}
    arguments = {"big": 2**70, "text": "é\u2028", "nothing": None}
    params = {"name": "s__mirror", "arguments": arguments, "future": [1]}
    result = await agent.result("tools/call", params, meta={"example.com/trace": "t"})
    assert (result["structuredContent"], result["unknownField"]) == (arguments, {"kept": True})
    assert result.get("resultType") == ("complete" if agent.era == MODERN else None)
    sent = received(journal, "tools/call")[0]["message"]["params"]
    assert (sent["future"], sent["_meta"]["example.com/trace"]) == ([1], "t")
    assert (await agent.call("s__fail"))["isError"] is True


async def test_prompts_resources_templates_and_completion(agent):
    (prompt,) = (await agent.result("prompts/list"))["prompts"]
    greeting = await agent.result("prompts/get", {"name": prompt["name"], "arguments": {"name": "Ada"}})
    assert (prompt["name"], greeting["messages"][0]["content"]["text"]) == ("s__greet", "Say hello to Ada.")
    (template,) = (await agent.result("resources/templates/list"))["resourceTemplates"]
    for ref in (
        {"type": "ref/prompt", "name": "s__greet"},
        {"type": "ref/resource", "uri": template["uriTemplate"]},
    ):
        params = {"ref": ref, "argument": {"name": "name", "value": "A"}}
        assert (await agent.result("completion/complete", params))["completion"]["values"] == ["Ada", "Alan"]

    assert [each["uri"] for each in (await agent.result("resources/list"))["resources"]] == [README]
    for uri in (README, template["uriTemplate"].format(name="x"), "sample://notes/y"):
        read = await agent.result("resources/read", {"uri": uri})
        assert read["contents"][0]["uri"] == uri
        assert ("ttlMs" in read, "cacheScope" in read) == (agent.era == MODERN,) * 2
    missing = await agent.ask("resources/read", {"uri": "narya://s/sample://missing"})
    assert missing["error"]["code"] == (-32602 if agent.era == MODERN else -32002)


async def test_a_call_reports_progress_until_it_is_cancelled(agent):
    call = await agent.begin("s__sleep", {"seconds": 60, "progress_every": 0.02}, meta={"progressToken": "p"})
    progress = await agent.notice("notifications/progress")
    assert (progress["progressToken"], progress["total"]) == ("p", 60)
    await agent.cancel(call)
    await agent.sees_running("s", 0)
    assert not [message for message in agent.inbox if message.get("id") == call]


async def test_logs_arrive_at_the_agents_own_level(agent):
    await agent.set_log_level("info")
    await agent.call("s__log", {"text": "wanted"})
    await agent.set_log_level("error")
    await agent.call("s__log", {"text": "unwanted"})
    assert [log["data"] for log in await agent.heard("notifications/message")] == ["wanted"]


async def test_list_changes_and_resource_updates_reach_a_listener(agent, journal, server_era):
    stream = await agent.listen(README)
    await agent.call("s__add_tool", {"name": "fresh"})
    await agent.notice(TOOLS_CHANGED)
    assert "s__fresh" in await agent.tools()

    await agent.call("s__touch", {"uri": "sample://readme"})
    update = await agent.notice(UPDATED)
    assert update == {"uri": README} | ({"_meta": {META + "subscriptionId": stream}} if stream else {})

    await (agent.cancel(stream) if stream else agent.result("resources/unsubscribe", {"uri": README}))
    ending = "resources/unsubscribe" if server_era == OLDER else "notifications/cancelled"
    await eventually(lambda: received(journal, ending))
    await agent.call("s__touch", {"uri": "sample://readme"})
    assert await agent.heard(UPDATED) == []


async def test_questions_are_answered_and_their_rounds_count_as_one_call(host, agent):
    question, result = await agent.call_and_answer("s__ask", {"message": "Sure?"}, ACCEPTED)
    assert (question["method"], question["params"]["message"]) == ("elicitation/create", "Sure?")
    assert result["structuredContent"] == ACCEPTED
    completion = {"role": "assistant", "content": {"type": "text", "text": "hi"}, "model": "m"}
    question, result = await agent.call_and_answer("s__sample", {"prompt": "Hello"}, completion)
    assert (question["method"], result["structuredContent"]) == ("sampling/createMessage", completion)
    assert (await host.client.tool_server("s")).calls == 2


async def test_an_agent_is_not_asked_what_it_cannot_answer(host, agent_era):
    async with bridged(host, era=agent_era) as agent:
        reply = await agent.reply_to(await agent.begin("s__ask", {"message": "Sure?"}))
        assert "error" in reply or reply["result"]["isError"]
        assert "elicitation" in json.dumps(reply)
        assert agent.inbox == []


async def test_a_question_is_withdrawn_when_its_call_fails():
    async with ready_host({"s": server_of(OLDER)}) as host, bridged(host, can=["elicitation"]) as agent:
        call = await agent.begin("s__ask", {"message": "Sure?"})
        question = await agent.take(lambda message: message.get("method") == "elicitation/create")
        await agent.begin("s__crash")
        assert "may have run" in text_of((await agent.reply_to(call))["result"])
        assert [each["requestId"] for each in await agent.heard("notifications/cancelled")] == [
            question["id"]
        ]
