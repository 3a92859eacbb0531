"""Whole requests and replies on each wire, against the sample model, which refuses what providers refuse."""

import itertools
import threading

import pytest
import trio

from narya.model.messages import ReasoningPart, Usage
from narya.providers import history
from narya.providers.reply import ContextOverflowError, ProviderError
from narya.testing import Call, ModelUsage, Reply, sample_model
from tests.providers.support import (
    APIS,
    KNOWN,
    READ,
    Heard,
    assistant,
    call,
    filled,
    open_model,
    open_providers,
    png,
    record,
    result,
    text_of,
    user,
)

STEP = Reply(reasoning="Let me see.", text="Reading é.", calls=[Call("read", {"path": "a"}), Call("read")])
every_wire = pytest.mark.parametrize("api", APIS)


@pytest.fixture(scope="module")
def shared_server():
    with sample_model(api_key="sk-sample-key") as server:
        yield server


@pytest.fixture
def server(shared_server):
    for log in (shared_server.script, shared_server.requests, shared_server.refusals):
        log.clear()
    yield shared_server
    assert shared_server.refusals == []


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("narya.providers.recovery._FIRST_WAIT", 0.001)


def start(model, *messages, effort=None, tools=(READ,)):
    return filled(model.new_prompt("Be brief.", tools, "session", effort), *(messages or [user("Hi")]))


@every_wire
@pytest.mark.parametrize("effort", [None, "none", "high"])
async def test_a_turn_with_reasoning_parallel_calls_and_an_image(server, api, effort, heard):
    server.script += [STEP, "All read."]
    async with open_model(server, api) as model:
        prompt = start(model, user("Look", png(), note="It is Monday."), effort=effort)
        first = await model.ask(prompt, heard)
        record(prompt, model, first)
        second = await model.ask(prompt, Heard())
    assert (heard.text("reasoning"), heard.text()) == ("Let me see.", "Reading é.")
    assert (text_of(first, "reasoning"), text_of(first), first.stop) == (
        "Let me see.",
        "Reading é.",
        "tool-calls",
    )
    assert [part.arguments for part in first.parts if part.type == "tool-call"] == [{"path": "a"}, {}]
    assert (text_of(second), second.stop, heard.retries) == ("All read.", "end", [])
    asked, said, *results = server.requests[1].messages
    assert (asked.text.split(), len(asked.images)) == (["It", "is", "Monday.", "Look"], 1)
    assert (said.text, said.reasoning) == ("Reading é.", "Let me see.")
    assert [each.call_id for each in results] == [each.id for each in said.calls]
    assert bool(server.requests[0].effort) or effort != "high"


@every_wire
async def test_usage_has_one_meaning_on_every_wire_and_is_priced(server, api, heard):
    server.script.append(
        Reply(
            text="Hi",
            reasoning="Hm",
            usage=ModelUsage(input_tokens=1000, output_tokens=50, cache_read_tokens=600),
        )
    )
    async with open_model(server, api, models={"sample": KNOWN | {"cache_read_price": 0.5}}) as model:
        reply = await model.ask(start(model), heard)
    expected = Usage(input_tokens=1000, cache_read_tokens=600, output_tokens=50, cost=0.0012)
    assert heard.usages == [reply.usage] == [expected]


@every_wire
async def test_each_of_200_requests_starts_with_the_one_before(server, api, monkeypatch):
    encoded = []
    encode = history.encode
    monkeypatch.setattr(history, "encode", lambda item: encoded.append(item) or encode(item))
    async with open_model(server, api) as model:
        prompt, before = start(model), b""
        for step in range(200):
            filled(prompt, assistant(f"Step {step}", call("same")), result("same", "x" * 50))
            if step % 7 == 0:
                prompt.append(user("Go on"))
            request = prompt.request(model._known.quirks)
            body = request.body(1000 + step)
            assert body.startswith(before)
            before = request.head + b",".join(request.history.items)
        assert len(encoded) == len(request.history.items)
        server.script += ["One", "Two"]
        record(prompt, model, await model.ask(prompt, Heard()))
        reply = await model.ask(filled(prompt, user("More")), Heard())
    assert reply.usage.cache_read_tokens > 0.9 * reply.usage.input_tokens


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(APIS, 2)))
async def test_a_conversation_changes_provider_in_the_middle_of_its_calls(server, first, second, heard):
    server.script += [STEP, Reply(reasoning="Secret", redacted=True, calls=[Call("read")]), "Back", "End"]
    transcript = [user("Hi")]
    async with open_providers({api: server.provider(api) for api in APIS}) as providers:
        for api in (first, second, first):
            model = providers.model(f"{api}/sample", {})
            prompt = start(model, *transcript, effort="low")
            transcript += record(prompt, model, await model.ask(prompt, heard))
    assert (heard.retries, text_of(transcript[-1])) == ([], "Back")
    foreign = server.requests[1].messages[1]
    assert (foreign.text.split(), foreign.reasoning) == (["Let", "me", "see.", "Reading", "é."], "")


