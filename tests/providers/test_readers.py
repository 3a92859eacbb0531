"""Reading the odd streams that real servers send."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from narya.model.messages import Usage
from narya.providers.event_stream import EventStream
from narya.providers.failures import AttemptError, from_response
from narya.providers.model import WIRES
from narya.providers.reply import Reply
from tests.providers.support import APIS, assistant, body_of, chunk, result, sse, text_of, user

DONE = b"[DONE]"


def read(api, stream, size=1 << 20, max_output=None):
    events, reader, deltas = EventStream(), WIRES[api][1](max_output), []
    for batch in [
        *(events.feed(stream[at : at + size]) for at in range(0, len(stream), size)),
        events.finish(),
    ]:
        reader.read(batch)
        deltas += reader.take_deltas()
    return Reply(*reader.finish({}), reader.reported_usage()), deltas


def chat(*events):
    return read("openai-chat", sse(*events, DONE))[0]


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def gemini(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


def replayed(api, reply):
    results = [result(part.id) for part in reply.parts if part.type == "tool-call"]
    body = body_of(api, user("Hi"), assistant(*reply.parts, model="p/m"), *results)
    return body.get("contents") or body.get("input") or body["messages"]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_events_may_be_framed_and_cut_in_any_way(size):
    stream = (
        ': hi\r\n\r\nevent: x\r\ndata:{"choices":\r\ndata: [{"delta":{"content":"é🙂"}}]}\r\n\r\ndata: [DONE]'
    )
    reply, _ = read("openai-chat", stream.encode(), size)
    assert (text_of(reply), reply.stop) == ("é🙂", "end")


def test_the_deltas_of_one_chunk_are_merged():
    stream = sse(
        chunk(reasoning="a", reasoning_content="a"),
        chunk(reasoning="b"),
        chunk(content="c"),
        chunk("stop", content="d"),
    )
    assert read("openai-chat", stream)[1] == [("reasoning", "ab"), ("text", "cd")]


def test_a_surrogate_pair_is_joined_across_events_and_a_lone_half_is_replaced():
    stream = sse(chunk(content="a\ud83d"), chunk(content="\ude42"), chunk("stop", content="\udc00"))
    reply, deltas = read("openai-chat", stream, 1)
    assert text_of(reply) == "".join(text for _, text in deltas) == "a🙂\ufffd"


@pytest.mark.parametrize(
    "events",
    [
        [
            piece('{"n"', "a", index=0, id="x"),
            piece('{"n":2}', "b", index=1, id="x"),
            piece(":1}", index=0, id=""),
        ],
        [piece('{"n"', "a", id="x"), piece(":1}"), piece('{"n":2}', "b", id="y")],
        [piece('{"n":1}', "a", index=0, id="x"), piece('{"n":2}', "b", index=0, id="y")],
        [piece({"n": 1}, "a"), piece({"n": 2}, "b")],
        [
            piece('{"n"', "a", index=0, id="x"),
            piece(":1}", "a", index=0, id="x"),
            piece('{"n":2}', "b", index=1),
        ],
    ],
    ids=["same id", "no index", "same index", "objects and no ids", "repeated name"],
)
def test_parallel_calls_are_told_apart(events):
    reply = chat(*events, chunk("stop"))
    assert [(part.name, part.arguments) for part in reply.parts] == [("a", {"n": 1}), ("b", {"n": 2})]
    assert (len({part.id for part in reply.parts} - {""}), reply.stop) == (2, "tool-calls")


def test_empty_arguments_are_none_unless_the_limit_may_have_cut_them():
    calls = [piece("", "a", index=0), piece("", "b", index=1)]
    assert [part.malformed for part in chat(*calls, chunk("tool_calls")).parts] == [None, None]
    assert [bool(part.malformed) for part in chat(*calls, chunk("length")).parts] == [False, True]


def test_a_call_whose_block_never_ends_is_malformed():
    start = {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "1", "name": "a"}}
    delta = {"type": "content_block_delta", "delta": {"partial_json": "{}"}}
    (part,) = read("anthropic", sse(start, delta, {"type": "message_stop"}))[0].parts
    assert part.malformed == "{}"


def test_chat_content_may_be_an_array_or_a_refusal():
    reply = chat(chunk(content=[{"thinking": [{"text": "Hm"}]}, {"text": "Yes"}]))
    assert (text_of(reply, "reasoning"), text_of(reply)) == ("Hm", "Yes")
    reply = chat(chunk(refusal="No"), chunk("stop"))
    assert (text_of(reply), reply.stop) == ("No", "refusal")


def test_chat_usage_is_found_wherever_it_is():
    counts = {"prompt_tokens": 10, "completion_tokens": 2}
    assert chat({"choices": [{"usage": counts | {"cached_tokens": 4}}]}).usage == Usage(
        input_tokens=10, cache_read_tokens=4, output_tokens=2
    )
    assert chat({"usage": counts | {"total_tokens": 30, "cost": 0.5}}).usage == Usage(
        input_tokens=10, output_tokens=20, cost=0.5
    )


def test_an_error_counts_even_after_a_finish_reason():
    with pytest.raises(AttemptError) as raised:
        chat(chunk("length", content="a"), {"error": {"code": 400, "message": "Token limit reached"}})
    assert (raised.value.text, raised.value.is_passing) == ("Token limit reached", False)


def test_groq_gives_its_usage_and_its_errors_in_a_field_of_its_own():
    usage = {"x_groq": {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}}
    assert chat(chunk("stop", content="a") | usage).usage == Usage(input_tokens=7, output_tokens=2)
    with pytest.raises(AttemptError) as raised:
        chat(chunk(content="a"), {"choices": [], "x_groq": {"error": "over_capacity"}})
    assert (raised.value.text, raised.value.is_passing) == ("over_capacity", True)


def test_an_error_event_of_responses_names_its_parameter():
    event = {"type": "error", "code": "unsupported_value", "message": "No", "param": "reasoning.summary"}
    with pytest.raises(AttemptError) as raised:
        read("openai-responses", sse(event))
    assert "reasoning.summary" in raised.value.kinds


def test_reasoning_details_and_call_signatures_go_back_whole():
    text, secret = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "x"}
    pieces = [text | {"text": "a", "signature": ""}, text | {"text": "b"}, text | {"signature": "s"}, secret]
    reply = chat(
        *(chunk(reasoning_details=[each]) for each in pieces), piece("{}", "read", extra_content={"g": 1})
    )
    sent = replayed("openai-chat", reply)[2]
    assert sent["reasoning_details"] == [text | {"text": "ab", "signature": "s"}, secret]
    assert sent["tool_calls"][0]["extra_content"] == {"g": 1}


def test_responses_keep_phases_and_drop_reasoning_that_nothing_follows():
    def done(**item):
        return {"type": "response.output_item.done", "item": item}

    stream = sse(
        {
            "type": "response.output_item.added",
            "item": {"type": "reasoning", "id": "rs_1", "encrypted_content": "par"},
        },
        done(type="reasoning", id="rs_1", encrypted_content="partial no more"),
        done(type="message", id="msg_1", phase="commentary", content=[{"text": "Hi"}]),
        done(type="reasoning", id="rs_2", encrypted_content="last"),
        {"type": "response.completed", "response": {"usage": {"output_tokens": 20}}},
    )
    reply, _ = read("openai-responses", stream, max_output=20)
    _, reasoning, said, _ = replayed("openai-responses", reply)
    assert (reasoning["encrypted_content"], said["id"], said["phase"]) == (
        "partial no more",
        "msg_1",
        "commentary",
    )
    assert reply.stop == "length"


def test_a_gemini_signature_stays_on_its_part():
    parts = [
        {"text": "a", "thought": True},
        {"text": "b", "thoughtSignature": "s1"},
        {"text": "", "thoughtSignature": "s2"},
    ]
    reply, _ = read("gemini", sse(*map(gemini, parts), gemini(finishReason="STOP")))
    assert replayed("gemini", reply)[1]["parts"] == parts


@pytest.mark.parametrize(
    "event", [gemini(finishReason="SAFETY"), {"promptFeedback": {"blockReason": "OTHER"}}]
)
def test_a_blocked_gemini_reply_is_a_refusal_even_if_it_is_not_streamed(event):
    assert read("gemini", json.dumps(event, indent=1).encode())[0] == Reply([], "refusal", None)


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("prompt is too long: 213462 tokens > 200000 maximum", 200000),
        ("Your input exceeds the context window of this model.", None),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", 1048575),
        ("This endpoint's maximum context length is 8192 tokens. However, you requested 9000", 8192),
        ("Please reduce the length of the messages or completion.", None),
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131072),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("The number of tokens to keep is greater than the context length", None),
        ("request (3022 tokens) exceeds the available context size (2048 tokens)", 2048),
        ("", None),
    ],
)
def test_each_providers_overflow_is_known_but_never_in_a_429(words, window):
    body = words and json.dumps({"error": {"message": words}})
    failure = from_response(400, {}, body.encode())
    assert (failure.is_overflow, failure.window) == (True, window)
    assert not from_response(429, {}, body.encode()).is_overflow


KEYS = """
    type index delta content_block message usage error text id name input choices content tool_calls
    function arguments finish_reason reasoning_details thinking item response output summary candidates
    parts functionCall args finishReason usageMetadata promptTokenCount cost code details
"""
WORDS = """
    content_block_start content_block_delta content_block_stop message_stop message_delta tool_use
    reasoning response.output_item.done response.completed response.output_text.delta function_call STOP
    \ud800
"""
ANY_JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.floats() | st.sampled_from(WORDS.split()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
    max_leaves=12,
)


@given(st.lists(ANY_JSON, max_size=4))
def test_any_events_give_a_reply_that_can_be_sent_back_or_a_clear_error(events):
    for api in APIS:
        try:
            outcome = replayed(api, read(api, sse(*events, DONE))[0])
        except AttemptError as error:
            outcome = error.text
        assert outcome
