import json
import os
from contextlib import suppress

import pytest

from narya import NaryaError
from narya.testing import sample_server
from tests.gateway.agents import ERAS, bridged, server_of
from tests.records.reading import data_of, logged
from tests.signin.loopback import consent
from tests.signin.person import asked
from tests.signin.protected import protected_server
from tests.signin.provider import running_provider
from tests.support import eventually, reaches, ready_host, received, text_of


async def test_each_call_is_recorded_without_its_arguments_or_result():
    async with ready_host({"s": sample_server()}) as host:
        await host.client.call("s", "echo", {"text": "private-words"})
        await host.client.call("s", "fail")
        await host.client.cancel_call((await host.client.submit_call("s", "sleep", {"seconds": 60})).id)
        with suppress(NaryaError):
            await host.client.call("s", "crash")
        calls = await data_of(host, "tool-call")
        assert "private-words" not in repr(await logged(host))
    assert [(call["tool"], call["outcome"], call.get("code")) for call in calls] == [
        ("echo", "succeeded", None),
        ("fail", "tool-error", None),
        ("sleep", "cancelled", None),
        ("crash", "failed", "NRY-1021"),
    ]
    echo = calls[0]
    assert (echo["caller"], echo["server"]) == ("api", "s")
    assert echo["resultBytes"] > echo["argumentBytes"] == len('{"text": "private-words"}')
    assert echo["durationMs"] > 0


@pytest.mark.parametrize("era", ERAS)
async def test_an_agents_call_is_one_record_with_its_name_and_directory(era, scratch):
    async with ready_host({"s": server_of(era)}) as host:
        async with bridged(host, can=["elicitation"], cwd=scratch) as agent:
            await agent.call_and_answer("s__ask", {"message": "?"}, {"action": "decline"})
            await agent.result("prompts/get", {"name": "s__greet", "arguments": {"name": "Ada"}})
        (call,) = await data_of(host, "tool-call")
    assert (call["caller"], call["directory"], call["tool"]) == ("test", str(scratch), "ask")


async def test_a_name_that_a_caller_makes_up_is_recorded_short_and_whole():
    async with ready_host({"s": sample_server() | {"allow": ["echo"]}}) as host, bridged(host, "s") as agent:
        for name in ("x" * 1_000_000, "a\ud800\x00'\"b"):
            assert (await agent.call(name))["isError"]
        long, odd = await data_of(host, "permission")
    assert len(long["tool"]) == 256
    assert odd["tool"] == "a\ud800\x00'\"b"


async def test_a_start_and_a_drop_are_recorded_with_the_reason():
    async with ready_host({"s": sample_server()}) as host:
        with suppress(NaryaError):
            await host.client.call("s", "crash")
        up, down, *_ = await data_of(host, "tool-server.status-changed", at_least=3)
        (started,) = await data_of(host, "host")
    assert started["pid"] == os.getpid()
    assert up == {"server": "s", "status": "connected", "previous": "connecting"}
    assert (down["status"], down["previous"]) == ("down", "connected")
    assert "code 3" in down["reason"]


async def test_tool_changes_are_recorded_across_restarts(home, scratch):
    tools, schema = scratch / "tools.json", {"type": "object"}
    entry = sample_server(tools=str(tools), default_tools=False)
    first = [{"name": name, "inputSchema": schema} for name in ("kept", "gone", "altered")]
    reordered = [dict(reversed(tool.items())) for tool in reversed(first)]
    second = [first[0], first[2] | {"description": "Now this."}, {"name": "new", "inputSchema": schema}]
    for definitions in (first, reordered, second):
        tools.write_text(json.dumps(definitions))
        async with ready_host({"s": entry}, home=home) as host:
            changes = await data_of(host, "tool-server.tools-changed")
    assert changes == [
        {"server": "s", "added": ["altered", "gone", "kept"], "removed": [], "redefined": []},
        {"server": "s", "added": ["new"], "removed": ["gone"], "redefined": ["altered"]},
    ]


async def test_sign_ins_are_recorded_without_their_address():
    with running_provider() as provider, protected_server(provider) as server:
        async with ready_host({"tracker": server.entry}) as host:
            refused = await asked(host)
            await host.client.finish_sign_in("tracker", consent(refused.url, "deny"))
            await reaches(host, "tracker", "down")
            await host.client.start_sign_in("tracker")
            waiting = await asked(host, other_than=refused.url)
            await host.client.finish_sign_in("tracker", consent(waiting.url, "allow"))
            await reaches(host, "tracker", "connected")
            await host.client.sign_out("tracker")
            records = await logged(host, "sign-in", at_least=5)
            assert "state=" not in repr(await logged(host))
    assert [(record.type, record.data.get("outcome")) for record in records[:5]] == [
        ("sign-in.started", None),
        ("sign-in.finished", "failed"),
        ("sign-in.started", None),
        ("sign-in.finished", "succeeded"),
        ("sign-in.forgotten", None),
    ]


async def test_a_clean_stop_loses_nothing_not_even_the_calls_that_it_ends(home, scratch):
    journal = scratch / "journal"
    servers = {"s": sample_server(journal=journal) | {"ask": ["add"]}}
    async with ready_host(servers, home=home) as host, bridged(host) as agent:
        done = (await host.client.submit_call("s", "echo", {"text": "kept"})).id
        await host.client.tool_call(done, 30)
        running = (await host.client.submit_call("s", "sleep", {"seconds": 60})).id
        held = (await host.client.submit_call("s", "add", {"a": 1, "b": 2})).id
        await eventually(lambda: len(received(journal, "tools/call")) == 2)
        for _ in range(20):
            await agent.call("s__mirror")
    async with ready_host(servers, home=home) as host:
        assert text_of((await host.client.tool_call(done)).result) == "kept"
        assert (await host.client.tool_call(running)).error.code == "NRY-1021"
        assert "the host stopped" in (await host.client.tool_call(held)).error.message
        tools = sorted(call["tool"] for call in await data_of(host, "tool-call"))
        assert tools == ["add", "echo", *["mirror"] * 20, "sleep"]
        assert (await host.client.tool_server("s")).calls == 22


async def test_the_last_words_of_a_server_that_dies_in_a_call_stay_out_of_the_log():
    async with ready_host({"s": sample_server()}) as host:
        with pytest.raises(NaryaError, match="code 3: ") as raised:
            await host.client.call("s", "crash")
        last_words = raised.value.message.partition("code 3: ")[2][:10]
        reasons = [record.data.get("reason", "") async for record in host.client.all_records()]
    assert "exited with code 3 in a call" in " ".join(reasons)
    assert last_words not in " ".join(reasons)
