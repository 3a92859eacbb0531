import json

import pytest

from narya.testing import sample_server
from tests.gateway.agents import ERAS, MODERN, OLDER, bridged, server_of
from tests.support import eventually, is_running, ready_host, received


@pytest.fixture
def folders(scratch):
    for name in ("one", "two"):
        (scratch / name).mkdir()
    return scratch / "one", scratch / "two"


@pytest.mark.parametrize("era", ERAS)
async def test_each_directory_has_an_instance_until_its_last_agent_leaves(folders, scratch, era):
    here, there = folders
    async with ready_host({"s": server_of(era) | {"scope": "directory"}}) as host:
        base = (await host.client.tool_server("s")).pid
        async with bridged(host, cwd=here) as first:
            shared = await first.about("s")
            async with bridged(host, cwd=here, era=MODERN) as second, bridged(host, cwd=there) as third:
                other = await third.about("s")
                assert (await second.about("s"))["pid"] == shared["pid"]
                assert (shared["cwd"], other["cwd"]) == (str(here), str(there))
                assert len({base, shared["pid"], other["pid"]}) == 3
                for agent, folder in ((second, here), (third, there)):
                    roots = (await agent.call("s__roots"))["structuredContent"]["roots"]
                    assert [root["uri"] for root in roots] == [folder.as_uri()]
                (entry,) = await host.client.tool_servers()
                assert (entry.name, entry.status, entry.calls) == ("s", "connected", 5)
            await eventually(lambda: not is_running(other["pid"]))
            assert (await first.about("s"))["pid"] == shared["pid"]
        await eventually(lambda: not is_running(shared["pid"]))
        assert (await host.client.call("s", "about"))["structuredContent"]["cwd"] == str(scratch / "user")


async def test_each_client_has_an_instance_which_is_restarted():
    entry = server_of(OLDER) | {"scope": "client"}
    async with ready_host({"s": entry}) as host, bridged(host, can=["elicitation"]) as one:
        async with bridged(host) as two:
            assert "s__about" in await two.tools()
            pids = [(await agent.about("s"))["pid"] for agent in (one, two)]
            assert pids[0] != pids[1]
            await two.begin("s__sleep", {"seconds": 60})
            _, result = await one.call_and_answer("s__ask", {"message": "?"}, {"action": "decline"})
            assert result["structuredContent"] == {"action": "decline"}
        await eventually(lambda: not is_running(pids[1]))
        assert (await one.call("s__crash"))["isError"]
        assert (await one.about("s"))["pid"] not in pids


async def test_a_shared_server_gets_the_callers_own_roots_only_if_it_is_modern():
    roots = {"roots": [{"uri": "file:///work"}]}
    async with ready_host({"old": server_of(OLDER), "new": server_of(MODERN)}) as host:
        for era in ERAS:
            async with bridged(host, era=era, can=["roots"]) as agent:
                assert (await agent.about("new"))["capabilities"] == {"roots": {}}
                assert (await agent.call_and_answer("new__roots", {}, roots))[1]["structuredContent"] == roots
                assert (await agent.call("old__roots"))["isError"]


async def test_a_request_that_is_cancelled_before_it_begins_reaches_no_server(scratch):
    journal = scratch / "journal"
    async with ready_host({"s": sample_server(journal=str(journal))}) as host, bridged(host) as agent:
        request = agent.request("prompts/get", {"name": "s__greet", "arguments": {"name": "Ada"}})
        cancel = {
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": {"requestId": request["id"]},
        }
        await agent.write(json.dumps([request, cancel]).encode())
        await agent.result("ping")
        await agent.about("s")
        assert received(journal, "prompts/get") == []
