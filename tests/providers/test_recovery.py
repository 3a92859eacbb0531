"""Retries, timeouts and repairs, on a virtual clock."""

import itertools

import httpx2
import pytest
import trio

from narya.model.messages import ReasoningPart
from narya.providers.reply import ContextOverflowError, ProviderError
from tests.providers.support import (
    HELLO,
    KNOWN,
    READ,
    assistant,
    chunk,
    filled,
    open_providers,
    png,
    refusal,
    response,
    sse,
    text_of,
    user,
)

KEY = "sk-0123456789abcdef"
CLAUDE_HELLO = sse(
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "message_stop"},
)


@pytest.fixture
async def ask(network, heard):
    entry = {
        "url": "https://models.test/v1",
        "api_key": KEY,
        "models": dict.fromkeys(["m", "claude-opus-5-5"], KNOWN),
    }
    entries = {"p": entry | {"api": "openai-chat"}, "anthropic": entry, "zai": entry}
    async with open_providers(entries) as providers:

        async def ask(*replies, model="p/m", messages=None, effort=None):
            network.replies += replies
            chosen = providers.model(model, {})
            prompt = filled(
                chosen.new_prompt("Be brief.", [READ], "key", effort), *(messages or [user("Hi")])
            )
            return await chosen.ask(prompt, heard)

        yield ask


async def repeating(data, seconds=0, first=b""):
    yield first
    while True:
        yield data
        await trio.sleep(seconds)


async def test_attempts_are_bounded_and_each_wait_is_announced(ask, autojump_clock, heard):
    with pytest.raises(ProviderError, match=r"p: HTTP 503: Busy \(Gave up after 7 attempts"):
        await ask(*(refusal("Busy", 503) for _ in range(7)))
    attempts, waits, causes = zip(*heard.retries, strict=True)
    assert (attempts, set(causes), heard.usages) == ((1, 2, 3, 4, 5, 6), {"p: HTTP 503: Busy"}, [])
    assert all(shorter < longer for shorter, longer in itertools.pairwise(waits))
    assert trio.current_time() == pytest.approx(sum(waits))


async def test_the_provider_says_how_long_to_wait_and_whether_to(ask, autojump_clock, heard):
    per_minute = refusal("You exceeded your current quota", 429, details=[{"retryDelay": "34.4s"}])
    await ask(
        response(b"", 429, retry_after="7"),
        response(b"No", 400, retry_after_ms="1500", x_should_retry="true"),
        per_minute,
        response(b"", 503, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"),
    )
    assert [seconds for _, seconds, _ in heard.retries] == [7, 1.5, 34.4, 0]
    with pytest.raises(ProviderError):
        await ask(response(b"", 500, x_should_retry="false"))


async def test_a_wait_of_two_weeks_is_an_error_with_the_reset_time(ask, autojump_clock, heard):
    with pytest.raises(ProviderError, match=r"Slow down.*until 20\d\d-\d\d-\d\d \d\d:\d\d:\d\d UTC"):
        await ask(response(b"Slow down", 429, retry_after=str(14 * 24 * 3600)))
    assert (heard.retries, trio.current_time()) == ([], 0)


async def test_a_wait_can_be_cancelled(ask, autojump_clock, heard, network):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, response(b"", 429, retry_after="60"))
        await heard.has_retry.wait()
        nursery.cancel_scope.cancel()
    assert (trio.current_time(), len(network.bodies)) == (0, 1)


@pytest.mark.parametrize(
    ("pause", "noticed_at"), [(10**6, 300), (10, 1200)], ids=["silent", "only keep-alives"]
)
async def test_a_dead_stream_times_out_by_default_and_is_counted(
    ask, autojump_clock, heard, pause, noticed_at
):
    reply = await ask(response(repeating(b": alive\n\n", pause, sse(chunk(content="Lost")))))
    ((_, wait, cause),) = heard.retries
    assert (text_of(reply), cause, len(heard.usages)) == ("Hello", "p: it said nothing for 300 s", 2)
    assert trio.current_time() == pytest.approx(noticed_at + wait)


async def test_a_slow_reply_is_no_timeout_and_nothing_waits_after_its_end(ask, autojump_clock, heard):
    async def slow():
        for _ in range(10):
            await trio.sleep(299)
            yield sse(chunk(content="."))
        yield HELLO
        await trio.sleep_forever()

    assert (text_of(await ask(response(slow()))), heard.retries) == ("." * 10 + "Hello", [])
    assert trio.current_time() < 2991


