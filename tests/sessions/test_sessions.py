"""Titles, lists, changes, archives, forks and usage."""

from datetime import UTC, datetime, timedelta

import pytest

from narya.model import Usage
from narya.sessions.runner import Runner
from narya.testing import ModelUsage, Reply, sample_server
from tests.sessions.support import PRICED, calling, config_for, held, host_with, open_chat, refused
from tests.support import eventually


async def listed(chat, **filters):
    return [session.id async for session in chat.client.all_sessions(**filters)]


async def test_a_session_takes_its_title_from_its_first_message_unless_it_has_one(chat):
    await chat.say("\n  Mend the\nfence " + "soon " * 50, "Yes.")
    await chat.goes_on()
    title = (await chat.session()).title
    assert title.startswith("Mend the fence soon")
    assert len(title) == 80
    assert len(chat.model.requests) == 2
    named = await chat.new(title="Mine")
    await named.goes_on()
    assert (await named.session()).title == "Mine"


async def test_sessions_are_listed_by_latest_use_in_pages_and_by_directory(chat, scratch):
    others = [(await chat.new()).id for _ in range(4)]
    elsewhere = await chat.client.create_session(str(scratch))
    await chat.goes_on()
    (scratch / "link").symlink_to(chat.directory)
    assert await listed(chat, limit=2) == [chat.id, elsewhere.id, *others[::-1]]
    assert await listed(chat, directory=str(scratch / "link")) == [chat.id, *others[::-1]]
    assert await listed(chat, id_prefix=chat.id[:13]) == [chat.id]


async def test_search_finds_titles_and_what_was_said(chat):
    other = await chat.new(title="Gardening")
    await chat.say("Hello.", calling("read", path="notes.txt"), "The Überweisung failed in parse_config.")
    assert await listed(chat, query="garden") == [other.id]
    for query in ("überweis", "hello FAILED", "parse_config"):
        assert await listed(chat, query=query) == [chat.id]
    for query in ("milk", "hello gardening", '"', "a OR b*", "NEAR(", "\0", "%"):
        assert await listed(chat, query=query) == []
    await other.say("Hello again.", "Yes.")
    assert await listed(chat, query="hello") == [other.id, chat.id]


async def test_a_transcript_comes_in_pages(chat):
    for number in range(3):
        await chat.say(f"Question {number}.", f"Answer {number}.")
    first = await chat.client.messages(chat.id, limit=4)
    second = await chat.client.messages(chat.id, limit=4, cursor=first.next_cursor)
    assert (len(first.items), second.next_cursor) == (4, None)
    assert first.items + second.items == await chat.messages()


async def test_a_change_counts_from_the_next_turn(chat):
    reply = Reply(text="One moment.", calls=calling("read", path=".").calls, hold=held().hold)
    turn_id = await chat.start("One.", reply)
    changes = {"title": "New", "model": "sample/other", "effort": "high", "policy": "read-only"}
    changed = await chat.client.update_session(chat.id, **changes)
    assert {name: getattr(changed, name) for name in changes} == changes
    chat.model.script.append("Done.")
    reply.hold.set()
    await chat.end_of(turn_id)
    await chat.goes_on()
    asked = [(each.model, each.effort) for each in chat.model.requests]
    assert asked == [("sample", None), ("sample", None), ("other", "high")]
    cleared = await chat.client.update_session(chat.id, effort=None)
    assert (cleared.effort, cleared.title) == (None, "New")


async def test_an_archived_session_is_stopped_and_readable_and_takes_no_message(project):
    async with open_chat(project, servers={"tools": sample_server()}) as chat:
        turn_id = await chat.start("One.", held())
        archived = await chat.client.archive_session(chat.id)
        assert (archived.archived, archived.status) == (True, "idle")
        assert (await chat.client.turn(turn_id)).status == "interrupted"
        assert (await listed(chat), await listed(chat, archived=True)) == ([], [chat.id])
        assert await chat.texts() == ["One."]
        with refused("NRY-1017", "unarchive"):
            await chat.submit("Two.")
        with refused("NRY-1017"):
            await chat.compact()
        await chat.client.unarchive_session(chat.id)
        assert (await chat.result_of(calling("tools__echo", text="back"))).text == "back"


async def test_a_fork_has_the_transcript_and_then_goes_its_own_way(chat):
    await chat.say("One.", "First.")
    fork = await chat.client.fork_session(chat.id)
    assert (fork.forked_from, fork.usage, fork.title) == (chat.id, Usage(), "One.")
    await chat.say("Two.", "Second.")
    await chat.of(fork).say("Other.", "Else.")
    assert "Two." not in chat.sent_text
    assert await chat.of(fork).texts() == ["One.", "First.", "Other.", "Else."]
    assert {each.lane_id for each in await chat.of(fork).messages()} == {fork.lane_id}
    assert await chat.texts() == ["One.", "First.", "Two.", "Second."]


