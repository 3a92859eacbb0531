"""An agent for the client scenarios that the API cannot play. It reaches their server through the host."""

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from narya.wire import protocol


def connect(socket_path):
    return httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(uds=str(socket_path)), timeout=None)


def url_of(server):
    return f"http://localhost/v1/tool-servers/{server}/mcp"


async def fill_in(context, params):
    """Accepts a form as a person who changes nothing would."""
    fields = params.requested_schema["properties"]
    content = {name: field["default"] for name, field in fields.items() if "default" in field}
    return types.ElicitResult(action="accept", content=content)


async def sample(context, params):
    content = types.TextContent(type="text", text="text")
    return types.CreateMessageResult(role="assistant", content=content, model="none")


async def list_roots(context):
    return types.ListRootsResult(roots=[])


async def use_everything(socket_path, server):
    """Returns the text of each call that failed."""

    async def answer(context, params):
        # The suite looks for one call's state in another that is made while the question is open.
        if "test_mrtr_unrelated" in tools:
            results.append(await agent.call_tool("test_mrtr_unrelated", {}))
        return await fill_in(context, params)

    results = []
    http = connect(socket_path)
    transport = streamable_http_client(url_of(server), http_client=http)
    agent = Client(
        transport, elicitation_callback=answer, sampling_callback=sample, list_roots_callback=list_roots
    )
    async with http, agent:
        tools = [tool.name for tool in (await agent.list_tools()).tools]
        for name in tools:
            results.append(await agent.call_tool(name, {}))
        if agent.server_capabilities.resources:
            for resource in (await agent.list_resources()).resources:
                await agent.read_resource(resource.uri)
        if agent.server_capabilities.prompts:
            for prompt in (await agent.list_prompts()).prompts:
                await agent.get_prompt(prompt.name)
    return [result.content[0].text for result in results if result.is_error]


async def declare_capabilities(socket_path, server):
    """One request with every capability, for a server whose empty result the SDK's client would refuse."""
    method, revision = "prompts/list", protocol.MODERN_REVISIONS[-1]
    capabilities = {"elicitation": {}, "roots": {}, "sampling": {}}
    meta = {protocol.META_REVISION: revision, protocol.META_CAPABILITIES: capabilities}
    headers = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": revision,
        "Mcp-Method": method,
    }
    async with connect(socket_path) as http:
        request = protocol.request(1, method, {"_meta": meta})
        reply = (await http.post(url_of(server), content=request, headers=headers)).json()
    return [reply["error"]["message"]] if "error" in reply else []
