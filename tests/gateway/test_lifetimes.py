"""Questions, instances and subscriptions last as long as they should, and no longer."""

import json
import os
import signal

import psutil
import trio
from mcp_types import ElicitResult

import narya
from tests.gateway.agents import MODERN, OLDER, UPDATED, bridged, over_http, server_of
from tests.support import eventually, ready_host, text_of, write_config

ACCEPT = {"action": "accept", "content": {"answer": "yes"}}


async def test_a_question_outlives_another_call_of_the_same_agent():
    async with ready_host({"s": server_of(OLDER)}) as host, bridged(host, "s", can=["elicitation"]) as agent:
        asking = agent.request("tools/call", {"name": "ask", "arguments": {"message": "?"}})
        other = agent.request("tools/call", {"name": "sleep", "arguments": {"seconds": 60}})
        await agent.write(json.dumps([asking, other]).encode())
        question = await agent.take(lambda message: message.get("method") == "elicitation/create")
        await agent.cancel(other["id"])
        await agent.post(id=question["id"], result=ACCEPT)
        assert "yes" in text_of((await agent.reply_to(asking["id"]))["result"])


async def test_over_http_a_question_outlives_the_stream_that_carried_it():
    other_has_ended, results = trio.Event(), []

    async def answer(*_):
        await other_has_ended.wait()
        return ElicitResult(**ACCEPT)

    async with (
        ready_host({"s": server_of(OLDER)}) as host,
        over_http(host.home.socket, "s", elicitation_callback=answer) as client,
    ):
        pid = (await host.client.tool_server("s")).pid

        async def ask():
            results.append(await client.call_tool("ask", {"message": "?"}))

        async def work():
            await client.call_tool("sleep", {"seconds": 0.5})
            other_has_ended.set()

        os.kill(pid, signal.SIGSTOP)
        async with trio.open_nursery() as nursery:
            for sent, call in enumerate((ask, work), start=1):
                nursery.start_soon(call)

                async def was_sent(sent=sent):
                    return (await host.client.catalogue()).servers[0].calls == sent

                await eventually(was_sent)
            os.kill(pid, signal.SIGCONT)
    assert "yes" in results[0].content[0].text


async def test_a_crash_of_the_base_instance_starts_none_for_idle_agents():
    async with ready_host({"s": server_of(OLDER) | {"scope": "client"}}) as host, bridged(host) as agent:
        await agent.tools()
        base = psutil.Process((await host.client.tool_server("s")).pid)
        command = base.cmdline()
        base.kill()
        for _ in range(2):
            await agent.notice("notifications/tools/list_changed")
        assert [child.cmdline() for child in psutil.Process().children() if child.status() != "zombie"].count(
            command
        ) == 1


async def test_call_tool_is_no_way_to_a_listed_tool_while_its_server_connects():
    async with (
        narya.open_host(config={"servers": {"s": server_of(OLDER, start_delay=1)}}) as host,
        bridged(host) as agent,
    ):
        result = await agent.call("call_tool", {"server": "s", "tool": "echo", "arguments": {"text": "x"}})
    assert "Call it by that name" in text_of(result)


async def test_an_agent_that_a_reload_shuts_out_hears_no_more_updates(home, scratch):
    write_config(home, {"s": server_of(OLDER)})
    async with narya.open_host(home) as host, bridged(host, "s") as agent:
        await agent.listen("sample://readme")
        write_config(home, {"s": server_of(OLDER) | {"only_in": [str(scratch / "elsewhere")]}})
        await host.client.reload_config()
        await host.client.call("s", "touch", {"uri": "sample://readme"})
        assert await agent.heard(UPDATED) == []


async def test_structured_content_that_an_older_agent_cannot_take_reaches_it_as_text():
    async with ready_host({"s": server_of(MODERN)}) as host, bridged(host, "s") as agent:
        result = await agent.call("raw", {"result": '{"content":[],"structuredContent":[1,2]}'})
    assert result == {"content": [{"type": "text", "text": "[1,2]"}]}
