"""The streamable HTTP fronts, on the SDK's server transport. They are loaded by their first request."""

import json
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from math import inf
from typing import Any

import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError

from narya import limits
from narya.gateway.agent import Agent
from narya.gateway.bypass import Bypass
from narya.gateway.gateway import Gateway
from narya.wire import protocol
from narya.wire.codec import (
    MalformedError,
    Message,
    Raw,
    decode,
    decode_messages,
    encode,
    on_one_line,
)

_LOCAL_HOSTS = [host + port for host in ("localhost", "127.0.0.1", "[::1]") for port in ("", ":*")]
_IDLE_SESSION_SECONDS = 30 * 60
_MOST_SESSIONS = 10_000
_SECURITY = TransportSecuritySettings(
    allowed_hosts=_LOCAL_HOSTS,
    allowed_origins=[f"{scheme}://{host}" for scheme in ("http", "https") for host in _LOCAL_HOSTS],
)
# What is not read of one stream. Past it, notices are dropped; a reply or a question never is.
_LONGEST_BACKLOG = 1000


class HttpFront:
    """The SDK keeps the sessions and checks the headers. Every message then goes to our one router."""

    def __init__(self, gateway: Gateway, server: str | None) -> None:
        self._gateway, self._server = gateway, server
        self._asking: dict[str, trio.CancelScope] = {}
        app = Server("narya", get_tool_input_schema=self._input_schema)
        app.middleware[:] = [self._relay]
        self.manager = StreamableHTTPSessionManager(
            app,
            security_settings=_SECURITY,
            max_request_body_size=limits.MESSAGE_BYTES,
            session_idle_timeout=_IDLE_SESSION_SECONDS,
            max_sessions=_MOST_SESSIONS,
        )

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        async with self.manager.run():
            task_status.started()
            await trio.sleep_forever()

    async def _relay(self, ctx: ServerRequestContext[Any, Any], call_next: Any) -> Any:
        if ctx.request_id is None:
            # The SDK turns a cancellation into the cancelling of this task.
            return None
        if ctx.protocol_version not in protocol.MODERN_REVISIONS:
            return await self._exchange(self._session_agent(ctx.session._connection), ctx)
        if ctx.method == "initialize":
            # To the router it opens an older session, and a modern request over HTTP has none to open.
            raise MCPError(protocol.METHOD_NOT_FOUND, "Method not found: initialize")
        with closing(self._gateway.connect(None, server=self._server)) as agent:
            return await self._exchange(agent, ctx)

    def _input_schema(self, tool: str) -> Mapping[str, Any] | None:
        """What the SDK checks a call's `Mcp-Param-*` headers against."""
        with closing(self._gateway.connect(None, server=self._server)) as agent:
            return _input_schemas(bytes(agent.view.tools(is_modern=True))).get(tool)

    def _session_agent(self, connection: Any) -> Agent:
        if "agent" not in connection.state:
            outbox, unsent = trio.open_memory_channel[bytes](inf)

            async def forward() -> None:
                async for text in unsent:
                    await self._pass_on(agent, _for_the_sdk(text), connection)

            def send(message: bytes) -> None:
                if outbox.statistics().current_buffer_used < _LONGEST_BACKLOG:
                    outbox.send_nowait(message)

            agent = connection.state["agent"] = self._gateway.connect(send, server=self._server)
            connection.exit_stack.callback(outbox.close)
            connection.exit_stack.callback(agent.close)
            self._gateway.tasks.start_soon(forward)
        agent = connection.state["agent"]
        assert isinstance(agent, Agent)
        return agent

    async def _exchange(self, agent: Agent, ctx: ServerRequestContext[Any, Any]) -> dict[str, Any]:
        stream = ctx.session._request_outbound
        outbox, unsent = trio.open_memory_channel[bytes](inf)

        def send(message: bytes) -> None:
            if outbox.statistics().current_buffer_used < _LONGEST_BACKLOG or not protocol.is_notification(
                message
            ):
                outbox.send_nowait(message)

        assert ctx.request
        bypass = Bypass.of(ctx.request.scope)
        request = _as_it_was_sent(bypass.take_body())
        agent.receive(request, send)
        try:
            while "method" in (message := _for_the_sdk(bypass.reply_for_the_sdk(await unsent.receive()))):
                await self._pass_on(agent, message, stream)
        finally:
            if request.id is not None:
                agent.cancel(request.id)
        if "error" in message:
            raise MCPError(
                message["error"]["code"], message["error"]["message"], message["error"].get("data")
            )
        return dict(message["result"])

    async def _pass_on(self, agent: Agent, message: Mapping[str, Any], stream: Any) -> None:
        if "id" in message:
            # Not a child of the request, since the question may be about another of the agent's calls.
            self._asking[message["id"]] = trio.CancelScope()
            self._gateway.tasks.start_soon(self._ask, agent, message, stream)
        elif message["method"] != "notifications/cancelled":
            await stream.notify(message["method"], message["params"])
        elif asking := self._asking.get(message["params"]["requestId"]):
            asking.cancel()  # The SDK tells the agent, under the id that it gave the question.

    async def _ask(self, agent: Agent, question: Mapping[str, Any], stream: Any) -> None:
        reply = Message(
            "2.0", question["id"], error={"code": protocol.INTERNAL_ERROR, "message": "No answer."}
        )
        try:
            with self._asking[question["id"]]:
                result = await stream.send_raw_request(question["method"], question["params"])
                reply = Message("2.0", question["id"], result=Raw(encode(result)))
        except MCPError as error:
            reply.error = error.error.model_dump(exclude_none=True)
        except Exception:
            self._gateway.log.exception("Unexpected error in asking an agent")
        del self._asking[question["id"]]
        agent.receive(reply, lambda _: None)


@lru_cache(maxsize=8)
def _input_schemas(tools: bytes) -> Mapping[str, Mapping[str, Any]]:
    return {tool["name"]: protocol.as_object(tool.get("inputSchema")) for tool in decode(tools)}


def _as_it_was_sent(body: bytes) -> Message:
    """From the body, because what the SDK decoded has lost the spelling of its numbers."""
    try:
        return decode_messages(on_one_line(body), allow_nan=False)[0]
    except MalformedError as error:
        raise MCPError(protocol.INVALID_REQUEST, f"Refused: {error}") from None


def _for_the_sdk(text: bytes) -> Any:
    message = decode(text)
    if b"\\ud" in text or b"\\uD" in text:
        # The SDK cannot write a lone surrogate.
        return decode(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
    return message
