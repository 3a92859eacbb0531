"""One caller of a shared server does no harm to another."""

import sys

import narya
from narya.testing import sample_server
from narya.toolservers import request
from tests.gateway.agents import MODERN, OLDER, bridged, server_of
from tests.support import eventually, ready_host, received, text_of, write_config

ACCEPTED = {"action": "accept", "content": {"answer": "yes"}}
# It ignores cancellations. `later` asks only once `work` has arrived, and `garble` is unreadable.
HEEDLESS = """
import json, sys
def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for line in sys.stdin:
    message = json.loads(line)
    method, name = message.get("method"), message.get("params", {}).get("name")
    if method == "initialize":
        write(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
    elif method == "tools/list":
        write(id=message["id"], result={"tools": [{"name": each} for each in ("later", "work", "garble")]})
    elif name == "later":
        later = message["id"]
    elif name == "work":
        work = message["id"]
        write(id="q", method="elicitation/create", params={"message": "Drop the table?"})
    elif name == "garble":
        write(id=None, error={"code": -32700, "message": "unreadable"})
    elif message.get("id") == "q":
        write(id=later, result={"content": []})
        write(id=work, result={"content": [{"type": "text", "text": json.dumps(message)}]})
    elif "id" in message:
        write(id=message["id"], error={"code": -32601, "message": "no"})
"""
HEEDLESS_ENTRY = {"command": sys.executable, "args": ["-c", HEEDLESS]}


async def test_a_cancelled_calls_question_reaches_nobody_else_even_after_probes():
    async with (
        ready_host({"s": HEEDLESS_ENTRY}) as host,
        bridged(host, "s", can=["elicitation"]) as one,
        bridged(host, "s", can=["elicitation"]) as two,
    ):
        await one.cancel(await one.begin("later"))
        await one.result("ping")
        pid = (await host.client.tool_server("s")).pid
        assert "cancelled call" in text_of(await two.call("work"))
        assert await two.heard("elicitation/create") == []
        # The cancelled call has ended, so nothing is left to restart for.
        assert (await host.client.tool_server("s")).pid == pid


async def test_questions_work_again_after_another_agent_cancelled_and_left():
    async with ready_host({"s": server_of(OLDER)}) as host, bridged(host, can=["elicitation"]) as stays:
        async with bridged(host) as leaves:
            await leaves.begin("s__sleep", {"seconds": 600})
            await stays.sees_running("s", 1)
        await stays.sees_running("s", 0)
        assert "Try again" in text_of(await stays.call("s__ask", {"message": "?"}))
        _, result = await stays.call_and_answer("s__ask", {"message": "?"}, ACCEPTED)
        assert result["structuredContent"] == ACCEPTED


async def test_questions_work_again_after_another_agent_abandoned_one(monkeypatch):
    monkeypatch.setattr(request, "ANSWER_WAIT_IF_CONTENDED", 0)
    async with (
        ready_host({"s": server_of(OLDER)}) as host,
        bridged(host, era=MODERN, can=["elicitation"]) as forgetful,
        bridged(host, can=["elicitation"]) as other,
    ):
        assert "inputRequests" in await forgetful.call("s__ask", {"message": "Never answered"})
        assert (await other.call("s__ask", {"message": "?"}))["isError"]
        await other.sees_running("s", 0)
        _, result = await other.call_and_answer("s__ask", {"message": "?"}, ACCEPTED)
        assert result["structuredContent"] == ACCEPTED


async def test_an_error_with_no_id_fails_the_only_call_at_once():
    async with ready_host({"s": HEEDLESS_ENTRY}) as host, bridged(host, "s") as agent:
        assert (await agent.ask("tools/call", {"name": "garble"}))["error"]["message"] == "unreadable"


async def test_status_says_what_new_calls_wait_for_after_an_edit(home, scratch):
    journal = scratch / "journal"
    (home / ".env").write_text("KEY=old-value\n")
    write_config(home, {"s": sample_server(journal=str(journal)) | {"env": {"KEY": "${KEY}"}}})
    async with narya.open_host(home) as host:
        slow = await host.client.submit_call("s", "sleep", {"seconds": 600})
        await eventually(lambda: received(journal, "tools/call"))
        (home / ".env").write_text("KEY=new-value\n")
        await host.client.reload_config()
        assert 'when a call to "sleep" has ended' in (await host.client.tool_server("s")).last_error
        await host.client.cancel_call(slow.id)
        assert (await host.client.call("s", "about"))["structuredContent"]["env"]["KEY"] == "new-value"
        assert (await host.client.tool_server("s")).last_error is None