async def test_a_fork_from_an_earlier_message_takes_the_results_of_its_calls(chat):
    await chat.say("One.", calling("read", path="notes.txt"), "First.")
    ids = [each.id for each in await chat.messages()]
    for message_id, length in zip(ids, (1, 3, 3, 4), strict=True):
        fork = chat.of(await chat.client.fork_session(chat.id, message_id))
        assert [each.id for each in await fork.messages()] == ids[:length]
        await fork.goes_on()
    with refused("NRY-1003", "no such message"):
        await chat.client.fork_session(chat.id, "none")


async def test_a_fork_in_the_middle_of_a_call_closes_it_and_leaves_the_original_running(project):
    async with open_chat(project, permissions={"ask": ["read"]}) as chat:
        turn_id = await chat.start("One.", calling("read", path="notes.txt"))
        await chat.ask()
        fork = await chat.client.fork_session(chat.id)
        assert fork.status == "idle"
        await chat.of(fork).goes_on()
        assert "may have run" in chat.sent[2].text
        assert (await chat.client.turn(turn_id)).status == "waiting"


async def test_usage_adds_up_by_turn_session_model_and_day(project):
    usage = ModelUsage(input_tokens=1000, output_tokens=100)
    step, answer = Reply(calls=calling("read", path=".").calls, usage=usage), Reply(text="Yes.", usage=usage)
    async with open_chat(project, facts=PRICED) as chat:
        turn = await chat.say("One.", step, answer)
        await chat.say("Two.", answer)
        unpriced = await chat.new(model="sample/unpriced")
        await unpriced.say("Three.", answer)
        report, session = await chat.client.usage(), await chat.session()
        later = await chat.client.usage(since=datetime.now(UTC) + timedelta(hours=1))
    assert turn.usage == Usage(input_tokens=2000, output_tokens=200, cost=0.04)
    assert session.usage == Usage(input_tokens=3000, output_tokens=300, cost=0.06)
    assert report.total == Usage(input_tokens=4000, output_tokens=400, cost=0.06)
    assert sum((day.usage for day in report.days), Usage()) == report.total
    assert [(each.key, each.usage.cost) for each in report.sessions] == [(chat.id, 0.06), (unpriced.id, None)]
    assert [each.key for each in report.models] == ["sample/sample", "sample/unpriced"]
    assert (later.total, later.days) == (Usage(), [])


async def test_a_session_that_was_unloaded_while_idle_goes_on(project, clock, monkeypatch):
    closed = []
    monkeypatch.setattr(Runner, "close", lambda runner: closed.append(runner))
    async with open_chat(project) as chat:
        await chat.say("One.", "First.")
        before = await chat.session()
        clock.jump(3600)
        await eventually(lambda: closed)
        assert await chat.session() == before
        await chat.goes_on()
        assert chat.sent[1].text == "First."


async def test_stopping_the_host_interrupts_its_turns_and_loses_no_message(project, model, home):
    async with host_with(model, project, config_for(model), home) as chat:
        turns = [await chat.start("One.", held(), key="k"), await chat.submit("Two.")]
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        for turn in [await chat.client.turn(each) for each in turns]:
            assert turn.status == "interrupted"
            assert "host stopped" in turn.error.message
        assert await chat.submit("One.", key="k") == turns[0]
        assert await chat.texts() == ["One.", "Two."]
        await chat.goes_on()


@pytest.mark.parametrize("method", ["session", "messages", "fork_session", "interrupt"])
async def test_an_unknown_session_is_not_found(chat, method):
    with refused("NRY-0002", "narya sessions"):
        await getattr(chat.client, method)("none")


async def test_a_client_can_show_the_latest_messages_a_diff_and_how_full_the_context_is(project):
    async with open_chat(project, facts={"context_window": 50_000}) as chat:
        await chat.results_of(calling("write", path="new", content="one\n"))
        backwards = [each async for each in chat.client.all_messages(chat.id, newest_first=True, limit=3)]
        assert backwards[::-1] == await chat.messages()
        assert backwards[1].parts[0].diff.endswith("+one\n")
        assert "+one" not in chat.sent_text
        usage, context = backwards[0].usage, (await chat.session()).context
        assert (context.tokens, context.window) == (usage.input_tokens + usage.output_tokens, 50_000)
