"""A model's calls: policies, asks, rules and results."""

import json
import re
import threading
from pathlib import Path

import pytest

from narya.testing import Call, Reply, sample_server
from tests.sessions.support import PNG, calling, open_chat, starts_with
from tests.support import eventually, received

READS = calling("tools__echo", text="hello")
WRITES = calling("tools__touch", uri="sample://readme")


@pytest.fixture
def journal(scratch):
    return scratch / "journal"


@pytest.fixture
def servers(journal):
    return {"tools": sample_server(journal=journal, instructions="Echo with care.")}


def ran(journal):
    return [entry["message"]["params"]["name"] for entry in received(journal, "tools/call")]


async def decisions(chat):
    return [(each.data["decision"], each.data["reason"]) for each in await chat.records("permission.decided")]


async def test_read_only_and_unrestricted_never_ask_about_a_servers_tool(project, servers, journal):
    async with open_chat(project, servers=servers, sessions={"policy": "read-only"}) as chat:
        assert (await chat.result_of(READS)).text == "hello"
        assert "Echo with care." in chat.model.requests[0].instructions
        for attempt in (
            WRITES,
            calling("call_tool", server="tools", tool="touch"),
            calling("call_read_only_tool", server="tools", tool="touch"),
        ):
            result = await chat.result_of(attempt)
            assert result.is_error
            assert "read-only" in result.text
        assert ran(journal) == ["echo"]
        await chat.client.update_session(chat.id, policy="unrestricted")
        assert not (await chat.result_of(WRITES)).is_error
        assert ran(journal) == ["echo", "touch"]
        assert await chat.records("permission.asked") == []


async def test_in_the_workspace_policy_a_tool_that_may_write_waits_for_a_person(project, servers, journal):
    async with open_chat(project, servers=servers) as chat:
        assert (await chat.result_of(READS)).text == "hello"
        unattended = await chat.result_of(WRITES, unattended=True)
        assert "nobody attends" in unattended.text
        for decision in ("deny", "allow"):
            turn_id = await chat.submit("Touch it.", WRITES, "Done.")
            ask, session = await chat.ask(), await chat.session()
            assert (ask.session_id, ask.lane_id) == (chat.id, session.lane_id)
            assert (ask.tool, ask.arguments) == ("touch", {"uri": "sample://readme"})
            assert session.status == (await chat.client.turn(turn_id)).status == "waiting"
            assert ran(journal) == ["echo"]
            await chat.client.decide(ask.id, decision)
            assert (await chat.end_of(turn_id)).status == "completed"
            assert (await chat.results())[-1].is_error == (decision == "deny")
        assert ran(journal) == ["echo", "touch"]
        assert [decision for decision, _ in await decisions(chat)] == ["deny", "deny", "allow"]


async def test_deny_wins_over_ask_and_ask_over_allow_and_allow_lifts_no_policy(project, servers, journal):
    rules = {
        "allow": ["tools__*"],
        "ask": ["tools__echo", "tools__add"],
        "deny": ["tools__add", "read(*.txt)"],
    }
    async with open_chat(project, servers=servers, permissions=rules) as chat:
        calls = [*WRITES.calls, *READS.calls, Call("tools__add"), Call("read", {"path": "notes.txt"})]
        await chat.say("Try them.", Reply(calls=calls), "Done.", unattended=True)
        assert sorted(await decisions(chat)) == [
            ("allow", 'the rule "tools__*" allows it'),
            ("deny", 'the rule "read(*.txt)" denies it'),
            ("deny", 'the rule "tools__add" denies it'),
            ("deny", 'the rule "tools__echo" asks about it, and nobody attends this turn'),
        ]
        assert "Buy milk." not in chat.sent_text
        await chat.client.update_session(chat.id, policy="read-only")
        assert (await chat.result_of(WRITES)).is_error
    assert ran(journal) == ["touch"]


async def test_a_servers_own_rules_hold_in_an_unrestricted_session(project, servers, journal):
    servers["tools"] |= {"deny": ["touch"], "ask": ["echo"]}
    async with open_chat(project, servers=servers, sessions={"policy": "unrestricted"}) as chat:
        assert (await chat.result_of(WRITES)).is_error
        assert "nobody attends" in (await chat.result_of(READS, unattended=True)).text
    assert ran(journal) == []


async def test_an_ask_about_a_private_path_waits_for_a_day_or_an_interrupt(project, scratch, clock):
    (scratch / "user/.ssh").mkdir()
    (scratch / "user/.ssh/id").write_text("a made-up secret")
    async with open_chat(project) as chat:
        turn_id = await chat.submit("Read it.", calling("read", path="~/.ssh/id"), "I may not.")
        ask = await chat.ask()
        assert "private" in ask.because
        clock.jump(23 * 3600)
        assert await chat.ask() == ask
        clock.jump(3600)
        assert (await chat.end_of(turn_id)).status == "completed"
        assert "nobody approved" in chat.sent[-1].text
        await chat.submit("Again.", calling("read", path="~/.ssh/id"))
        await chat.ask()
        await chat.client.interrupt(chat.id)
        assert (await chat.client.permissions()).items == []
        await chat.goes_on()
        assert "made-up secret" not in chat.sent_text


