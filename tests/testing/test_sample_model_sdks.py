"""The official SDKs, as clients, read every kind of reply that the sample model gives on their wire."""

import base64
import json
import os
import re
from contextlib import contextmanager
from dataclasses import dataclass

import anthropic
import openai
import pytest
from google import genai
from google.genai import types
from openai.lib.streaming.chat import ChatCompletionStreamState

from narya.testing import Call, ModelImage, ModelMessage, ModelUsage, Reply, sample_model

KEY = "dummy"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\xff\xfe\xfd\xfb").decode()
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALLS = [Call("read", {"path": "é.txt"}), Call("read")]


@dataclass
class Seen:
    """A reply as an SDK read it. `usage` is all input, cached input, and all output."""

    text: str
    reasoning: str
    calls: list
    stop: str
    usage: tuple


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


class Anthropic:
    api = "anthropic"
    stops = ("end_turn", "tool_use", "max_tokens", "refusal")
    error = anthropic.APIError

    def __init__(self, url):
        self.client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=KEY, max_retries=0)
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
        self.history = [{"role": "user", "content": [{"type": "text", "text": "Hello"}, image]}]

    def ask(self, stream=True, limit=2000, model="sample", system="Be brief."):
        request = {
            "model": model,
            "max_tokens": limit,
            "system": system,
            "messages": self.history,
            "tools": [{"name": "read", "input_schema": SCHEMA}],
            "output_config": {"effort": "low"},
            "cache_control": {"type": "ephemeral"},
        }
        if stream:
            with self.client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.client.messages.create(**request)
            anthropic.types.Message.model_validate(message.to_dict())
        calls = [Call(each.name, each.input, each.id) for each in message.content if each.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Done"} for call in calls]
        self.history += [
            {"role": "assistant", "content": message.content},
            {"role": "user", "content": results or "More"},
        ]
        usage = message.usage
        cached = usage.cache_read_input_tokens
        return Seen(
            "".join(each.text for each in message.content if each.type == "text"),
            "".join(each.thinking for each in message.content if each.type == "thinking"),
            calls,
            message.stop_reason,
            (usage.input_tokens + cached + usage.cache_creation_input_tokens, cached, usage.output_tokens),
        )

    def models(self):
        return [(each.id, each.max_input_tokens) for each in self.client.models.list()]


class Chat:
    api = "openai-chat"
    stops = ("stop", "tool_calls", "length", "content_filter")
    error = openai.APIError

    def __init__(self, url):
        self.client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
        self.history = [{"role": "user", "content": [{"type": "text", "text": "Hello"}, image]}]

    def ask(self, stream=True, limit=2000, model="sample", system="Be brief."):
        request = {
            "model": model,
            "max_completion_tokens": limit,
            "messages": [{"role": "system", "content": system}, *self.history],
            "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
            "reasoning_effort": "low",
        }
        create = self.client.chat.completions.create
        if stream:
            state = ChatCompletionStreamState()
            for chunk in create(**request, stream=True, stream_options={"include_usage": True}):
                type(chunk).model_validate(chunk.to_dict())
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
        else:
            completion = create(**request)
        message, usage = completion.choices[0].message, completion.usage
        calls = [Call(c.function.name, parsed(c.function.arguments), c.id) for c in message.tool_calls or []]
        results = [{"role": "tool", "tool_call_id": call.id, "content": "Done"} for call in calls]
        self.history += [message.to_dict(), *(results or [{"role": "user", "content": "More"}])]
        return Seen(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            calls,
            completion.choices[0].finish_reason,
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
        )

    def models(self):
        return [(each.id, each.context_length) for each in self.client.models.list()]


class Responses(Chat):
    api = "openai-responses"
    stops = ("completed", "completed", "max_output_tokens", "content_filter")

    def __init__(self, url):
        super().__init__(url)
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}
        self.history = [{"role": "user", "content": [{"type": "input_text", "text": "Hello"}, image]}]

    def ask(self, stream=True, limit=2000, model="sample", system="Be brief."):
        request = {
            "model": model,
            "max_output_tokens": limit,
            "instructions": system,
            "input": self.history,
            "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
            "reasoning": {"effort": "low"},
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        response = self.streamed(request) if stream else self.client.responses.create(**request)
        output, usage = response.output, response.usage
        calls = [Call(c.name, parsed(c.arguments), c.call_id) for c in output if c.type == "function_call"]
        results = [{"type": "function_call_output", "call_id": call.id, "output": "Done"} for call in calls]
        self.history += [*output, *(results or [{"role": "user", "content": "More"}])]
        return Seen(
            response.output_text,
            "".join(part.text for item in output if item.type == "reasoning" for part in item.summary),
            calls,
            response.incomplete_details.reason if response.incomplete_details else response.status,
            (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
        )

    def streamed(self, request):
        with self.client.responses.stream(**request) as stream:
            events = list(stream)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        openai.types.responses.Response.model_validate(response.to_dict(warnings=False))
        whole = "".join(
            getattr(item, "arguments", "")
            + "".join(part.text for part in getattr(item, "summary", getattr(item, "content", [])))
            for item in response.output
        )
        assert "".join(event.delta for event in events if event.type.endswith(".delta")) == whole
        return response


class Gemini:
    api = "gemini"
    stops = ("STOP", "STOP", "MAX_TOKENS", "SAFETY")
    error = genai.errors.APIError

    def __init__(self, url):
        options = types.HttpOptions(base_url=url.removesuffix("v1beta"), api_version="v1beta")
        self.client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
        image = types.Part.from_bytes(data=base64.b64decode(PNG), mime_type="image/png")
        self.history = [types.UserContent(["Hello", image])]

    def ask(self, stream=True, limit=2000, model="sample", system="Be brief."):
        config = {
            "max_output_tokens": limit,
            "system_instruction": system,
            "tools": [{"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}],
            "thinking_config": {"thinking_level": "low"},
        }
        request = {"model": model, "contents": self.history, "config": config}
        models = self.client.models
        chunks = (
            list(models.generate_content_stream(**request))
            if stream
            else [models.generate_content(**request)]
        )
        parts = [part for chunk in chunks for part in chunk.parts or []]
        calls = [Call(call.name, call.args, call.id) for part in parts if (call := part.function_call)]
        results = [
            types.Part(function_response={"id": call.id, "name": call.name, "response": {"output": "Done"}})
            for call in calls
        ]
        self.history += [types.Content(role="model", parts=parts), types.UserContent(results or "More")]
        usage = chunks[-1].usage_metadata
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return Seen(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text for part in parts if part.thought),
            calls,
            chunks[-1].candidates[0].finish_reason.value,
            (usage.prompt_token_count, usage.cached_content_token_count or 0, output),
        )

    def models(self):
        return [
            (each.name.removeprefix("models/"), each.input_token_limit) for each in self.client.models.list()
        ]


@pytest.fixture(autouse=True)
def _no_real_provider(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)


@contextmanager
def connected(kind):
    with sample_model(api_key=KEY) as model:
        sdk = kind(model.provider(kind.api)["url"])
        with sdk.client:
            yield model, sdk


@pytest.fixture(scope="module", params=[Anthropic, Responses, Chat, Gemini])
def kind(request):
    return request.param


@pytest.fixture
def pair(kind):
    with connected(kind) as both:
        yield both


@pytest.mark.parametrize("stream", [True, False])
def test_a_conversation_reads_the_same_on_every_wire(pair, stream):
    model, sdk = pair
    usage = ModelUsage(input_tokens=90, cache_read_tokens=40, cache_write_tokens=20, output_tokens=30)
    model.script += [Reply("Looking…", "Two files 🙂", CALLS, usage=usage), Reply("Both.", "Easy"), "Bye now"]

    first = sdk.ask(stream)
    assert first == Seen("Looking…", "Two files 🙂", CALLS, sdk.stops[1], (90, 40, 30))
    assert sdk.ask(stream).stop == sdk.stops[0]
    assert sdk.ask(stream).text == "Bye now"

    request = model.requests[-1]
    assert (request.api, request.model, request.instructions) == (sdk.api, "sample", "Be brief.")
    assert (list(request.tools), request.max_output, request.effort) == (["read"], 2000, "low")
    assert request.messages == [
        ModelMessage("user", "Hello", [ModelImage("image/png", PNG)]),
        ModelMessage("assistant", "Looking…", calls=CALLS, reasoning="Two files 🙂"),
        *(ModelMessage("tool", "Done", call_id=call.id) for call in first.calls),
        ModelMessage("assistant", "Both.", reasoning="Easy"),
        ModelMessage("user", "More"),
    ]
    assert model.requests[1].messages == request.messages[:4]
    assert model.refusals == []


def test_redacted_reasoning_is_not_shown_and_can_be_sent_back(pair):
    model, sdk = pair
    model.script += [Reply(reasoning="Secret", calls=CALLS, redacted=True), "Done"]
    assert sdk.ask().reasoning == ""
    assert sdk.ask().text == "Done"


def test_the_output_limit_and_a_refusal_stop_a_reply(pair):
    model, sdk = pair
    model.script += ["abc " * 100, Reply("No.", stop="refusal")]
    seen = sdk.ask(limit=16)
    assert (seen.text, seen.stop, seen.usage[2]) == ("abc " * 16, sdk.stops[2], 16)
    assert sdk.ask().stop == sdk.stops[3]


def test_the_output_limit_cuts_a_call(pair):
    model, sdk = pair
    model.script.append(Reply(calls=[Call("read", {"path": "x" * 100})]))
    seen = sdk.ask(limit=16)
    assert seen.stop == sdk.stops[2]
    assert Call("read", {"path": "x" * 100}) not in seen.calls


def test_malformed_arguments_arrive_as_the_wire_would_send_them(pair):
    model, sdk = pair
    model.script.append(Reply(calls=[Call("read", '{"path": ')]))
    seen = sdk.ask()
    if sdk.api == "gemini":
        assert (seen.calls, seen.stop) == ([], "MALFORMED_FUNCTION_CALL")
    else:
        assert seen.calls == [Call("read", {} if sdk.api == "anthropic" else '{"path": ')]


def test_a_prefix_that_was_seen_is_read_from_the_cache(pair):
    model, sdk = pair
    model.script += ["One", "Two", "Three"]
    first, second, changed = (sdk.ask(system=letter * 8000).usage for letter in "aab")
    assert first[0] == pytest.approx(3000, abs=50)
    assert first[0] - 128 < second[1] <= first[0]
    assert first[1] == changed[1] == 0


def test_errors_reach_the_sdk_with_their_status_and_words(pair):
    model, sdk = pair
    quota = 400 if sdk.api == "anthropic" else 429
    for fault, status, words in [
        (429, 429, "(?i)rate_limit|exhausted"),
        (529, 529, "Overloaded"),
        ("quota", quota, "credit balance|insufficient_quota|PerDay"),
        ("overflow", 400, "prompt is too long|context_length_exceeded|input token count"),
        ("signature", 400, "signature|invalid_encrypted_content"),
    ]:
        model.script.append(Reply(fault=fault))
        with pytest.raises(sdk.error) as raised:
            sdk.ask()
        assert re.search(words, f"{raised.value} {getattr(raised.value, 'code', '')}")
        assert getattr(raised.value, "status_code", None) == status or raised.value.code == status
    with pytest.raises(sdk.error, match="no reply left"):
        sdk.ask()
    assert model.refusals == []
    with pytest.raises(sdk.error, match="404"):
        sdk.ask(model="missing")


@pytest.mark.parametrize("fault", ["stream-error", "stream-quota"])
def test_an_error_inside_a_stream_reaches_the_sdk(pair, fault):
    model, sdk = pair
    model.script.append(Reply("Half a reply", fault=fault, message="It broke."))
    with pytest.raises(sdk.error, match="It broke"):
        sdk.ask()
    assert model.requests[0].status == 200


def test_the_window_is_listed_and_enforced(pair):
    model, sdk = pair
    model.context_window = 1500
    model.script.append("Fits")
    assert sdk.models() == [("sample", 1500)]
    with pytest.raises(sdk.error, match="1500"):
        sdk.ask(system="a" * 4000)
    assert sdk.ask().text == "Fits"
