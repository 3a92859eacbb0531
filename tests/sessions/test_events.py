"""A turn's events, through both clients, and across a lost connection or a crash."""

import os
import signal
from contextlib import aclosing, closing

import trio

import narya
from narya.store.database import log_of
from narya.testing import Reply
from tests.sessions.support import calling, config_for, held, host_with
from tests.support import background_host, is_running, wait_until

STORED = [
    *("turn.queued", "turn.started", "message.created", "message.created"),
    *("tool.started", "tool-call.finished", "message.created", "message.created", "turn.finished"),
]


async def events_of(chat, *script, **options):
    chat.model.script.extend(script)
    return [event async for event in chat.client.run_events(chat.id, "One.", **options)]


async def until(kind, events):
    found = []
    async with aclosing(events):
        async for event in events:
            found.append(event)
            if event.type == kind:
                break
    return found


def streamed(events):
    """The text of each message and kind, from deltas whose offsets must leave no gap."""
    texts = {}
    for data in (event.data for event in events if event.type == "message.delta"):
        key = data["messageId"], data["kind"]
        assert data["offset"] == len(texts.get(key, ""))
        texts[key] = texts.get(key, "") + data["text"]
    return texts


async def test_a_turns_events_tell_all_of_it_and_the_records_hold_no_conversation(chat):
    answer = Reply(reasoning="It says milk.", text="You need 🥛 and more.", delay=0.005)
    events = await events_of(chat, calling("read", path="notes.txt"), answer)
    messages, records = await chat.messages(), await chat.records()
    stored = [event for event in events if event.type != "message.delta"]
    assert [event.type for event in stored] == STORED
    ids = [int(event.id) for event in events]
    assert ids == sorted(set(ids))
    assert {(each.data["sessionId"], each.data["laneId"]) for each in events} == {
        (chat.id, messages[0].lane_id)
    }
    last = messages[-1].id
    assert streamed(events) == {(last, "reasoning"): answer.reasoning, (last, "text"): answer.text}
    assert (stored[-2].data["id"], stored[-2].data["parts"][-1]["text"]) == (last, answer.text)
    assert (stored[4].data["server"], stored[-1].data["status"]) == ("narya", "completed")
    assert [each.id for each in records[1:]] == [each.id for each in stored]
    assert "milk" not in repr(records)


async def test_the_text_of_a_failed_attempt_belongs_to_another_message(chat):
    events = await events_of(chat, Reply(text="A false start", fault="cut"), "The answer.")
    (retry,) = (event for event in events if event.type == "turn.retrying")
    texts = streamed(events)
    assert texts.pop(((await chat.messages())[-1].id, "text")) == "The answer."
    assert list(texts) == [(retry.data["messageId"], "text")]


async def test_a_stream_resumes_from_any_event_with_no_gap_or_repeat_and_only_its_session(chat):
    chat.model.script.append(reply := held("One two three."))
    seen = await until("message.delta", chat.client.run_events(chat.id, "One."))
    await (await chat.new()).goes_on()
    reply.hold.set()
    await chat.end_of(seen[0].data["turnId"])
    seen += await until("turn.finished", chat.client.events(session=chat.id, last_event_id=seen[-1].id))
    assert list(streamed(seen).values()) == [reply.text]
    for index, event in enumerate(seen[:-1], 1):
        rest = await until("turn.finished", chat.client.events(session=chat.id, last_event_id=event.id))
        assert rest == seen[index:]
    assert {event.data["sessionId"] for event in seen} == {chat.id}


async def test_a_cursor_that_the_log_does_not_have_is_signalled(chat):
    (gap,) = await until("stream.gap", chat.client.events(session=chat.id, last_event_id="999999"))
    assert gap.data["after"] == "999999"


async def test_readers_of_busy_sessions_each_get_every_word(chat):
    text, found = "word " * 300, []
    chat.model.script += [Reply(text=text, delay=0.0005)] * 6

    async def follow(other):
        found.extend(streamed(await events_of(other)).values())

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(follow, await chat.new())
    assert found == [text] * 6


async def test_events_for_a_key_whose_turn_has_ended_end_at_once(chat):
    for key in "abcde":
        assert (await events_of(chat, "Yes.", key=key))[-1].type == "turn.finished"
        with trio.fail_after(10):
            assert await events_of(chat, key=key) == []


async def test_the_blocking_client_runs_turns_and_yields_their_events(chat):
    client = narya.Client(chat.client.home)
    chat.model.script += ["First.", calling("read", path="notes.txt"), "Second."]

    def converse():
        turn = client.run(chat.id, "One.")
        return turn, *(list(client.run_events(chat.id, "Two.", key="k")) for _ in range(2))

    turn, events, again = await trio.to_thread.run_sync(converse, abandon_on_cancel=True)
    assert (turn.status, turn.text, again) == ("completed", "First.", [])
    assert [event.type for event in events if event.type != "message.delta"] == STORED
    assert list(streamed(events).values()) == ["Second."]


async def test_a_crash_that_tears_the_last_write_loses_no_message_and_repeats_no_id(project, model, home):
    sections = {"providers.sample": model.provider(), "sessions": {"model": "sample/sample"}}
    with background_host(home, {}, **sections, permissions={"ask": ["read"]}) as client:
        calls, talks = (client.create_session(str(project)).id for _ in range(2))
        model.script += ["First.", Reply(text="Looking.", calls=calling("read", path=".").calls), held()]
        client.run(calls, "One.")
        turns = [client.submit_message(calls, text).turn_id for text in ("Two.", "Three.")]
        wait_until(lambda: client.records(type="permission.asked").items)
        with closing(client.run_events(talks, "Talk.")) as events:
            delta = next(event for event in events if event.type == "message.delta")
        pid = client.records(type="host.started").items[0].data["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_running(pid))
    with log_of(client.home.store).open("ab") as log:
        log.write(b"\xff" * 5000)
    async with host_with(model, project, config_for(model), home, calls) as chat:
        ended = [await chat.client.turn(each) for each in turns]
        assert [(each.status, each.text) for each in ended] == [
            ("interrupted", "Looking."),
            ("interrupted", None),
        ]
        assert ended[0].usage.input_tokens > 0
        assert (await chat.session()).usage == (await chat.client.usage()).total
        assert list(filter(None, await chat.texts())) == ["One.", "First.", "Two.", "Looking.", "Three."]
        after = await until("turn.finished", chat.client.events(last_event_id=delta.id))
        assert after[0].type == "host.started"
        assert int(after[0].id) > int(delta.id)
        await chat.goes_on()
        assert "may have run" in chat.sent_text
        assert await chat.records("tool.started") == []
