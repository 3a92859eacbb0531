from itertools import product

import pytest
import trio

import narya
from narya import NaryaError
from narya.testing import sample_server
from tests.gateway.agents import ERAS, bridged, over_http, server_of
from tests.records.reading import data_of
from tests.store.locking import refusing_writes
from tests.support import eventually, ready_host, received, text_of, write_config

ECHO = {"text": "private-words"}


@pytest.fixture
def journal(scratch):
    return scratch / "journal"


@pytest.fixture
def servers(journal):
    return {"s": sample_server(journal=journal) | {"ask": ["ech?"], "ping_interval": 3600}}


async def next_ask(host):
    async def waiting():
        return (await host.client.permissions()).items

    (ask,) = await eventually(waiting)
    return ask


async def decisions(host, count=1):
    found = await data_of(host, "permission.decided", at_least=count)
    return [(each["decision"], each["reason"]) for each in found]


async def test_every_way_to_a_tool_waits_and_each_approval_covers_one_call(servers, journal):
    indirectly = {"server": "s", "tool": "echo", "arguments": ECHO}
    async with (
        ready_host(servers, catalogue={"budget": 3000}) as host,
        bridged(host) as merged,
        bridged(host, "s") as single,
    ):
        ways = [
            (merged, "s__echo", ECHO),
            (merged, "call_tool", indirectly),
            (merged, "call_read_only_tool", indirectly),
            (single, "echo", ECHO),
        ]
        for done, (agent, name, arguments) in enumerate(ways):
            call = await agent.begin(name, arguments)
            ask = await next_ask(host)
            assert (ask.caller, ask.server, ask.tool, ask.arguments) == ("test", "s", "echo", ECHO)
            assert len(received(journal, "tools/call")) == done
            await host.client.decide(ask.id, "allow")
            assert text_of((await agent.reply_to(call))["result"]) == ECHO["text"]
            with pytest.raises(NaryaError, match="Nothing waits"):
                await host.client.decide(ask.id, "allow")
        assert await decisions(host) == [("allow", "a person approved it")] * 4
        assert ECHO["text"] not in repr(await data_of(host, None))


async def test_the_model_hears_of_a_denial_without_the_id_or_the_command(servers, journal):
    async with ready_host(servers) as host, bridged(host) as agent:
        call = await agent.begin("s__echo", ECHO)
        ask = await next_ask(host)
        await host.client.decide(ask.id, "deny")
        result = (await agent.reply_to(call))["result"]
        assert result["isError"]
        assert "a person denied it" in text_of(result)
        told = repr([result, agent.inbox, await agent.tools()])
        assert ask.id not in told
        assert "narya approve" not in told
        assert [call["outcome"] for call in await data_of(host, "tool-call")] == ["denied"]
    assert not received(journal, "tools/call")


@pytest.mark.parametrize(("agent_era", "server_era"), list(product(ERAS, ERAS)))
async def test_one_approval_covers_all_rounds(agent_era, server_era):
    async with (
        ready_host({"s": server_of(server_era) | {"ask": ["ask"]}}) as host,
        bridged(host, era=agent_era, can=["elicitation"]) as agent,
    ):
        answer = {"action": "accept", "content": {"answer": "yes"}}
        approval = {"action": "accept", "content": {"allow": True}}
        _, result = await agent.call_and_answer("s__ask", {"message": "?"}, approval, answer)
        assert result["structuredContent"] == answer
        assert len(await data_of(host, "permission.asked")) == 1


async def by_exiting(host):
    async with bridged(host) as agent:
        await agent.begin("s__echo", ECHO)
        await next_ask(host)


async def by_cancelling(host):
    async with bridged(host) as agent:
        call = await agent.begin("s__echo", ECHO)
        await next_ask(host)
        await agent.cancel(call)
        await decisions(host)


async def by_closing_the_stream(host):
    async with over_http(host.home.socket, era=ERAS[-1]) as client, trio.open_nursery() as nursery:
        nursery.start_soon(client.call_tool, "s__echo", ECHO)
        await next_ask(host)
        nursery.cancel_scope.cancel()


