"""The providers' own SDKs judge our requests, and read the sample model's streams as we do."""

import json
import os
import typing
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from types import UnionType

import pytest
import trio
import typing_extensions
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as BetaParams
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from anthropic.types.stop_reason import StopReason
from google.genai import types
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openai.types.responses.response_error import ResponseError

from narya.providers.failures import AttemptError
from narya.providers.model import WIRES
from narya.providers.presets import PRESETS
from narya.providers.quirks import Quirks
from narya.testing import Call, ModelUsage, Reply, sample_model
from tests.providers.support import (
    APIS,
    READ,
    Heard,
    assistant,
    body_of,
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
from tests.testing.test_sample_model_sdks import KEY, Anthropic, Chat, Gemini, Responses

PARAMS = {
    "anthropic": MessageCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
    "openai-chat": CompletionCreateParamsStreaming,
}
GEMINI_PARAMS = {
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "contents": types.Content,
    "generationConfig": types.GenerationConfig,
}
CALLS = [Call("read", {"path": "é.txt"}), Call("read")]


@pytest.fixture(autouse=True)
def _no_real_provider(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)


@cache
def fields_of(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    return hints, {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}


def fits(value, kind):
    """Unlike pydantic, this refuses unknown keys and looks inside an `Iterable`."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(fits(each, arguments[1]) for each in value.values())
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if typing_extensions.is_typeddict(kind):
        hints, required = fields_of(kind)
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(fits(each, hints[name]) for name, each in value.items())
        )
    return kind is object or type(value) is kind


def judge(api, body):
    if api == "gemini":
        for name, value in body.items():
            for each in value if isinstance(value, list) else [value]:
                GEMINI_PARAMS[name].model_validate_json(json.dumps(each))
        return
    for each in body["messages"] if api == "openai-chat" else ():
        each.pop("reasoning_content", None)  # It goes back only to a server that sent it.
    assert fits(body, PARAMS[api]), body


@pytest.mark.parametrize("api", APIS)
def test_the_judge_finds_a_wrong_field_deep_in_a_request(api):
    body = body_of(api, user("Hi", png()))
    judge(api, body)
    spoilt = json.dumps(body).replace('"text":', '"txet":')
    with pytest.raises((AssertionError, ValueError)):
        judge(api, json.loads(spoilt))


async def test_every_kind_of_part_fits_on_every_wire_and_after_every_switch():
    step = Reply(reasoning="Hm", text="Reading", calls=CALLS)
    transcript = [
        user("Look", png(), note="Monday"),
        assistant(call("x.y", "odd name", malformed="{")),
        result("x.y", images=[png()], is_error=True),
    ]
    with sample_model(
        [step, Reply(reasoning="Hid", redacted=True, text="Done"), "More"] * 8, api_key=KEY
    ) as server:
        async with open_providers({api: server.provider(api) for api in APIS}) as providers:
            for api in APIS * 2:
                model = providers.model(f"{api}/sample", {})
                prompt = filled(
                    model.new_prompt("Be brief.", [READ, {"name": "bare"}], "key", "medium"), *transcript
                )
                for _ in range(3):
                    transcript += record(prompt, model, await model.ask(prompt, Heard()))
    assert (len(server.requests), server.refusals) == (24, [])
    for request in server.requests:
        judge(request.api, json.loads(request.raw))


@pytest.mark.parametrize("effort", [None, "none", "low", "medium", "high"])
@pytest.mark.parametrize(
    ("api", "model"),
    [
        ("anthropic", "claude-haiku-4-5"),
        ("anthropic", "claude-opus-5"),
        ("gemini", "gemini-2.5-pro"),
        ("gemini", "gemini-3-pro"),
        ("openai-chat", "gpt-5"),
        ("openai-responses", "gpt-5"),
    ],
)
def test_every_effort_fits(api, model, effort):
    messages = [
        user("Hi"),
        assistant(call("1")),
        result("1", images=[png()]),
        assistant("Seen"),
        user("And?"),
    ]
    judge(api, body_of(api, *messages, model=model, effort=effort, quirks=PRESETS["openai"].quirks))


def test_dropping_unbound_thinking_fits_the_beta():
    body = body_of(
        "anthropic", user("Hi"), model="claude-opus-5-5", quirks=Quirks(drop_unbound_thinking=True)
    )
    assert body["thinking"]["block_binding"]
    assert fits(body, BetaParams)


@pytest.mark.parametrize("kind", [Anthropic, Responses, Chat, Gemini])
async def test_the_sdk_reads_each_stream_as_we_do(kind):
    usage = ModelUsage(input_tokens=90, cache_read_tokens=40, cache_write_tokens=20, output_tokens=30)
    replies = {
        "end": Reply("Plain 🙂 text", "Some thought", usage=usage),
        "tool-calls": Reply("Looking…", "Two files", CALLS, usage=usage),
        "length": Reply("Cut sh", stop="length", usage=usage),
        "refusal": Reply("No.", stop="refusal", usage=usage),
    }
    with sample_model(api_key=KEY) as server:
        sdk = kind(server.provider(kind.api)["url"])
        async with open_model(server, kind.api) as model:
            for their_stop, (stop, reply) in zip(kind.stops, replies.items(), strict=True):
                server.script += [reply, reply]
                ours = await model.ask(filled(model.new_prompt("", [READ], "key"), user("Hi")), Heard())
                theirs = await trio.to_thread.run_sync(sdk.ask)
                assert (text_of(ours), text_of(ours, "reasoning")) == (theirs.text, theirs.reasoning)
                calls = [(part.name, part.arguments) for part in ours.parts if part.type == "tool-call"]
                assert calls == [(each.name, each.arguments) for each in theirs.calls]
                assert (ours.stop, theirs.stop) == (stop, their_stop)
                assert (
                    ours.usage.input_tokens,
                    ours.usage.cache_read_tokens,
                    ours.usage.output_tokens,
                ) == theirs.usage
        sdk.client.close()


def outcomes(api, words, event_with):
    """The words that give each outcome, when one of them ends a stream."""
    found = {}
    for word in words:
        reader = WIRES[api][1]()
        try:
            reader.read([json.dumps(event_with(word)).encode()])
            outcome = reader.stop
        except AttemptError as error:
            outcome = "try again" if error.is_passing else error.status
        found.setdefault(outcome, set()).add(word)
    return found


def test_each_stop_reason_of_anthropic_has_its_meaning():
    def event_with(word):
        return {"type": "message_delta", "delta": {"stop_reason": word}}

    assert outcomes("anthropic", typing.get_args(StopReason), event_with) == {
        "end": {"end_turn", "stop_sequence", "tool_use", "pause_turn"},
        "length": {"max_tokens", "model_context_window_exceeded"},
        "refusal": {"refusal"},
        "try again": {"schema_enforcement_failed"},
    }


def test_each_finish_reason_of_gemini_has_its_meaning():
    words = [each.value for each in types.FinishReason]
    found = outcomes("gemini", words, lambda word: {"candidates": [{"finishReason": word}]})
    assert found.pop("refusal") >= {"SAFETY", "ESCALATION", "PUP_LIMITED_DISABLED", "MODEL_ARMOR"}
    assert found == {
        "end": {"STOP"},
        "length": {"MAX_TOKENS", "CONTINUATION"},
        400: {"MISSING_THOUGHT_SIGNATURE"},
        "try again": {
            *("FINISH_REASON_UNSPECIFIED", "OTHER", "IMAGE_OTHER", "NO_IMAGE", "MALFORMED_RESPONSE"),
            *("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"),
        },
    }


def test_a_failed_response_is_tried_again_only_if_the_request_was_not_at_fault():
    def event_with(code):
        return {"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}}

    codes = typing.get_args(ResponseError.model_fields["code"].annotation)
    found = outcomes("openai-responses", codes, event_with)
    assert found.keys() == {400, "try again"}
    assert found["try again"] == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
