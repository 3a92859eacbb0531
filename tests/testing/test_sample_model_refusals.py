"""Each request here is one that the sample accepts, with one mistake put in."""

import base64
import copy
import json
import struct
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from narya.testing import Call, Reply, sample_model
from tests.testing.test_sample_model import connect

PATHS = {
    "anthropic": "/messages",
    "openai-responses": "/responses",
    "openai-chat": "/chat/completions",
    "gemini": "/models/sample:generateContent",
}
MARK = {"type": "ephemeral"}
GONE = object()


def png(side=1, padding=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 1)
    return base64.b64encode(header + bytes(padding)).decode()


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def post(model, api, body, key="key"):
    headers = {"anthropic-version": "2023-06-01", "Authorization": f"Bearer {key}", "x-goog-api-key": key}
    with closing(connect(model)) as connection:
        path = urlsplit(model.provider(api)["url"]).path + PATHS[api]
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def conversations(model):
    """Return a request for each wire that ends with the results of the calls `a` and `b`."""
    hello = {"role": "user", "content": "Hello"}
    tool = {"name": "read", "parameters": {"type": "object"}}
    anthropic = {"model": "m", "max_tokens": 2000, "messages": [hello]}
    anthropic["tools"] = [{"name": "read", "input_schema": {"type": "object"}}]
    anthropic["messages"] += [
        {"role": "assistant", "content": post(model, "anthropic", anthropic)[1]["content"]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": each} for each in "ab"]},
    ]
    responses = {"model": "m", "include": ["reasoning.encrypted_content"], "input": [hello], "tools": [tool]}
    responses["input"] += post(model, "openai-responses", responses)[1]["output"]
    responses["input"] += [{"type": "function_call_output", "call_id": each, "output": ""} for each in "ab"]
    chat = {"model": "m", "messages": [hello], "tools": [{"type": "function", "function": tool}]}
    chat["messages"].append(post(model, "openai-chat", chat)[1]["choices"][0]["message"])
    chat["messages"] += [{"role": "tool", "tool_call_id": each, "content": ""} for each in "ab"]
    gemini = {"contents": [{"parts": [{"text": "Hello"}]}], "tools": [{"functionDeclarations": [tool]}]}
    gemini["contents"] += [
        post(model, "gemini", gemini)[1]["candidates"][0]["content"],
        {"parts": [{"functionResponse": {"id": each, "name": "read", "response": {}}} for each in "ab"]},
    ]
    return {"anthropic": anthropic, "openai-responses": responses, "openai-chat": chat, "gemini": gemini}


@pytest.fixture(scope="module")
def model():
    reply = Reply("Looking", "Hmm", [Call("read", id="a"), Call("read", id="b")])
    with sample_model(lambda _: reply, api_key="key") as running:
        yield running


@pytest.fixture(scope="module")
def valid(model):
    return conversations(model)


def changed(body, path, value):
    """Set the value at a dotted path, or remove it. A last step such as `+2` inserts it there."""
    parent = body = copy.deepcopy(body)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    if value is GONE:
        del parent[last]
    elif str(last).startswith("+"):
        parent.insert(int(last), value)
    else:
        parent[last] = value
    return body


MISTAKES = {
    "anthropic": [
        ("messages.2.content.1", GONE, "without `tool_result` blocks immediately after: b"),
        ("messages.2.content.1.tool_use_id", "c", "unexpected `tool_use_id`"),
        ("messages.2.content.+0", {"type": "text", "text": "First"}, "immediately after: a, b"),
        ("messages.2.content.0.is_error", True, "cannot be empty"),
        ("messages.1.content.2.id", "a|b", "tool_use.id"),
        ("messages.1.content.2.id", "b", "must be unique"),
        ("messages.1.content.2.input", "{}", "valid dictionary"),
        ("messages.1.content.1.text", " ", "non-empty"),
        ("messages.1.content.0.signature", GONE, "signature: Field required"),
        ("messages.1.content.0.signature", "Zm9yZ2Vk", "Invalid `signature`"),
        ("messages.1.content.0.thinking", "Edited", "Invalid `signature`"),
        ("messages.1.content.0.cache_control", MARK, "not permitted"),
        ("messages.1.content.0", {"type": "redacted_thinking", "data": "é"}, "Invalid `signature`"),
        ("messages.0.role", "system", "Unexpected role"),
        ("messages.0.content", [], "non-empty content"),
        ("messages.0.content", "\ud83d", "surrogate"),
        ("messages.0.content", 7, "wrong type"),
        ("messages.0.content", [image("aGk=")], "does not match"),
        ("messages.0.content", [image("!")], "base64"),
        ("messages.0.content", [image(png(8001))], "8000 pixels"),
        ("messages.0.content", [image(png(2001))] * 21, "2000 pixels"),
        ("messages.0.content", [image(png())] * 101, "Too much media"),
        ("messages.0.content", [image(png(padding=4 << 20))], "5 MB"),
        ("system", [{"type": "text", "text": "x", "cache_control": MARK}] * 5, "Found 5"),
        ("tools.0.name", "read.file", "tools.name"),
        ("tools.+0", {"name": "read", "input_schema": {"type": "object"}}, "is repeated"),
        ("tools.0.input_schema.anyOf", [], "top level"),
        ("thinking", {"type": "enabled", "budget_tokens": 1023}, "from 1024"),
        ("thinking", {"type": "enabled", "budget_tokens": 2000}, "must be greater"),
        ("thinking", {"type": "adaptive", "budget_tokens": 1024}, "not permitted"),
        ("max_tokens", 128_001, "max_tokens"),
    ],
    "openai-responses": [
        ("input.6", GONE, "No tool output found for function call b"),
        ("input.4", GONE, "No tool call found"),
        ("input.+5", {"role": "user", "content": "Wait"}, "No tool output"),
        ("input.+2", {"role": "user", "content": "Wait"}, "required following item"),
        ("input.1", GONE, "required 'reasoning' item"),
        ("input.1.encrypted_content", GONE, "not persisted"),
        ("input.1.encrypted_content", "Zm9yZ2Vk", "could not be verified"),
        ("input.1.id", "rs_other", "could not be verified"),
        ("input.3.id", "call_1", "input.id"),
        ("input.3.id", "fc_" + "a" * 62, "input.id"),
        ("input", [{"role": "user", "content": "Hi", "id": "msg_1"}] * 2, "Duplicate item"),
        ("input.3.call_id", "a" * 65, "input.call_id"),
        ("input.3.call_id", "b", "must be unique"),
        ("input.3.arguments", {}, "wrong type"),
        ("input.2.content.0.type", "input_text", "not allowed"),
        ("input.0.content", [], "must not be empty"),
        ("input.5.output", [{"type": "input_image", "image_url": png()}], "data URL"),
        ("tools.0.name", "a" * 65, "tools.name"),
        ("tools.0.parameters.oneOf", [], "top level"),
        ("reasoning", {"effort": "some"}, "effort"),
        ("max_output_tokens", 15, "from 16"),
    ],
    "openai-chat": [
        ("messages.3", GONE, "did not have response messages: b"),
        ("messages.1.tool_calls", GONE, "role 'tool' must answer"),
        ("messages.+3", {"role": "user", "content": "Wait"}, "did not have response messages: b"),
        ("messages.1.tool_calls.0.id", "a" * 41, "tool_calls.id"),
        ("messages.1.tool_calls.0.id", "b", "must be unique"),
        ("messages.1.tool_calls.0.function.name", "read file", "function.name"),
        ("messages.1.tool_calls", [], "empty array"),
        ("messages.+1", {"role": "assistant", "content": None}, "must not be empty"),
        ("messages.2.content", [{"type": "image_url", "image_url": {}}], "role 'tool'"),
        ("messages.0.content", [{"type": "image_url", "image_url": {"url": "data:a/b;base64,"}}], "a/b"),
        ("tools", [], "empty array"),
        ("tools", [{"function": {"name": f"tool_{n}"}} for n in range(129)], "128"),
        ("tools.0.function.parameters.allOf", [], "top level"),
        ("tools.0.function.parameters.type", "string", "must be 'object'"),
    ],
    "gemini": [
        ("contents.2.parts.1", GONE, "number of function response parts"),
        ("contents.2", GONE, "number of function response parts"),
        ("contents.+2", {"parts": [{"text": "Wait"}]}, "number of function response parts"),
        ("contents.1", GONE, "immediately after a function call turn"),
        ("contents.2.parts.1.functionResponse.id", "c", "immediately after a function call turn"),
        ("contents.0", GONE, "immediately after a user turn"),
        ("contents.1.parts.2.thoughtSignature", GONE, "missing a thought_signature"),
        ("contents.1.parts.2.thoughtSignature", "Zm9yZ2Vk", "Corrupted"),
        ("contents.0.role", "assistant", "valid role"),
        ("contents.0.parts", [], "must not be empty"),
        ("contents.0.parts.0.text", "", "text parameter"),
        ("contents.0.parts.0", {"inlineData": {"mimeType": "image/gif", "data": png()}}, "does not match"),
        ("tools.0.functionDeclarations.0.name", "1st", "tools.name"),
        ("tools.0.functionDeclarations.0.parameters.additionalProperties", False, "Unknown name"),
        ("tools.0.functionDeclarations", [{"name": f"tool_{n}"} for n in range(513)], "512"),
        ("generationConfig", {"thinkingConfig": {"thinkingBudget": -2}}, "thinkingBudget"),
        ("generationConfig", {"thinkingConfig": {"thinkingLevel": "max"}}, "thinkingLevel"),
        ("generationConfig", {"thinkingConfig": {"thinkingLevel": "low", "thinkingBudget": 1}}, "only one"),
    ],
}


@pytest.mark.parametrize(
    ("api", "path", "value", "words"),
    [pytest.param(api, *row, id=f"{api} {row[0]} {row[2]}") for api in MISTAKES for row in MISTAKES[api]],
)
def test_a_mistake_is_refused(model, valid, api, path, value, words):
    status, body = post(model, api, changed(valid[api], path, value))
    error = body["error"]
    assert words in error["message"]
    assert status == model.requests[-1].status == (404 if words == "not persisted" else 400)
    assert error.get("type", error.get("status")) in ("invalid_request_error", "INVALID_ARGUMENT")
    assert model.refusals[-1] == error["message"]


@pytest.mark.parametrize("api", PATHS)
def test_only_the_right_key_and_valid_json_are_accepted(model, valid, api):
    assert post(model, api, valid[api])[0] == 200
    assert post(model, api, valid[api], key="wrong")[0] == (400 if api == "gemini" else 401)
    assert "not valid JSON" in post(model, api, b'{"\xff')[1]["error"]["message"]


def test_a_signature_holds_only_on_its_own_wire_and_part(model, valid):
    encrypted = valid["openai-responses"]["input"][1]["encrypted_content"]
    thinking = valid["anthropic"]["messages"][1]["content"][0]["signature"]
    call = valid["gemini"]["contents"][1]["parts"][2]["thoughtSignature"]
    for api, path, value in [
        ("anthropic", "messages.1.content.0", {"type": "redacted_thinking", "data": encrypted}),
        ("openai-responses", "input.1.encrypted_content", thinking),
        ("gemini", "contents.1.parts.2.thoughtSignature", thinking),
        ("gemini", "contents.1.parts.1.thoughtSignature", call),
    ]:
        assert post(model, api, changed(valid[api], path, value))[0] == 400


def test_gemini_takes_an_unsigned_call_that_is_old_or_excused(model, valid):
    path = "contents.1.parts.2.thoughtSignature"
    excused = changed(valid["gemini"], path, "skip_thought_signature_validator")
    old = changed(changed(valid["gemini"], path, GONE), "contents.+3", {"parts": [{"text": "Next"}]})
    assert [post(model, "gemini", body)[0] for body in (excused, old)] == [200, 200]