async def test_an_interrupt_cancels_and_closes_open_calls_and_keeps_finished_ones(project, servers, journal):
    async with open_chat(project, servers=servers, sessions={"policy": "unrestricted"}) as chat:
        calls = [Call("tools__sleep", {"seconds": 600}), *READS.calls, *WRITES.calls]
        await chat.submit("Do them.", Reply(calls=calls))
        # The second call can only end if it runs beside the first.
        await eventually(chat.results)
        await eventually(lambda: "sleep" in ran(journal))
        await chat.client.interrupt(chat.id)
        results = {each.name: each.text for each in await chat.results()}
        assert results["tools__echo"] == "hello"
        assert "may have run" in results["tools__sleep"]
        await eventually(lambda: received(journal, "notifications/cancelled"))
        assert (await chat.compact("A summary.")).status == "completed"
        await chat.goes_on()
    assert sorted(ran(journal)) == ["echo", "sleep"]


async def test_whatever_a_call_gives_is_a_result_that_the_model_can_act_on(project, servers):
    image = {"type": "image", "mimeType": "image/jpeg", "data": PNG}
    raw_results = {
        '{"content": []}': "(no output)",
        '{"content": 7}': "(no output)",
        '{"structuredContent": {"a": 1}}': '{"a"',
        r'{"content": [{"type": "text", "text": "half \ud83d and \u0000"}]}': "half",
        json.dumps({"content": [image, image | {"data": "broken"}]}): "not shown",
    }
    expected = [
        (Call("raed"), 'did you mean "read"'),
        (Call("read", '{"path": "notes'), "cut off"),
        (Call("read"), "path"),
        (Call("call_tool", {"server": "none", "tool": "x"}), "none"),
        (Call("find_tools", {"query": "echo"}), "echo"),
        *((Call("tools__raw", {"result": raw}), words) for raw, words in raw_results.items()),
        (Call("tools__crash"), "tools"),
    ]
    async with open_chat(project, servers=servers, sessions={"policy": "unrestricted"}) as chat:
        await chat.say("Try them.", *(Reply(calls=[call]) for call, _ in expected), "Done.")
        results = await chat.results()
    for (_, words), result in zip(expected, results, strict=True):
        assert words in result.text
    assert [image.media_type for image in results[-2].images] == ["image/png"]
    assert results[-1].is_error


async def test_a_long_result_is_cut_and_its_file_can_be_read_by_the_session_and_its_forks(project, servers):
    text = "".join(f"line {number}\n" for number in range(10_000))
    async with open_chat(project, servers=servers, facts={"max_output": 32_000}) as chat:
        result = await chat.result_of(calling("tools__echo", text=text))
        assert len(result.text) <= 30_000
        assert result.text.startswith("line 0\n")
        assert result.text.endswith("line 9999\n")
        path = Path(re.search(r"page through (\S+)", result.text)[1])
        assert (path.read_text(), path.stat().st_mode & 0o077) == (text, 0)
        page = calling("read", path=str(path), offset=5000, limit=5)
        for reader in (chat, chat.of(await chat.client.fork_session(chat.id))):
            assert "line 5001" in (await reader.result_of(page, unattended=True)).text
        assert "private" in (await (await chat.new()).result_of(page, unattended=True)).text


async def test_in_a_small_window_the_catalogue_and_each_result_take_at_most_15_percent(project, servers):
    (project / "long.txt").write_text("word word word\n" * 5000)
    most = 8192 * 0.15 * 4
    async with open_chat(project, servers=servers, window=8192) as chat:
        big = calling("call_read_only_tool", server="tools", tool="big", arguments={"size": 20_000})
        for reply in (big, calling("read", path="long.txt")):
            assert most / 2 < len((await chat.result_of(reply)).text) <= most
    tools = chat.model.requests[0].tools
    assert len(json.dumps([tools[name] for name in tools if name not in ("read", "search")])) <= most


async def test_a_tool_that_appears_in_a_turn_is_offered_from_the_next(project, servers):
    async with open_chat(project, servers=servers, sessions={"policy": "unrestricted"}) as chat:
        await chat.say("Add it.", calling("tools__add_tool", name="new"), READS, "Done.")
        assert starts_with(chat.model.requests[-1], chat.model.requests[0])

        async def is_offered():
            await chat.goes_on()
            return "tools__new" in chat.model.requests[-1].tools

        await eventually(is_offered)


async def test_a_stricter_policy_binds_at_once_and_a_wider_one_only_later_messages(project, servers, journal):
    async with open_chat(project, servers=servers, sessions={"policy": "unrestricted"}) as chat:
        first = Reply(text="One moment.", calls=WRITES.calls, hold=threading.Event())
        running = await chat.start("One.", first)
        await chat.client.update_session(chat.id, policy="read-only")
        queued = await chat.submit("Two.", "Done.", WRITES, "Done.")
        await chat.client.update_session(chat.id, policy="unrestricted", model="sample/other")
        last = await chat.submit("Three.", WRITES, "Done.")
        first.hold.set()
        assert [(await chat.end_of(turn)).status for turn in (running, queued, last)] == ["completed"] * 3
        assert [result.is_error for result in await chat.results()] == [True, True, False]
        assert [request.model for request in chat.model.requests] == ["sample"] * 4 + ["other"] * 2
    assert ran(journal) == ["touch"]
