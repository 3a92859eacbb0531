"""Running, queueing, steering and interrupting turns."""

import pytest
import trio

from narya._util import limits
from narya.model import ImagePart
from narya.testing import Call, Reply
from tests.sessions.support import PNG, WIRES, calling, held, open_chat, refused
from tests.store.locking import refusing_writes
from tests.support import eventually


@pytest.mark.parametrize("api", WIRES)
async def test_a_turn_runs_the_models_calls_and_keeps_everything(project, api):
    async with open_chat(project, api=api) as chat:
        calls = [Call("read", {"path": "notes.txt"}), Call("read", {"path": "."})]
        script = [Reply(reasoning="Look first.", text="Looking.", calls=calls), "You need milk."]
        turn = await chat.say(
            "What do I need?", *script, images=[ImagePart(media_type="image/png", data=PNG)]
        )
        messages = await chat.messages()
        assert await chat.client.turn(turn.id) == turn
    assert turn.text == "You need milk."
    assert [each.origin for each in messages] == ["person", "model", "tool", "tool", "model"]
    assert {each.turn_id for each in messages} == {turn.id}
    assert [part.type for part in messages[1].parts] == ["reasoning", "text", "tool-call", "tool-call"]
    assert len(chat.sent[0].images) == 1
    assert "Buy milk." in chat.sent[2].text


async def test_messages_queue_behind_the_running_turn(chat):
    first = await chat.start("One.", reply := held())
    later = [await chat.submit("Two.", "Second."), await chat.submit("Three.", "Third.")]
    statuses = [(await chat.client.turn(each)).status for each in (first, *later)]
    assert statuses == ["running", "queued", "queued"]
    assert (await chat.session()).status == "running"
    reply.hold.set()
    assert (await chat.end_of(later[1])).text == "Third."
    assert await chat.texts() == ["One.", reply.text, "Two.", "Second.", "Three.", "Third."]
    assert (await chat.session()).status == "idle"


async def test_one_session_does_not_wait_for_another(chat):
    waiting = await chat.start("One.", held())
    await (await chat.new()).goes_on()
    assert (await chat.client.turn(waiting)).status == "running"


@pytest.mark.parametrize("calls", [[], [Call("read", {"path": "notes.txt"})]], ids=["last reply", "a step"])
async def test_a_steering_message_joins_the_turn_at_its_next_step(chat, calls):
    reply = Reply(text="One moment.", calls=calls, hold=held().hold)
    turn_id = await chat.start("One.", reply)
    assert await chat.submit("And in French.", "Du lait.", steer=True) == turn_id
    reply.hold.set()
    assert (await chat.end_of(turn_id)).text == "Du lait."
    assert [each.role for each in chat.sent] == ["user", "assistant", *["tool"] * len(calls), "user"]
    assert chat.sent[-1].text == "And in French."


async def test_steering_an_idle_session_starts_a_turn(chat):
    assert (await chat.say("One.", "First.", steer=True)).text == "First."


async def test_an_interrupt_ends_the_running_and_queued_turns_and_keeps_their_messages(chat):
    turns = [await chat.start("One.", held()), await chat.submit("Two.")]
    await chat.submit("Steer.", steer=True)
    await chat.client.interrupt(chat.id)
    assert [(await chat.client.turn(each)).status for each in turns] == ["interrupted"] * 2
    assert await chat.texts() == ["One.", "Steer.", "Two."]
    (request,) = chat.model.requests
    await eventually(request.abandoned.is_set)
    await chat.goes_on()
    assert "was not finished" in chat.sent[-1].text


async def test_an_interrupt_with_nothing_running_spares_the_next_turn(chat):
    await chat.client.interrupt(chat.id)
    await chat.goes_on()


async def test_the_same_key_gives_the_same_turn_and_stores_nothing(chat):
    reply, turns = held(), []
    chat.model.script.append(reply)

    async def send():
        turns.append(await chat.submit("Once.", key="k"))

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(send)
    reply.hold.set()
    ended = await chat.run("Something else.", key="k")
    assert turns == [ended.id] * 3
    assert await chat.texts() == ["Once.", reply.text]
    assert (await (await chat.new()).say("Another session.", "Yes.", key="k")).id != ended.id


async def test_too_many_queued_turns_are_refused(chat):
    await chat.start("One.", held())
    for number in range(100):
        await chat.submit(f"Queued {number}.")
    with refused("NRY-1018", "100 queued turns"):
        await chat.submit("One too many.")
    await chat.client.interrupt(chat.id)
    assert len(await chat.messages()) == 101
    await chat.goes_on()


async def test_too_many_running_turns_are_refused(chat, monkeypatch):
    monkeypatch.setattr(limits, "RUNNING_TURNS", 1)
    other = await chat.new()
    await chat.start("One.", held())
    with refused("NRY-1018", "running turns"):
        await other.submit("Two.")
    await chat.client.interrupt(chat.id)
    await other.goes_on()


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (Reply(text="Cut o", stop="length"), "limited", "cut off"),
        (Reply(text="No.", stop="refusal"), "failed", "refused"),
        (Reply(), "failed", "empty reply"),
        (Reply(reasoning="Only thinking."), "failed", "empty reply"),
    ],
)
async def test_a_reply_that_is_no_answer_does_not_complete_the_turn(chat, reply, status, words):
    turn = await chat.run("One.", reply)
    assert turn.status == status
    assert words in turn.error.message
    await chat.goes_on()


async def test_the_calls_of_a_refusal_are_not_run(project):
    async with open_chat(project, api="anthropic") as chat:
        turn = await chat.run("One.", Reply(calls=[Call("read", {"path": "."})], stop="refusal"), "Ran.")
        assert turn.status == "failed"
        assert await chat.records("tool.started") == []
        await chat.goes_on()


async def test_while_the_store_refuses_writes_no_message_is_accepted_and_no_call_runs(chat):
    reply = Reply(text="One moment.", calls=[Call("read", {"path": "."})], hold=held().hold)
    turn_id = await chat.start("One.", reply)
    with refusing_writes(chat.client.home.store):
        reply.hold.set()
        assert (await chat.end_of(turn_id)).error.code == "NRY-0012"
        with refused("NRY-0012"):
            await chat.submit("Two.")
    await chat.recorded("turn.finished")
    await chat.goes_on()
    assert await chat.texts() == ["One.", "One moment.", "", "Go on.", "Going on."]
    assert "did not run" in (await chat.results())[0].text
    assert await chat.records("tool.started") == []


async def test_a_model_may_end_with_nothing_to_add_after_its_calls(chat):
    await chat.say("Read it.", calling("read", path="notes.txt"), Reply())
    await chat.goes_on()


async def test_the_words_before_a_call_are_not_taken_for_the_answer(chat):
    turn = await chat.say(
        "Look.", Reply(text="Let me look.", calls=[Call("read", {"path": "notes.txt"})]), Reply()
    )
    assert turn.text is None


@pytest.mark.parametrize(
    ("facts", "limit"), [({}, 32_000), ({"max_output": 64_000}, 64_000), ({"max_output": 900}, 900)]
)
async def test_a_reply_may_be_as_long_as_its_entry_says_or_else_32000_tokens(project, facts, limit):
    models = {"models": {"unlisted": facts}}
    async with open_chat(project, provider=models, sessions={"model": "sample/unlisted"}) as chat:
        await chat.say("Hello.", "Hello.")
        assert chat.model.requests[0].max_output == limit
