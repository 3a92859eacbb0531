"""An ask reaches the person where they are, and ends with its caller."""

import subprocess

import pytest
import trio

import narya
from narya.testing import sample_server
from tests.gateway.agents import ERAS, bridged
from tests.permissions.test_asks import ECHO, decisions, next_ask
from tests.support import NARYA, ready_host, received, run_narya, text_of, write_config

SERVERS = {"s": sample_server() | {"ask": ["echo"]}}


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("answer", "decision"),
    [
        ({"action": "accept", "content": {"allow": True}}, "allow"),
        ({"action": "accept", "content": {"allow": False}}, "deny"),
        ({"action": "decline"}, "deny"),
    ],
)
async def test_the_person_decides_inside_their_agent(era, answer, decision):
    async with ready_host(SERVERS) as host, bridged(host, era=era, can=["elicitation"]) as agent:
        question, result = await agent.call_and_answer("s__echo", ECHO, answer)
        assert all(part in question["params"]["message"] for part in ('"echo"', '"s"', ECHO["text"]))
        assert (text_of(result) == ECHO["text"]) == (decision == "allow")
        assert [made for made, _ in await decisions(host)] == [decision]


@pytest.mark.parametrize(
    "reply", [{"result": {"action": "cancel"}}, {"result": {"action": "accept"}}, {"error": {}}]
)
async def test_a_form_that_was_not_filled_in_leaves_the_ask_to_the_terminal(reply):
    async with ready_host(SERVERS) as host, bridged(host, can=["elicitation"]) as agent:
        call = await agent.begin("s__echo", ECHO)
        question = await agent.take(lambda message: message.get("method") == "elicitation/create")
        await agent.post(id=question["id"], **reply)
        await agent.result("ping")
        await host.client.decide((await next_ask(host)).id, "allow")
        assert text_of((await agent.reply_to(call))["result"]) == ECHO["text"]


async def test_a_waiting_call_reports_progress_shows_in_status_and_takes_its_form_back():
    async with ready_host(SERVERS) as host, bridged(host, can=["elicitation"]) as agent:
        await agent.begin("s__echo", ECHO, meta={"progressToken": "t"})
        question = await agent.take(lambda message: message.get("method") == "elicitation/create")
        progress = await agent.notice("notifications/progress")
        assert (progress["progressToken"], progress["message"]) == ("t", "Waiting for the user's approval.")
        status = await trio.to_thread.run_sync(run_narya, host.home.path, "status")
        assert "wants to call s echo" in status.stderr
        await host.client.decide((await next_ask(host)).id, "deny")
        assert (await agent.notice("notifications/cancelled"))["requestId"] == question["id"]


async def test_an_ask_ends_when_its_command_is_killed():
    async with ready_host(SERVERS) as host:
        command = [*NARYA, "--home", host.home.path, "call", "s", "echo", "text=x"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            await next_ask(host)
            process.kill()
        assert await decisions(host) == [("deny", "its caller left")]


async def test_an_approved_call_is_refused_if_its_server_is_no_longer_offered(home, scratch):
    entry = sample_server(journal=str(scratch / "journal")) | {"ask": ["echo"]}
    write_config(home, {"s": entry})
    async with narya.open_host(home) as host, bridged(host, cwd=scratch) as agent:
        call = await agent.begin("s__echo", ECHO)
        ask = await next_ask(host)
        write_config(home, {"s": entry | {"not_in": [str(scratch)]}})
        await host.client.reload_config()
        await host.client.decide(ask.id, "allow")
        assert "no longer offered" in text_of((await agent.reply_to(call))["result"])
    assert not received(scratch / "journal", "tools/call")
