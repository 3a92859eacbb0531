import json
import os
import signal
import subprocess
import sys

import pytest
import trio

import narya
from narya.daemon.lifecycle import is_listening
from narya.home import Home
from narya.testing import sample_server
from tests.gateway.agents import ERAS, TOOLS_CHANGED, UPDATED, bridged
from tests.support import background_host, ready_host, run_narya, text_of, write_config

PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"


async def test_ten_bridges_that_start_together_share_one_host_and_one_server(home):
    write_config(home, {"s": sample_server()})
    pids = []

    async def use():
        async with bridged(home) as agent:
            pids.append((await agent.about("s"))["pid"])

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(use)
    assert pids == [narya.Client(home).tool_server("s").pid] * 10


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("ending", ["restart", "crash"])
async def test_a_session_outlives_its_host(home, era, ending):
    uri = "narya://s/sample://readme"
    write_config(home, {"s": sample_server()})
    async with bridged(home, era=era, can=["elicitation"]) as agent:
        await agent.set_log_level("info")
        await agent.listen(uri)
        lost = await agent.begin("s__sleep", {"seconds": 60})
        await agent.sees_running("s", 1)
        agent.inbox.clear()
        if ending == "restart":
            run_narya(home, "restart", check=True)
        else:
            os.kill(narya.Client(home).host().pid, signal.SIGKILL)
        failure = await agent.reply_to(lost)
        assert "may have run" in json.dumps(failure)

        _, answered = await agent.call_and_answer("s__ask", {"message": "?"}, {"action": "decline"})
        assert answered["structuredContent"] == {"action": "decline"}
        await agent.notice(TOOLS_CHANGED)
        await agent.call("s__log", {"text": "again"})
        assert (await agent.notice("notifications/message"))["data"] == "again"
        await agent.call("s__touch", {"uri": "sample://readme"})
        assert (await agent.notice(UPDATED))["uri"] == uri
        assert (await agent.about("s"))["running"] == []
        assert not [message for message in agent.inbox if "id" in message]


async def test_a_host_that_was_stopped_on_purpose_stays_stopped(home):
    write_config(home, {"s": sample_server()})
    async with bridged(home) as agent:
        run_narya(home, "stop", check=True)
        await agent.ask("ping")
        with trio.fail_after(20):
            for call in [await agent.begin("s__about") for _ in range(30)]:
                assert "narya start" in (await agent.reply_to(call))["error"]["message"]
        assert not is_listening(Home(home))
        run_narya(home, "start", check=True)
        assert text_of(await agent.call("s__echo", {"text": "back"})) == "back"


async def test_a_call_is_cancelled_when_its_bridge_exits():
    async with ready_host({"s": sample_server()}) as host, bridged(host) as watcher:
        async with bridged(host) as agent:
            await agent.begin("s__sleep", {"seconds": 60})
            await watcher.sees_running("s", 1)
        await watcher.sees_running("s", 0)


def test_the_bridge_imports_neither_trio_nor_mcp_even_to_start_a_host(home):
    command = [sys.executable, "-X", "importtime", "-m", "narya", "--home", home, "mcp"]
    run = subprocess.run(command, input=PING, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}
    assert json.loads(run.stdout) == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert "narya" in imported
    assert not imported & {"trio", "mcp", "anyio"}


def test_a_server_that_cannot_be_offered_is_explained_on_stderr(home, scratch):
    with background_host(home, {"git": sample_server() | {"only_in": [str(scratch / "user")]}}):
        unknown = run_narya(home, "mcp", "gitt", input=PING)
        elsewhere = run_narya(home, "mcp", "git", input=PING, cwd=scratch)
        empty = run_narya(home, "mcp", "--only", ",", input=PING)
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert '"git"' in unknown.stderr
    assert (elsewhere.returncode, "only_in" in elsewhere.stderr) == (0, True)
    assert (empty.returncode, "--only" in empty.stderr) == (2, True)
