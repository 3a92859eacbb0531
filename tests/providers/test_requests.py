"""What requests hold, where the sample model does not judge it."""

import base64
import json
import struct

import pytest
from attrs import evolve

from narya.model.messages import ImagePart, ReasoningPart
from narya.providers.images import longest_side
from narya.providers.presets import PRESETS
from narya.providers.tool_definitions import portable_tools
from tests.providers.support import APIS, READ, assistant, body_of, call, png, result, user

STEP = [user("Hi"), assistant(call("toolu_0123456789")), result("toolu_0123456789")]


def image(head):
    return ImagePart(media_type="image/png", data=base64.b64encode(head + bytes(30)).decode())


@pytest.mark.parametrize("api", APIS)
def test_tools_and_their_keys_in_any_order_make_the_same_request(api):
    def tools(order):
        properties = dict([("new", {"type": "string"}), ("path", {}), ("all", {})][::order])
        schema = dict(
            [("type", "object"), ("properties", properties), ("required", ["path", "new"])][::order]
        )
        return [READ, {"name": "edit", "inputSchema": schema}][::order]

    forwards, backwards = (json.dumps(body_of(api, user("Hi"), tools=tools(order))) for order in (1, -1))
    assert forwards == backwards
    assert forwards.index('"path"') < forwards.index('"new"') < forwards.index('"all"')


def test_a_schemas_root_becomes_a_plain_object():
    one = {
        "properties": {"a": {"const": 1}, "b": {"type": "array"}},
        "required": ["b"],
        "$ref": "#/$defs/one",
    }
    schema = {
        "$defs": {"one": one},
        "allOf": [{"$ref": "#/$defs/one"}],
        "oneOf": [{"properties": {"a": {"const": 2}}, "required": ["a"]}],
    }
    (tool,) = portable_tools([{"name": "t", "inputSchema": schema}])
    del tool.schema["$defs"]
    properties = {"a": {"anyOf": [{"const": 2}, {"const": 1}]}, "b": {"type": "array", "items": {}}}
    assert tool.schema == {"type": "object", "properties": properties, "required": ["b"]}


def test_openai_chat_gets_the_first_128_tools():
    tools = [{"name": f"t{number}"} for number in range(300, 100, -1)]
    body = body_of("openai-chat", user("Hi"), tools=tools, quirks=PRESETS["openai"].quirks)
    assert [each["function"]["name"] for each in body["tools"]] == [
        f"t{number}" for number in range(173, 301)
    ]
    assert (body["max_completion_tokens"], body["store"], body["prompt_cache_key"]) == (8000, False, "key")


def test_mistral_gets_short_ids_and_no_user_after_a_result():
    messages = body_of("openai-chat", *STEP, user("Stop"), quirks=PRESETS["mistral"].quirks)["messages"]
    assert [each["role"] for each in messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert len(messages[3]["tool_call_id"]) == 9


def test_deepseek_gets_reasoning_with_every_call():
    assert (
        body_of("openai-chat", *STEP, quirks=PRESETS["deepseek"].quirks)["messages"][2]["reasoning_content"]
        == ""
    )


@pytest.mark.parametrize(("model", "marked"), [("anthropic/claude", [0, 3]), ("openai/gpt", [])])
def test_claude_through_openrouter_gets_markers_at_both_ends(model, marked):
    messages = body_of("openai-chat", *STEP, model=model, quirks=PRESETS["openrouter"].quirks)["messages"]
    assert [index for index, each in enumerate(messages) if "cache_control" in str(each)] == marked


@pytest.mark.parametrize(
    ("model", "max_output", "thinking"),
    [
        ("claude-sonnet-4-20250514", 32000, {"type": "enabled", "budget_tokens": 16384}),
        ("claude-3-7-sonnet-20250219", 2000, {"type": "enabled", "budget_tokens": 1500}),
        ("claude-haiku-4-5", 1000, None),
        ("claude-opus-4-7", 1000, {"type": "adaptive", "display": "summarized"}),
        ("claude-fable-5-1", 1000, {"type": "adaptive", "display": "summarized"}),
    ],
)
def test_claude_thinks_as_its_version_and_limit_allow(model, max_output, thinking):
    assert (
        body_of("anthropic", user("Hi"), model=model, effort="high", max_output=max_output).get("thinking")
        == thinking
    )


def test_a_thinking_budget_waits_for_the_end_of_a_run_of_calls_that_began_without():
    signed = assistant(ReasoningPart(text="", opaque={"signature": "s"}), call("1"), model="p/m")
    assert "thinking" not in body_of("anthropic", *STEP, effort="low")
    assert "thinking" in body_of("anthropic", *STEP, assistant("Done"), user("More"), effort="low")
    assert "thinking" in body_of("anthropic", user("Hi"), signed, result("1"), *STEP[1:], effort="low")


@pytest.mark.parametrize(("model", "is_new"), [("gemini-2.5-pro", False), ("gemini-3.1-pro", True)])
def test_only_gemini_3_gets_images_in_results_and_a_stand_in_signature(model, is_new):
    contents = body_of("gemini", *STEP[:2], result("toolu_0123456789", images=[png()]), model=model)[
        "contents"
    ]
    assert ("thoughtSignature" in contents[1]["parts"][0]) == is_new
    assert ["inlineData" in str(each) for each in contents[2:]] == ([True] if is_new else [False, True])


def test_the_oldest_images_go_and_many_at_once():
    def kept(*images):
        messages = body_of("anthropic", *map(user, images))["messages"]
        return [index for index, each in enumerate(messages) if each["content"][0]["type"] == "image"]

    assert kept(*[png()] * 100) == list(range(100))
    assert kept(*[png()] * 102) == list(range(51, 102))
    assert kept(png(2001), *[png()] * 20) == list(range(1, 21))
    assert kept(png(size=4_000_000), image(b"BM"), png(8001), png(8000)) == [3]
    assert kept(*[png(size=3_500_000)] * 4) == [3]


def test_an_image_goes_with_its_real_type():
    (sent,) = body_of("anthropic", user(evolve(png(), media_type="image/jpeg")))["messages"]
    assert sent["content"][0]["source"]["media_type"] == "image/png"


@pytest.mark.parametrize(
    "head",
    [
        b"GIF89a" + struct.pack("<HH", 5, 3000),
        b"\xff\xd8\xff\xe0\0\x04..\xff\xc2\0\x11\x08" + struct.pack(">HH", 3000, 5),
        b"RIFF....WEBPVP8X" + bytes(8) + (2999).to_bytes(3, "little"),
        b"RIFF....WEBPVP8L" + bytes(5) + (2999 << 14).to_bytes(4, "little"),
        b"RIFF....WEBPVP8 " + bytes(10) + struct.pack("<HH", 3000, 5),
    ],
)
def test_the_size_of_each_format_is_read(head):
    assert longest_side(image(head)) == 3000
