"""What a session does when its provider fails. tests/providers has each wire's side of these."""

from contextlib import aclosing

import pytest

from narya.testing import Reply
from tests.sessions.support import calling, open_chat

READ = calling("read", path="notes.txt").calls


async def test_rejected_reasoning_is_dropped_once_and_the_session_goes_on(project):
    async with open_chat(project, api="anthropic") as chat:
        await chat.say("One.", Reply(reasoning="Signed.", text="First."))
        await chat.say("Two.", Reply(fault="signature"), "Second.")
        await chat.goes_on()
        assert (await chat.messages())[1].parts[0].text == "Signed."
    assert [bool(each.messages[1].reasoning) for each in chat.model.requests[1:]] == [True, False, False]


async def test_a_silent_stream_is_tried_again_by_default(project, clock):
    async with open_chat(project) as chat:
        chat.model.script += [Reply(text="Half a reply", fault="silent"), "Whole."]
        async with aclosing(chat.client.run_events(chat.id, "One.")) as events:
            async for event in events:
                if event.type == "message.delta":
                    break
        clock.jump(901)
        assert "said nothing" in (await chat.recorded("turn.retrying")).data["reason"]
        assert (await chat.end_of(event.data["turnId"])).text == "Whole."


async def test_a_call_that_was_cut_off_is_neither_run_nor_stored(chat):
    await chat.say("One.", Reply(calls=READ, fault="cut"), "No need.")
    assert await chat.texts() == ["One.", "No need."]
    assert await chat.records("tool.started") == []


async def test_attempts_are_bounded_and_each_is_announced(project):
    async with open_chat(project, provider={"retries": 2}) as chat:
        turn = await chat.run("One.", *[Reply(fault=503, retry_after=0, message="We are down.")] * 9)
        assert (turn.status, turn.error.code, len(chat.model.requests)) == ("failed", "NRY-1031", 3)
        assert "We are down." in turn.error.message
        assert [each.data["attempt"] for each in await chat.records("turn.retrying")] == [1, 2]
        await chat.goes_on()


async def test_the_wait_before_another_attempt_can_be_interrupted(chat):
    turn_id = await chat.submit("One.", Reply(fault=429, retry_after=59))
    assert (await chat.recorded("turn.retrying")).data["seconds"] == 59
    await chat.client.interrupt(chat.id)
    assert (await chat.client.turn(turn_id)).status == "interrupted"
    await chat.goes_on()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(fault="quota", message="No credit is left."), "No credit is left."),
        (Reply(fault=429, retry_after=14 * 86_400), "no request until"),
        (Reply(fault="html"), "HTML page"),
        (Reply(text="Never ends", fault="endless"), "limit"),
    ],
    ids=["quota", "two weeks", "html", "endless"],
)
async def test_a_fault_that_will_not_pass_ends_the_turn_at_once(chat, reply, words):
    turn = await chat.run("One.", reply)
    assert (turn.status, turn.error.code, len(chat.model.requests)) == ("failed", "NRY-1031", 1)
    assert words in turn.error.message
    await chat.goes_on()
