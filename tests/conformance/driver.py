"""The client that the suite runs: a real host, a person with a browser, and a script or an agent.

They use only the config and the host's socket, so all that the suite sees is the host's work.
"""

import json
import os
import sys

import httpx2
import trio

import narya
from narya.model import Status

SERVER = "scenario"
# The suite expects this client ID. It is only a name, and nothing is there to fetch.
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"
SAMPLE_VALUES = {"boolean": True, "integer": 2, "number": 2, "string": "text"}
POLL = 0.1
# The API answers no question, declares no capability, and has no prompts or resources.
FOR_AN_AGENT = {
    "elicitation-sep1034-client-defaults",
    "http-standard-headers",
    "request-metadata",
    "sep-2322-client-request-state",
}


def stay_on_loopback(event, arguments):
    """Ends the process before the host or the browser can look up or reach any other machine."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if os.fsdecode(host) not in ("localhost", "127.0.0.1", "::1"):
        print(f"Refused to reach {host!r}, which is not loopback.", file=sys.stderr, flush=True)
        os._exit(2)


def server_entry(url, scenario, context):
    oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if scenario == "auth/basic-cimd":
        oauth["client_metadata_url"] = CLIENT_METADATA_URL
    if scenario == "auth/client-credentials-basic":
        oauth["grant"] = "client_credentials"
    return {"url": url, "oauth": oauth} if oauth else {"url": url}


async def play_the_person(client):
    opened = set()
    async with httpx2.AsyncClient(follow_redirects=True, timeout=None) as browser:
        while True:
            for sign_in in (await client.host()).sign_ins:
                if sign_in.url not in opened:
                    opened.add(sign_in.url)
                    await browser.get(sign_in.url)
            await trio.sleep(POLL)


def sample_call(tool):
    schema = tool.definition["inputSchema"]
    types = {name: schema["properties"][name].get("type") for name in schema.get("required", ())}
    return {"name": tool.name, "arguments": {name: SAMPLE_VALUES.get(kind) for name, kind in types.items()}}


async def calls_to_make(client, scenario, context):
    if scenario == "json-schema-ref-no-deref":
        # Its server lists a tool, and has no tools/call.
        return []
    return context.get("toolCalls") or map(sample_call, (await client.tools(server=SERVER)).items)


async def use_the_server(host, scenario, context):
    """Returns what went wrong, in the host's words."""
    client = host.client
    while (health := await client.tool_server(SERVER)).status is not Status.CONNECTED:
        if health.status is Status.DOWN:
            return [health.last_error]
        await trio.sleep(POLL)
    if scenario in FOR_AN_AGENT:
        # Here, because the SDK's client takes longer to import than most scenarios take to run.
        from tests.conformance.agent import declare_capabilities, use_everything

        play = declare_capabilities if scenario == "request-metadata" else use_everything
        return await play(host.home.socket, SERVER)
    failures = []
    for call in await calls_to_make(client, scenario, context):
        try:
            await client.call(SERVER, call["name"], call["arguments"])
        except narya.NaryaError as error:
            failures.append(error.message)
    return failures


async def main(url):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    config = {"host": {"ping_timeout": 20}, "servers": {SERVER: server_entry(url, scenario, context)}}
    async with narya.open_host(config=config) as host, trio.open_nursery() as nursery:
        nursery.start_soon(play_the_person, host.client)
        failures = await use_the_server(host, scenario, context)
        nursery.cancel_scope.cancel()
    print(json.dumps(failures))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    sys.exit(trio.run(main, sys.argv[1]))