ODD_HISTORIES = {
    "nothing": [user("")],
    "users in a row": [user("a"), user(" "), user("", png()), user("b")],
    "starts with a reply": [assistant("a"), assistant("b", call("1")), result("1")],
    "starts with a result": [result("lost", images=[png()]), user("a")],
    "ends with a reply": [user("a"), assistant("b")],
    "empty replies": [
        user("a"),
        assistant(),
        assistant("\n"),
        assistant(ReasoningPart(text="Hm")),
        user("b"),
    ],
    "empty results": [
        user("a"),
        assistant("", call("1"), call("2")),
        result("2", "", is_error=True),
        result("1", " "),
    ],
    "open calls": [user("a"), assistant(call("1"), call("2")), result("2"), user("b"), assistant(call("3"))],
    "odd ids": [
        user("a"),
        *(
            each
            for name in ("", "a|b.c", "x" * 99, "1", "1")
            for each in (assistant(call(name)), result(name))
        ),
    ],
    "odd calls": [
        user("a"),
        assistant(call("1", ""), call("2", "9 é.x" * 20, malformed='{"a')),
        result("1"),
        result("2"),
    ],
    "surrogates": [
        user("\ud83d"),
        assistant("\udc00", call("\ud800", arguments={"\ud800": "\ud800"})),
        result("\ud800", "\ud83d"),
    ],
    "result images": [
        user("a"),
        assistant(call("1"), call("2")),
        result("1", "", images=[png()]),
        result("2"),
        user("b"),
    ],
    "many images": [user(png()) for _ in range(130)],
    "large images": [user(png(9000)), *(user(png(3000)) for _ in range(25))],
}


@every_wire
@pytest.mark.parametrize("name", ODD_HISTORIES)
async def test_any_history_makes_a_well_formed_request(server, api, name, heard):
    server.script.append("Fine")
    async with open_model(server, api) as model:
        reply = await model.ask(start(model, *ODD_HISTORIES[name]), heard)
    assert (text_of(reply), heard.retries) == ("Fine", [])


@every_wire
async def test_odd_tools_are_taken_and_called_by_their_real_names(server, api, heard):
    either = {"anyOf": [READ["inputSchema"], {"properties": {"url": {"type": "array"}}}]}
    tools = [{"name": "1.odd name", "inputSchema": either}, {"name": "x" * 100}, READ, READ]
    server.script.append(lambda request: Reply(calls=[Call(name) for name in request.tools]))
    async with open_model(server, api) as model:
        reply = await model.ask(start(model, tools=tools), heard)
    assert sorted(part.name for part in reply.parts) == ["1.odd name", "read", "x" * 100]


@every_wire
async def test_extra_messages_are_in_one_request_only(server, api, heard):
    server.script += ["Summary", "Next"]
    async with open_model(server, api) as model:
        prompt = start(model)
        await model.ask(prompt, heard, extra=[user("Summarise")])
        await model.ask(prompt, heard)
    assert [[each.text for each in request.messages] for request in server.requests] == [
        ["Hi", "Summarise"],
        ["Hi"],
    ]


@every_wire
@pytest.mark.parametrize("fault", [429, 500, 529, "stream-error", "cut", "unfinished", "silent"])
async def test_a_passing_fault_is_announced_and_half_a_call_is_never_given(server, api, fault, heard):
    server.script += [Reply(text="Half of it", calls=[Call("read", {"path": "a b c"})], fault=fault), "Whole"]
    async with open_model(server, api, **{"timeout": 0.3} if fault == "silent" else {}) as model:
        reply = await model.ask(start(model), heard)
    assert [part.type for part in reply.parts] == ["text"]
    assert (text_of(reply), heard.text(), len(heard.retries)) == ("Whole", "Whole", 1)


