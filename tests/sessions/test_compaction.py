"""Summaries in the place of older messages."""

import pytest

from narya.model import Limits
from narya.testing import Reply
from tests.sessions.support import WIRES, calling, config_for, held, host_with, open_chat, starts_with
from tests.support import eventually

SUMMARY = "The fence is mended."


def asks_for_summary(request):
    return "Summarise the conversation" in request.messages[-1].text


def answer_with(chat, replies=(), summary=SUMMARY):
    """Summaries whenever they are asked for, and otherwise these replies and then "Done."."""
    replies = iter(replies)
    chat.model.script[:] = [
        lambda asked: summary if asks_for_summary(asked) else next(replies, "Done.")
    ] * 200


def reads(chat, count):
    for number in range(count):
        (chat.directory / f"{number}.txt").write_text(f"file {number} " + "word " * 500)
    return [Reply(reasoning="Next.", calls=calling("read", path=f"{n}.txt").calls) for n in range(count)]


def summaries(chat):
    return list(filter(asks_for_summary, chat.model.requests))


@pytest.mark.parametrize("api", WIRES)
async def test_it_comes_before_the_window_fills_and_keeps_instructions_request_and_latest_step(project, api):
    (project / "AGENTS.md").write_text("Never use tabs.")
    async with open_chat(project, api=api, window=8000, facts={"context_window": 8000}) as chat:
        await chat.say("Push the branch.", "Pushed.")
        answer_with(chat, reads(chat, 20))
        await chat.say("Read every file.")
        assert len(await chat.results()) == 20
        assert len(await chat.records("session.compacted")) == len(summaries(chat))
    requests = chat.model.requests
    assert {each.status for each in requests} == {200}
    assert 1 <= len(summaries(chat)) <= 3
    index = requests.index(summaries(chat)[0])
    before, asking, after = requests[index - 1 : index + 2]
    text = "\n".join(each.text for each in after.messages)
    assert starts_with(asking, before)
    assert "Never use tabs." in after.instructions
    assert text.index("not a request") < text.index(SUMMARY) < text.index("Read every file.")
    assert "Push the branch." not in text
    assert after.messages[-1].text in [each.text for each in asking.messages]


@pytest.mark.parametrize("api", WIRES)
async def test_it_follows_an_overflow_of_a_window_that_was_believed_larger(project, api):
    async with open_chat(project, api=api, window=6000, facts={"context_window": 100_000}) as chat:
        answer_with(chat, reads(chat, 20))
        assert (await chat.say("Read every file.")).text == "Done."
        assert len(await chat.results()) == 20
    assert len([each for each in chat.model.requests if each.status != 200]) <= 2


async def test_a_conversation_too_long_to_summarise_at_once_is_read_in_parts(project):
    models = {"sample": {"context_window": 100_000}, "small": {"context_window": 4000}}
    async with open_chat(project, provider={"models": models}) as chat:
        await chat.say("Read every file.", *reads(chat, 20), "Read.")
        chat.model.context_window = 4000
        await chat.client.update_session(chat.id, model="sample/small")
        answer_with(chat)
        await chat.say("What next?")
    assert {each.status for each in chat.model.requests} == {200}
    assert len(summaries(chat)) > 1
    assert SUMMARY in summaries(chat)[1].messages[-1].text
    assert chat.sent[-1].text.endswith("What next?")


async def test_a_summary_that_frees_too_little_fails_the_turn_and_is_not_paid_for_again(project):
    async with open_chat(project, facts={"context_window": 3000}) as chat:
        await chat.say("word " * 250, "Yes.")
        answer_with(chat, summary="word " * 230)
        turn = await chat.run("other " * 900)
        assert (turn.status, turn.error.code) == ("failed", "NRY-1034")
        assert len(summaries(chat)) == 1
        answer_with(chat)
        await chat.say("Go on.")


async def test_a_long_message_that_fits_is_answered_though_little_could_be_summarised(project):
    async with open_chat(project, window=20_000, facts={"context_window": 20_000}) as chat:
        await chat.say("Hello.", "word " * 400)
        await chat.say("Tell me more.", "word " * 1900)
        answer_with(chat)
        assert (await chat.say("other " * 7000)).text == "Done."


async def test_instructions_that_nearly_fill_the_window_do_not_bring_a_summary_at_every_step(project):
    (project / "AGENTS.md").write_text("rule " * 4000)
    async with open_chat(project, facts={"context_window": 7000}) as chat:
        answer_with(chat, [calling("read", path=f"{number}.txt") for number in range(10)])
        await chat.say("Look around.")
    assert len(summaries(chat)) <= 1


