"""The official client agrees that the samples speak MCP."""

from contextlib import ExitStack

import pytest
import trio
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client

from narya.testing import http_sample_server, sample_server

pytestmark = pytest.mark.filterwarnings("ignore:resources/subscribe is removed")


@pytest.fixture
def connect():
    def target(transport, **options):
        if transport == "stdio":
            return StdioServerParameters(**sample_server(**options))
        if transport == "sse":
            return sse_client(stack.enter_context(http_sample_server("sse", **options)).url)
        return stack.enter_context(http_sample_server(replies=transport.removeprefix("http-"), **options)).url

    with ExitStack() as stack:
        yield target


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"answer": params.message.upper()})


async def sample(context, params):
    return types.CreateMessageResult(role="assistant", content=types.TextContent(text="hi"), model="m")


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///work")])


@pytest.mark.parametrize(
    ("transport", "revision"),
    [
        ("stdio", "2024-11-05"),
        ("stdio", "2025-11-25"),
        ("stdio", "2026-07-28"),
        ("http-json", "2025-03-26"),
        ("http-sse", "2025-11-25"),
        ("http-json", "2026-07-28"),
        ("http-sse", "2026-07-28"),
        ("sse", "2024-11-05"),
    ],
)
async def test_every_feature_works_with_the_official_client(connect, transport, revision):
    notices, progress = [], []

    async def on_message(message):
        notices.append(getattr(message, "method", message))

    async def on_progress(done, total, message):
        progress.append(done)

    async with Client(
        connect(transport, revisions=[revision], instructions="Be kind."),
        elicitation_callback=elicit,
        sampling_callback=sample,
        list_roots_callback=list_roots,
        message_handler=on_message,
        log_level="info",
    ) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            return result.structured_content or result.content[0].text

        assert (client.protocol_version, client.instructions) == (revision, "Be kind.")
        assert "echo" in [tool.name for tool in (await client.list_tools()).tools]
        assert await call("add", a=1, b=2) == "3"
        assert (await client.call_tool("echo", {"text": 1})).is_error
        assert (await call("about"))["revision"] == revision
        asked = await client.call_tool("ask", {"message": "why"})
        if revision >= "2025-06-18":
            assert asked.structured_content["content"] == {"answer": "WHY"}
        else:  # These revisions have no elicitation, so the client refuses.
            assert asked.is_error
        assert (await call("sample", prompt="hello"))["model"] == "m"
        assert (await call("roots"))["roots"] == [{"uri": "file:///work"}]
        await call("sleep", seconds=0.05, progress_every=0.01)
        await call("log", text="note")

        assert "Ada" in (await client.get_prompt("greet", {"name": "Ada"})).messages[0].content.text
        completed = await client.complete(types.PromptReference(name="greet"), {"name": "name", "value": "G"})
        assert completed.completion.values == ["Grace"]
        uri = str((await client.list_resources()).resources[0].uri)
        assert len((await client.list_resource_templates()).resource_templates) == 1
        assert (await client.read_resource("sample://notes/tea")).contents[0].text == "A note about tea."

        expected = {"notifications/message"}
        if revision == "2026-07-28":
            async with client.listen(tools_list_changed=True, resource_subscriptions=[uri]) as changes:
                await call("add_tool", name="new")
                await call("touch", uri=uri)
                assert type(await anext(changes)).__name__ == "ToolsListChanged"
                assert (await anext(changes)).uri == uri
        else:
            await client.subscribe_resource(uri)
            await call("add_tool", name="new")
            await call("touch", uri=uri)
            expected |= {"notifications/tools/list_changed", "notifications/resources/updated"}
        assert await call("new", text="x") == {"tool": "new", "arguments": {"text": "x"}}
        with trio.fail_after(30):
            while not (progress and expected <= set(notices)):
                await trio.sleep(0.01)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http-json"])
async def test_a_slow_call_blocks_nothing_and_can_be_cancelled(connect, transport, mode):
    async def until_running(tools):
        with trio.fail_after(30):
            while (await client.call_tool("about")).structured_content["running"] != tools:
                await trio.sleep(0.01)

    async with Client(connect(transport), mode=mode) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "sleep", {"seconds": 600})
            await until_running(["sleep"])
            nursery.cancel_scope.cancel()
        await until_running([])