@every_wire
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (403, "HTTP 403"),
        ("quota", "quota|credit"),
        ("stream-quota", "quota|credit"),
        ("html", "HTML page"),
        ("endless", "limit of 16 MiB"),
    ],
)
async def test_a_final_fault_is_not_tried_again_and_the_prompt_goes_on(server, api, fault, words, heard):
    server.script += [Reply(text="a b", fault=fault), "Fine"]
    async with open_model(server, api) as model:
        prompt = start(model)
        with pytest.raises(ProviderError, match=words):
            await model.ask(prompt, heard)
        assert (text_of(await model.ask(prompt, heard)), heard.retries) == ("Fine", [])


@every_wire
async def test_an_overflow_is_told_apart(api, heard):
    with sample_model(context_window=1000) as server:
        async with open_model(server, api) as model:
            assert (await model.describe()).context_window == 1000
            with pytest.raises(ContextOverflowError) as raised:
                await model.ask(start(model, user("word " * 2000)), heard)
    assert raised.value.window == 1000


@every_wire
async def test_rejected_signatures_are_dropped_once_and_later_ones_are_kept(server, api, heard):
    server.script += [STEP, Reply(fault="signature"), STEP, "Done", *[Reply(fault="signature")] * 2]
    async with open_model(server, api) as model:
        prompt = start(model)
        for _ in range(3):
            record(prompt, model, await model.ask(prompt, heard))
        assert len(heard.retries) == 1
        replies = [each for each in server.requests[-1].messages if each.role == "assistant"]
        assert [each.reasoning for each in replies] == ["", "Let me see."]
        with pytest.raises(ProviderError, match="HTTP 400"):
            await model.ask(prompt, heard)
    assert server.script == []


@every_wire
async def test_images_that_a_model_refuses_are_left_out(server, api, heard):
    server.script += [Reply(fault=400, message="This model does not support image input."), "Blind"]
    async with open_model(server, api) as model:
        await model.ask(start(model, user("See", png())), heard)
    (sent,) = server.requests[1].messages
    assert (len(sent.images), "An image is left out" in sent.text) == (0, True)


@pytest.mark.parametrize("api", ["anthropic", "openai-responses", "openai-chat"])
@pytest.mark.parametrize(
    "arguments",
    ['{"path": "a', "[1]", '{"a": NaN}', '{"a": 1} x', '{"a":' * 300 + "1" + "}" * 300],
    ids=range(5),
)
async def test_arguments_are_parsed_strictly(server, api, arguments, heard):
    server.script.append(Reply(calls=[Call("read", arguments)]))
    async with open_model(server, api) as model:
        (part,) = (await model.ask(start(model), heard)).parts
    assert (part.arguments, part.malformed) == ({}, arguments)


@every_wire
async def test_a_cancelled_request_is_closed_and_counted(server, api, heard):
    hold = threading.Event()
    server.script.append(Reply(text="First word", hold=hold))
    async with open_model(server, api, models={"sample": KNOWN}) as model, trio.open_nursery() as nursery:
        nursery.start_soon(model.ask, start(model), heard)
        await heard.has_delta.wait()
        nursery.cancel_scope.cancel()
    assert await trio.to_thread.run_sync(server.requests[0].abandoned.wait, 30)
    (usage,) = heard.usages
    assert min(usage.input_tokens, usage.output_tokens, usage.cost) > 0


@every_wire
async def test_steps_share_a_connection_and_keep_to_the_output_limit(server, api, heard, monkeypatch):
    monkeypatch.setattr("narya.providers.client._END_SECONDS", 30)
    server.script += ["a", "b", "word " * 200]
    async with open_model(server, api, models={"sample": KNOWN}) as model:
        prompt, before = start(model), server.connections
        stops = [(await model.ask(prompt, heard, limit)).stop for limit in (None, 10**6, 20)]
    assert [request.max_output for request in server.requests] == [8000, 8000, 20]
    assert (stops, server.connections - before) == (["end", "end", "length"], 1)


@every_wire
async def test_an_unknown_model_and_a_wrong_key_get_the_providers_words(server, api, heard):
    async with open_model(server, api, "missing-model") as model:
        with pytest.raises(ProviderError, match="missing-model"):
            await model.ask(start(model), heard)
    async with open_providers(
        {"p": server.provider(api) | {"api_key": "${K}"}}, {"K": "sk-wrong-key"}
    ) as providers:
        model = providers.model("p/sample", {})
        with pytest.raises(ProviderError, match="narya providers key p") as raised:
            await model.ask(start(model), heard)
        assert {each.name: each.auth for each in providers.describe({})}["p"] == "rejected"
    assert "sk-wrong-key" not in raised.value.message
    server.refusals.clear()