async def test_a_message_that_cannot_fit_fails_and_is_summarised_away_by_the_next(project):
    async with open_chat(project, window=4000) as chat:
        answer_with(chat)
        turn = await chat.run("word " * 10_000)
        assert (turn.status, turn.error.code) == ("failed", "NRY-1034")
        assert "shorter message" in turn.error.message
        assert (await chat.say("Shorter.")).text == "Done."


async def test_a_provider_that_always_says_overflow_is_not_asked_for_ever(chat):
    await chat.say("Read every file.", *reads(chat, 5), "Read.")
    turn = await chat.run("More.", *[Reply(fault="overflow")] * 50)
    assert (turn.status, turn.error.code) == ("failed", "NRY-1034")
    assert len(chat.model.script) > 40
    await chat.goes_on()


async def test_on_request_it_is_a_turn_whose_summary_outlives_the_host_and_goes_to_forks(
    project, model, home
):
    async with host_with(model, project, config_for(model), home) as chat:
        assert (await chat.compact()).status == "completed"
        assert model.requests == []
        await chat.say("Read every file.", *reads(chat, 6), "Read.")
        whole = await chat.messages()
        turn = await chat.compact(SUMMARY)
        assert (turn.status, turn.usage.output_tokens > 0) == ("completed", True)
        assert (await chat.messages())[:-1] == whole
        await chat.goes_on()
    before = model.requests[-1]
    assert SUMMARY in chat.sent_text
    assert "file 0 " not in chat.sent_text
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        await chat.goes_on()
        assert starts_with(model.requests[-1], before)
        await chat.of(await chat.client.fork_session(chat.id)).goes_on()
        assert starts_with(model.requests[-1], before)
        await chat.of(await chat.client.fork_session(chat.id, whole[-1].id)).goes_on()
        assert "file 0 " in chat.sent_text


async def test_a_model_that_calls_a_tool_in_place_of_a_summary_is_asked_again_with_none(chat):
    await chat.say("Read every file.", *reads(chat, 3), "Read.")
    assert (await chat.compact(calling("read", path="."), SUMMARY)).status == "completed"
    assert not chat.model.requests[-1].tools
    assert len(await chat.results()) == 3
    assert (await chat.texts())[-1] == SUMMARY


async def test_a_summary_that_is_interrupted_or_empty_changes_nothing(chat):
    await chat.say("Read every file.", *reads(chat, 3), "Read.")
    before = chat.model.requests[-1]
    assert (await chat.compact(Reply(), Reply())).error.code == "NRY-1034"
    chat.model.script.append(held())
    turn_id = (await chat.client.compact_session(chat.id)).turn_id
    await eventually(lambda: not chat.model.script)
    await chat.client.interrupt(chat.id)
    assert (await chat.end_of(turn_id)).status == "interrupted"
    await chat.goes_on()
    assert starts_with(chat.model.requests[-1], before)


async def test_a_summary_that_the_turns_limit_cut_short_replaces_nothing(project):
    facts = {"context_window": 10_000, "input_price": 0, "output_price": 1000}
    async with open_chat(project, facts=facts) as chat:
        await chat.say("word " * 4000, "Yes.")
        answer_with(chat, summary="fact " * 200)
        turn = await chat.run("other " * 1500, limits=Limits(cost=0.02))
        assert turn.status == "limited"
        assert len(summaries(chat)) == 1
        assert await chat.records("session.compacted") == []
        await chat.say("Go on.")
        assert "fact " * 199 in chat.sent_text


async def test_a_step_whose_results_together_pass_the_window_is_summarised(project):
    async with open_chat(project, window=6000) as chat:
        answer_with(chat, [Reply(calls=[reply.calls[0] for reply in reads(chat, 16)])])
        assert (await chat.say("Read every file.")).text == "Done."
    assert {each.status for each in chat.model.requests} == {200}
    assert chat.sent[-1].text.endswith("Read every file.")


async def test_what_cannot_fit_by_itself_pays_for_no_summary_and_is_named(project):
    async with open_chat(project, window=4096) as chat:
        answer_with(chat, reads(chat, 2))
        await chat.say("Read them.")
        assert "shorter message" in (await chat.run("word " * 5000)).error.message
        assert not any(map(asks_for_summary, chat.model.requests))
        (project / "AGENTS.md").write_text("word " * 5000)
        assert "AGENTS.md" in (await (await chat.new()).run("Hello.")).error.message
