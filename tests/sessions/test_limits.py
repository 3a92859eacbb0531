"""What ends a turn as `limited`."""

import pytest

from narya.model import Limits
from narya.providers.model import Model
from narya.testing import ModelUsage, Reply
from tests.sessions.support import PRICED, calling, held, open_chat, refused


def steps(count, **fields):
    return [Reply(calls=calling("read", path=f"{number}.txt").calls, **fields) for number in range(count)]


def assert_limited(turn, words):
    assert (turn.status, turn.error.code) == ("limited", "NRY-1032"), turn.error
    assert words in turn.error.message


async def test_steps_are_limited_by_the_config_unless_the_message_says_otherwise(project):
    async with open_chat(project, sessions={"limits": {"steps": 2}}) as chat:
        assert_limited(await chat.run("One.", *steps(10), limits=Limits(seconds=60)), "2 steps")
        assert len(chat.model.requests) == len(await chat.results()) == 2
        assert_limited(await chat.run("Two.", limits=Limits(steps=3)), "3 steps")
        assert len(chat.model.requests) == 5
        await chat.goes_on()


async def test_tokens_are_never_overshot(chat):
    turn = await chat.run("One.", *steps(50), limits=Limits(tokens=5000))
    assert_limited(turn, "5,000 tokens")
    assert 2500 < turn.usage.input_tokens + turn.usage.output_tokens <= 5000
    await chat.goes_on()


async def test_cost_is_checked_before_each_request_whose_output_limit_is_what_is_left(project):
    async with open_chat(project, facts=PRICED) as chat:
        turn = await chat.run("One.", *steps(50, text="word " * 40), limits=Limits(cost=0.1))
        assert_limited(turn, "$0.1")
        assert 0.05 < turn.usage.cost <= 0.1
        outputs = [request.max_output for request in chat.model.requests]
        assert outputs == sorted(outputs, reverse=True)
        assert outputs[0] < 1000
        assert_limited(await chat.run("Two.", limits=Limits(cost=0.0001)), "$0.0001")
        assert len(chat.model.requests) == len(outputs)


async def test_a_reply_that_the_allowance_cut_short_names_that_limit(chat):
    assert_limited(await chat.run("One.", "word " * 2000, limits=Limits(tokens=2000)), "2,000 tokens")


async def test_failed_attempts_are_paid_from_the_same_allowance(chat):
    attempts = [Reply(text="word " * 500, fault="cut")] * 5
    turn = await chat.run("One.", *attempts, limits=Limits(tokens=2000))
    assert_limited(turn, "2,000 tokens")
    assert 0 < turn.usage.input_tokens + turn.usage.output_tokens <= 2000


@pytest.mark.parametrize(("facts", "words"), [(PRICED, "$20"), ({}, "20,000,000 tokens")])
async def test_there_is_a_limit_by_default(project, facts, words):
    async with open_chat(project, facts=facts) as chat:
        script = steps(10, usage=ModelUsage(input_tokens=100, output_tokens=7_000_000))
        turn = await chat.run("One.", *script)
        assert_limited(turn, words)
        assert (turn.usage.cost is None) == (not facts)


async def test_a_limit_on_an_unknown_cost_is_refused_unless_the_provider_is_on_loopback(chat, monkeypatch):
    await chat.say("One.", "First.", limits=Limits(cost=1))
    monkeypatch.setattr(Model, "is_local", False)
    with refused("NRY-1030", "input_price"):
        await chat.submit("Two.", limits=Limits(cost=1))
    await chat.goes_on()
    assert "Two." not in await chat.texts()


async def test_seconds_count_from_the_turns_start(project, clock):
    async with open_chat(project) as chat:
        first = await chat.start("One.", held(), limits=Limits(seconds=100))
        second = await chat.submit("Two.", "Second.", limits=Limits(seconds=50))
        clock.jump(101)
        assert_limited(await chat.end_of(first), "100 s")
        assert (await chat.end_of(second)).status == "completed"


@pytest.mark.parametrize("length", [1, 3])
async def test_a_cycle_of_the_same_calls_with_the_same_results_is_stopped(chat, length):
    assert_limited(await chat.run("One.", *steps(length) * 10), "same calls")
    assert len(chat.model.requests) == 5 * length
    await chat.goes_on()


async def test_the_same_call_with_new_results_is_no_cycle(chat):
    def poll(request):
        (chat.directory / "log").write_text(str(len(request.messages)))
        return calling("read", path="log")

    assert (await chat.say("Watch it.", *[poll] * 12, "Done.")).text == "Done."


async def test_a_request_that_is_cut_before_its_count_costs_no_more_than_it_reserved(chat):
    await chat.say("Count.", Reply("Counted.", usage=ModelUsage(input_tokens=10, output_tokens=1)))
    size = len(chat.model.requests[-1].raw) // 4
    turn = await chat.run("Go.", Reply("Some words.", fault="cut"), limits=Limits(tokens=size * 9 // 10))
    assert (turn.status, len(chat.model.requests)) == ("limited", 2)
    assert turn.usage.input_tokens + turn.usage.output_tokens <= size * 9 // 10
