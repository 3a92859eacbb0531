"""Agents for tests: a raw one that speaks either era to a `narya mcp` process, and the official client."""

import itertools
import json
from contextlib import asynccontextmanager
from subprocess import PIPE

import httpx2
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from narya.testing import sample_server
from tests.support import NARYA, PATIENCE, eventually

OLDER, MODERN = "2025-11-25", "2026-07-28"
ERAS = [OLDER, MODERN]
META = "io.modelcontextprotocol/"
FIXED = {"find_tools", "call_tool", "call_read_only_tool"}
TOOLS_CHANGED = "notifications/tools/list_changed"
UPDATED = "notifications/resources/updated"


def server_of(era, **options):
    return sample_server(revisions=[era], **options)


class RawAgent:
    """It reads only when asked to. `inbox` has what has been read and not yet taken."""

    def __init__(self, process, era, capabilities):
        self.process, self.era, self.capabilities = process, era, capabilities
        self.inbox, self.log_level, self.greeting = [], None, None
        self._ids, self._unread = itertools.count(1), b""

    async def write(self, line):
        await self.process.stdin.send_all(line + b"\n")

    async def post(self, **message):
        await self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def request(self, method, params=None, *, request_id=None, meta=None):
        meta = dict(meta or {})
        if self.era == MODERN:
            meta |= {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
            meta |= {META + "logLevel": self.log_level} if self.log_level else {}
        params = {**(params or {}), **({"_meta": meta} if meta else {})}
        return {"jsonrpc": "2.0", "id": request_id or next(self._ids), "method": method, "params": params}

    async def send(self, method, params=None, **options):
        request = self.request(method, params, **options)
        await self.post(**request)
        return request["id"]

    async def take(self, wanted):
        with trio.fail_after(PATIENCE):
            while (found := next(filter(wanted, self.inbox), None)) is None:
                chunk = await self.process.stdout.receive_some(1 << 20)
                assert chunk, "the bridge ended"
                *lines, self._unread = (self._unread + chunk).split(b"\n")
                self.inbox += map(json.loads, lines)
        self.inbox.remove(found)
        return found

    async def reply_to(self, request_id):
        return await self.take(lambda message: "method" not in message and message["id"] == request_id)

    async def notice(self, method):
        return (await self.take(lambda message: message.get("method") == method)).get("params")

    async def ask(self, method, params=None, **options):
        return await self.reply_to(await self.send(method, params, **options))

    async def result(self, method, params=None, **options):
        reply = await self.ask(method, params, **options)
        assert "result" in reply, reply
        return reply["result"]

    async def begin(self, name, arguments=None, **options):
        return await self.send("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    async def call(self, name, arguments=None, **options):
        return await self.result("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    async def call_and_answer(self, name, arguments, *answers):
        """Call a tool that asks a question for each answer. Returns the last question and the result."""
        params = {"name": name, "arguments": arguments}
        if self.era == MODERN:
            result = await self.result("tools/call", params)
            for answer in answers:
                ((key, question),) = result["inputRequests"].items()
                again = {"requestState": result["requestState"], "inputResponses": {key: answer}}
                result = await self.result("tools/call", params | again)
            return question, result
        call = await self.send("tools/call", params)
        for answer in answers:
            question = await self.take(lambda message: "method" in message and "id" in message)
            await self.post(id=question["id"], result=answer)
        return question, (await self.reply_to(call))["result"]

    async def cancel(self, request_id):
        await self.post(method="notifications/cancelled", params={"requestId": request_id})

    async def tools(self):
        return {tool["name"]: tool for tool in (await self.result("tools/list"))["tools"]}

    async def about(self, server):
        return (await self.call(f"{server}__about"))["structuredContent"]

    async def sees_running(self, server, count):
        async def holds():
            return len((await self.about(server))["running"]) == count

        await eventually(holds)

    async def set_log_level(self, level):
        self.log_level = level
        if self.era != MODERN:
            await self.result("logging/setLevel", {"level": level})

    async def listen(self, *uris):
        """Hear of changed tools and prompts, and of updates to these resources."""
        if self.era != MODERN:
            for uri in uris:
                await self.result("resources/subscribe", {"uri": uri})
            return None
        wanted = {"toolsListChanged": True, "promptsListChanged": True, "resourceSubscriptions": uris}
        stream = await self.send("subscriptions/listen", {"notifications": wanted})
        await self.notice("notifications/subscriptions/acknowledged")
        return stream

    async def heard(self, method):
        """The notices of one kind that the host had sent before now."""
        await self.result("server/discover" if self.era == MODERN else "ping")
        return [message.get("params") for message in self.inbox if message.get("method") == method]

    async def open(self):
        if self.era == MODERN:
            self.greeting = await self.result("server/discover")
            return
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": self.era, "capabilities": self.capabilities, "clientInfo": client}
        self.greeting = await self.result("initialize", hello)
        await self.post(method="notifications/initialized")


@asynccontextmanager
async def bridged(home, *args, era=OLDER, can=(), cwd=None, env=None):
    """`home` is a path, or an embedded host."""
    path = home.home.path if hasattr(home, "client") else home
    process = await trio.lowlevel.open_process(
        [*NARYA, "--home", path, "mcp", *args], stdin=PIPE, stdout=PIPE, cwd=cwd, env=env
    )
    try:
        agent = RawAgent(process, era, {name: {} for name in can})
        await agent.open()
        yield agent
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdin.aclose()
            await process.stdout.aclose()


def on_socket(socket):
    transport = httpx2.AsyncHTTPTransport(uds=str(socket), verify=False)
    return httpx2.AsyncClient(transport=transport, base_url="http://localhost", timeout=PATIENCE)


@asynccontextmanager
async def over_http(socket, server=None, *, era=OLDER, **options):
    path = f"/v1/tool-servers/{server}/mcp" if server else "/v1/mcp"
    async with on_socket(socket) as http:
        transport = streamable_http_client(f"http://localhost{path}", http_client=http)
        async with Client(transport, mode="auto" if era == MODERN else "legacy", **options) as client:
            assert client.protocol_version == era
            yield client