async def test_a_dropped_connection_is_tried_again_at_once_and_a_refused_one_later(
    ask, autojump_clock, heard
):
    await ask(httpx2.RemoteProtocolError("Server disconnected"), httpx2.ConnectError("refused"))
    assert [seconds > 0 for _, seconds, _ in heard.retries] == [False, True]
    assert "cannot connect to https://models.test/v1" in heard.retries[1][2]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: response(repeating(sse(chunk(content="x" * 100_000)))), "limit of 8,388,608 characters"),
        (lambda: response(repeating(b"data: " + b"x" * 100_000 + b"\n")), "limit of 16 MiB"),
        (lambda: response(repeating(b": " + b"x" * 1_000_000 + b"\n")), "limit of 128 MiB"),
        (
            lambda: response(
                repeating(sse(chunk(tool_calls=[{"function": {"name": "a", "arguments": "{}"}}] * 999)))
            ),
            "10,000 parts",
        ),
        (lambda: response(repeating(b"x" * 10_000), 400), "HTTP 400: xxx"),
        (lambda: response(b"<html><title>Sign in</title>"), r'HTML page \("Sign in"\)'),
        (lambda: response(b"Ollama is running"), "no stream of events.*Ollama is running"),
        (lambda: response({"detail": "Hm"}), "no stream of events"),
        (lambda: response(b"data: nonsense\n\n"), "nonsense"),
        (lambda: response(b"", 307, location="https://elsewhere.test/"), "follows no redirect"),
        (lambda: refusal(f"\x1b[31m{KEY}\nis wrong", 403), r"HTTP 403: \*\*\* is wrong"),
    ],
)
async def test_bad_output_gets_one_clear_bounded_error(ask, network, make, words):
    with pytest.raises(ProviderError, match=words) as raised:
        await ask(make())
    assert (len(raised.value.message) < 2000, len(network.requests)) == (True, 1)


async def test_usage_that_is_not_reported_is_estimated(ask):
    usage = (await ask(messages=[user("word " * 800, png(size=100_000))])).usage
    assert (2500 < usage.input_tokens < 2800, usage.output_tokens) == (True, 2)
    assert usage.cost == pytest.approx((usage.input_tokens + 20) / 1e6)


@pytest.mark.parametrize(
    ("words", "field", "value"),
    [
        (
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            "max_completion_tokens",
            8000,
        ),
        (
            "max_tokens is too large: 8000. This model supports at most 4096 completion tokens",
            "max_tokens",
            4096,
        ),
        (
            "maxOutputTokens of 8000, but the range is from 1 (inclusive) to 4097 (exclusive)",
            "max_tokens",
            4096,
        ),
        ("Unknown field stream_options", "stream_options", None),
        ("Unsupported value: 'reasoning_effort' does not support 'none'", "reasoning_effort", "low"),
    ],
)
async def test_a_refused_setting_is_changed_and_remembered(ask, network, words, field, value):
    await ask(refusal(words), effort="none")
    await ask(effort="none")
    before, *after = (body.get(field) for body in network.bodies)
    assert (before != value, after) == (True, [value, value])


async def test_conversations_that_meet_the_same_refusal_at_once_all_go_on(ask, autojump_clock, network):
    async def late():
        await trio.sleep(1)
        yield b"Unknown field stream_options"

    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(ask, response(late(), 400))
    assert ["stream_options" in body for body in network.bodies] == [True, True, False, False]


async def test_a_refusal_that_no_change_helps_ends(ask, network):
    with pytest.raises(ProviderError, match="reasoning_effort"):
        await ask(*(refusal("Unknown reasoning_effort") for _ in range(3)), effort="none")
    assert [body.get("reasoning_effort") for body in network.bodies] == ["none", "low", None]


async def test_a_template_that_wants_roles_to_alternate_gets_them(ask, network):
    await ask(refusal("Conversation roles must alternate"), messages=[user("a"), user("b")])
    assert [each["role"] for each in network.bodies[1]["messages"]] == ["system", "user", "assistant", "user"]


async def test_a_server_that_refuses_its_own_reasoning_gets_it_no_more(ask, network):
    said = assistant(ReasoningPart(text="Hm", opaque={"field": "reasoning"}), "Yes", model="p/m")
    messages = [user("a"), said, user("b")]
    await ask(refusal("property 'reasoning' is unsupported"), messages=messages)
    await ask(messages=messages)
    assert ["Hm" in str(body) for body in network.bodies] == [True, False, False]


async def test_thinking_bound_to_another_prefix_is_dropped_by_the_provider_from_then_on(ask, network):
    model = "anthropic/claude-opus-5-5"
    await ask(refusal("The block is bound to a different conversation"), response(CLAUDE_HELLO), model=model)
    await ask(response(CLAUDE_HELLO), model=model)
    assert ["drop_block" in str(body) for body in network.bodies] == [False, True, True]
    assert network.requests[-1].headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


async def test_the_output_limit_gives_way_to_input_that_fits(ask, network):
    def too_much(tokens):
        return refusal(f"input length and `max_tokens` exceed context limit: {tokens} + 8000 > 200000")

    await ask(too_much(195_000))
    assert network.bodies[-1]["max_tokens"] == 5000
    with pytest.raises(ContextOverflowError):
        await ask(too_much(199_900))


async def test_a_body_that_is_too_large_loses_its_images_and_then_is_an_overflow(ask, network):
    with pytest.raises(ContextOverflowError):
        await ask(refusal("Too big", 413), refusal("Too big", 413), messages=[user(png())])
    assert ["image_url" in str(body) for body in network.bodies] == [True, False]


async def test_an_overflow_that_the_provider_accepts_is_still_one(ask):
    with pytest.raises(ContextOverflowError) as raised:
        await ask(response(sse({"usage": {"prompt_tokens": 200_001}}) + HELLO), model="zai/m")
    assert raised.value.window == 200_000