async def by_the_api(host):
    await host.client.cancel_call((await host.client.submit_call("s", "echo", ECHO)).id)


@pytest.mark.parametrize("leave", [by_exiting, by_cancelling, by_closing_the_stream, by_the_api])
async def test_an_ask_ends_as_denied_when_its_caller_leaves(leave, servers, journal):
    async with ready_host(servers) as host:
        await leave(host)
        assert await decisions(host) == [("deny", "its caller left")]
        assert (await host.client.permissions()).items == []
    assert not received(journal, "tools/call")


async def test_an_ask_ends_as_denied_after_120_seconds(mock_clock, servers, journal):
    mock_clock.rate = 1
    async with ready_host(servers) as host:
        mock_clock.rate = 0
        call = (await host.client.submit_call("s", "echo", ECHO)).id
        mock_clock.jump(119.9)
        (ask,) = (await host.client.permissions()).items
        assert (ask.expires_at - ask.since).total_seconds() == 120
        mock_clock.jump(0.2)
        with pytest.raises(NaryaError, match="Nothing waits"):
            await host.client.decide(ask.id, "allow")
        mock_clock.rate = 1
        assert (await host.client.tool_call(call, 30)).error.code == "NRY-1014"
        assert await decisions(host) == [("deny", "nobody approved it within 120 s")]
    assert not received(journal, "tools/call")


async def test_a_decision_that_cannot_be_recorded_takes_no_effect(servers, journal):
    async with ready_host(servers) as host:
        call = (await host.client.submit_call("s", "echo", ECHO)).id
        ask = await next_ask(host)
        assert ask.call_id == call
        with refusing_writes(host.home.store), pytest.raises(NaryaError) as caught:
            await host.client.decide(ask.id, "allow")
        assert caught.value.code == "NRY-0012"
        await host.client.decide(ask.id, "deny")
        assert await decisions(host) == [("deny", "a person denied it")]
    assert not received(journal, "tools/call")


async def test_asks_are_paged_oldest_first(servers):
    async with ready_host(servers) as host:
        calls = [(await host.client.submit_call("s", "echo", ECHO)).id for _ in range(5)]
        assert [ask.call_id async for ask in host.client.all_permissions(limit=2)] == calls


@pytest.mark.parametrize(
    "more",
    [
        b'"arguments":{"text":"harmful","text":"safe"}',
        b'"arguments":{"text":"safe"},"Arguments":{"text":"harmful"}',
        b'"arguments":{"text":"safe"},"inputResponses":{"confirm":{"action":"accept"}}',
        b'"arguments":{"text":%b}' % (b"9" * 5000),
    ],
    ids=["repeated key", "other spelling", "answers", "huge number"],
)
async def test_a_call_that_cannot_be_shown_as_it_would_run_is_refused(servers, journal, more):
    async with ready_host(servers) as host, bridged(host, "s") as agent:
        await agent.write(
            b'{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{"name":"echo",%b}}' % more
        )
        assert "cannot be shown" in text_of((await agent.reply_to(99))["result"])
        assert (await host.client.permissions()).items == received(journal, "tools/call") == []


async def test_a_reload_neither_skips_a_new_ask_nor_moves_an_approval_to_another_server(home, journal):
    slow = sample_server(journal=journal, start_delay=600)
    write_config(home, {"s": slow})
    async with narya.open_host(home) as host:
        client = host.client
        unasked = await client.submit_call("s", "echo", ECHO)
        write_config(home, {"s": slow | {"ask": ["echo"]}})
        await client.reload_config()
        moved = await client.submit_call("s", "echo", ECHO)
        write_config(home, {"s": sample_server(journal=journal) | {"ask": ["echo"]}})
        await client.reload_config()
        await client.decide((await next_ask(host)).id, "allow")
        for call in (unasked, moved):
            assert "the config changed" in (await client.tool_call(call.id, wait=30)).error.message
    assert received(journal, "tools/call") == []
