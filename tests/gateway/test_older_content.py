import pytest

from narya.gateway.eras import relayed_error
from tests.gateway.agents import MODERN, OLDER, bridged
from tests.support import ready_host
from tests.toolservers.scripted import scripted

LINK = {"type": "resource_link", "uri": "file:///a.txt", "name": "a", "annotations": {"priority": 1}}
AS_TEXT = {
    "type": "text",
    "text": "A link to the resource file:///a.txt\nname: a",
    "annotations": {"priority": 1},
}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}
AS_RESOURCE = {
    "type": "resource",
    "resource": {"uri": "narya:audio", "mimeType": "audio/wav", "blob": "UklGRg=="},
}


@pytest.mark.parametrize(
    ("era", "expected"),
    [
        ("2024-11-05", [AS_TEXT, AS_RESOURCE]),
        ("2025-03-26", [AS_TEXT, AUDIO]),
        ("2025-06-18", [LINK, AUDIO]),
        (MODERN, [LINK, AUDIO]),
    ],
)
async def test_an_agent_gets_content_in_a_form_that_its_revision_has(scratch, era, expected):
    messages = [{"role": "user", "content": block} for block in (LINK, AUDIO)]
    replies = {"tools/call": {"content": [LINK, AUDIO]}, "prompts/get": {"messages": messages}}
    async with ready_host({"s": scripted(scratch, replies=replies)}) as host, bridged(host, era=era) as agent:
        assert (await agent.call("s__one"))["content"] == expected
        prompt = await agent.result("prompts/get", {"name": "s__p"})
        assert [message["content"] for message in prompt["messages"]] == expected


@pytest.mark.parametrize(
    ("era", "content"), [("2025-03-26", [{"type": "text", "text": '{"a":1}'}]), (OLDER, [])]
)
async def test_a_result_that_is_only_structured_is_text_too_for_an_agent_that_predates_that(
    scratch, era, content
):
    entry = scripted(scratch, replies={"tools/call": {"content": [], "structuredContent": {"a": 1}}})
    async with ready_host({"s": entry}) as host, bridged(host, "s", era=era) as agent:
        assert (await agent.call("one"))["content"] == content


def test_a_modern_agent_is_told_of_the_page_that_an_older_server_wants_visited():
    error = {"code": -32042, "message": "Sign in.", "data": {"elicitations": [{"url": "https://a.example"}]}}
    modern = relayed_error("tools/call", error, from_modern=False, to_modern=True)
    assert (modern["code"], "https://a.example" in modern["message"]) == (-32603, True)
    assert relayed_error("tools/call", error, from_modern=False, to_modern=False) == error
