"""Streamable HTTP and HTTP+SSE, on the SDK's transports. Only a host with a remote server imports this."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from math import inf
from typing import Any, Literal

import httpx2
import trio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared._httpx_utils import stream_within_origin
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import JSONRPCError, JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse

from narya import limits
from narya.config.types import Remote
from narya.errors import first_cause
from narya.logs import LogFile
from narya.model import TransportKind
from narya.toolservers.connection import Connection
from narya.toolservers.faults import Fault, StaleSession
from narya.toolservers.http_client import (
    OUTGOING,
    Outgoing,
    ServerClient,
    network_fault,
    status_fault,
)
from narya.toolservers.http_notices import NoticeStream
from narya.toolservers.http_replies import RequestFailedError, unwrap
from narya.toolservers.signin.authorizer import Authorizer
from narya.toolservers.tools import Tool
from narya.wire import protocol
from narya.wire.codec import (
    MalformedError,
    Message,
    TooDeepError,
    decode,
    decode_fields,
    decode_messages,
    on_one_line,
)

# With no handler, the SDK's tracebacks for faults that we report ourselves would go to stderr.
logging.getLogger("mcp").addHandler(logging.NullHandler())

_CLOSE_WAIT = 1
_DELIVERY_WAIT = 300
_INITIALIZED = "notifications/initialized"
_STAND_IN = Outgoing(b"", None, detach=lambda _: None)


class HttpTransport:
    pid: int | None = None

    def __init__(
        self, remote: Remote, kind: Literal["http", "sse"], log: LogFile, authorizer: Authorizer | None
    ) -> None:
        self.kind: TransportKind = kind
        self._remote, self._log, self._authorizer = remote, log, authorizer
        self._outbox, self._unsent = trio.open_memory_channel[bytes](inf)
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}
        self._session: dict[str, str] = {}
        self._unsent_replies = 0

    def send(self, message: bytes) -> None:
        if protocol.is_reply(message):
            self._unsent_replies += _weight(message)
            if self._unsent_replies > limits.MESSAGE_BYTES:
                self._connection.close(Fault(limits.REPLIES_UNREAD))
                return
        self._outbox.send_nowait(message)

    def admit(self, tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
        """A modern server may ask for arguments to be mirrored in headers."""
        if not self._connection.is_modern:
            return tools
        self._mirrored = {}
        for name, tool in tools.items():
            if mistake := inbound.find_invalid_x_mcp_header(tool.definition["inputSchema"]):
                self._log.write(f'[narya] left out "{name}": {mistake}\n')
            else:
                self._mirrored[name] = inbound.x_mcp_header_map(tool.definition["inputSchema"])
        return {name: tools[name] for name in self._mirrored}

    async def run(self, connection: Connection) -> None:
        self._connection = connection
        client = ServerClient(self._remote.headers, self._authorizer, is_sse=self.kind == "sse")
        try:
            async with self._open(client) as (incoming, outgoing), trio.open_nursery() as nursery:
                nursery.start_soon(self._post_all, client, outgoing, nursery)
                async for item in incoming:
                    if isinstance(item, httpx2.RequestError | RequestFailedError):
                        raise item
                    posted = incoming.last_context and incoming.last_context.get(OUTGOING)
                    if isinstance(item, SessionMessage) and posted is not _STAND_IN:
                        self._deliver(item, posted.request_id if posted else None)
                connection.close(Fault("the server closed the event stream"))
                nursery.cancel_scope.cancel()
        except Exception as error:
            connection.close(as_fault(first_cause(error)))

    @asynccontextmanager
    async def _open(self, client: ServerClient) -> AsyncIterator[Any]:
        # The client bounds each event, before wrapping makes it larger.
        url = self._remote.url
        if self.kind == "sse":
            factory: Any = lambda **_: client  # noqa: E731
            async with sse_client(url, httpx_client_factory=factory, max_sse_event_size=None) as streams:
                yield streams
            return
        client.event_hooks["response"].append(self._note_session)
        async with client:
            try:
                async with streamable_http_client(
                    url,
                    http_client=client,
                    terminate_on_close=False,
                    max_sse_event_size=None,
                    keep_open_on_network_error=True,
                ) as streams:
                    yield streams
            finally:
                if self._session:
                    await self._end_session(client)

    async def _note_session(self, response: httpx2.Response) -> None:
        posted = OUTGOING.get(None)
        if posted and posted.method == "initialize" and "mcp-session-id" in response.headers:
            self._session = {"mcp-session-id": response.headers["mcp-session-id"]}

    @property
    def _session_headers(self) -> dict[str, str]:
        return {**self._session, inbound.MCP_PROTOCOL_VERSION_HEADER: self._connection.revision or ""}

    async def _end_session(self, client: ServerClient) -> None:
        """The SDK would do this too, but would wait 5 s on a silent server."""
        with trio.move_on_after(_CLOSE_WAIT, shield=True):
            try:
                await client.delete(self._remote.url, headers=self._session_headers)
            except Exception as error:
                self._log.write(f"[narya] could not end the session: {as_fault(error).cause}\n")

    async def _post_all(self, client: ServerClient, outgoing: Any, nursery: trio.Nursery) -> None:
        def detach(request: httpx2.Request) -> None:
            nursery.start_soon(self._post_aside, client, outgoing, request)

        async for body in self._unsent:
            (message,) = decode_messages(body)
            request_id = message.id if message.method else None
            # The SDK posts nothing more until a notification or an answer is accepted. One is worth that.
            is_aside = request_id is None and message.method != _INITIALIZED
            OUTGOING.set(Outgoing(body, request_id, message.method, detach if is_aside else None))
            metadata = ClientMessageMetadata(headers=self._headers(message))
            await outgoing.send(SessionMessage(_envelope(message), metadata))
            if message.method == _INITIALIZED and self.kind == "http":
                notices = NoticeStream(self._on_gap_ended, self._on_notice, self._log.write)
                nursery.start_soon(notices.follow, client, self._remote.url, self._session_headers)

    def _on_gap_ended(self) -> None:
        self._connection.gap_ended.set()

    def _on_notice(self, text: str) -> None:
        try:
            messages = decode_messages(on_one_line(text.encode()))
        except TooDeepError as error:
            self._connection.close(Fault(str(error)))
        except MalformedError:
            pass
        else:
            for message in messages:
                self._connection.receive(message)

    async def _post_aside(self, client: ServerClient, outgoing: Any, request: httpx2.Request) -> None:
        (message,) = decode_messages(request.content)
        if cause := await _try_to_post(client, request):
            self._log.write(f"[narya] could not deliver {message.method or 'an answer'}: {cause}\n")
        if message.method is None:
            self._unsent_replies -= _weight(request.content)
        if message.method == "notifications/cancelled" and message.params and self.kind == "http":
            # An older server need never end a cancelled request's POST, and the SDK ends it only when its id
            # is used again. So it is, by a request that is never posted.
            OUTGOING.set(_STAND_IN)
            again = JSONRPCRequest(jsonrpc="2.0", id=decode(message.params["requestId"]), method="ping")
            await outgoing.send(SessionMessage(again))

    def _headers(self, message: Message) -> dict[str, str]:
        params = message.params or {}
        meta = decode_fields(params["_meta"]) if "_meta" in params else {}
        if protocol.META_REVISION not in meta or not message.method:
            revision = self._connection.revision
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: revision} if revision else {}
        headers = {
            inbound.MCP_PROTOCOL_VERSION_HEADER: decode(meta[protocol.META_REVISION]),
            inbound.MCP_METHOD_HEADER: message.method,
        }
        if (key := inbound.NAME_BEARING_METHODS.get(message.method, "")) in params:
            name = decode(params[key])
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if message.method == "tools/call" and self._mirrored.get(name) and "arguments" in params:
                headers |= inbound.mcp_param_headers(self._mirrored[name], decode(params["arguments"]))
        return headers

    def _deliver(self, item: SessionMessage, related_id: Any) -> None:
        received = item.message
        if text := unwrap(received):
            self._receive(text, getattr(received, "id", None), related_id)
            return
        # All that the server wrote is wrapped, so this is an error that the SDK made up.
        assert isinstance(received, JSONRPCError)
        cause = getattr(item.metadata, "cause", None)
        fault = as_fault(cause) if cause else Fault(received.error.message)
        # Only the POST can prove that a request did not run. A failure to resume its stream cannot.
        self._connection.fail(
            received.id, fault if isinstance(cause, PerRequestError) else Fault(fault.cause)
        )

    def _receive(self, text: bytes, answered_id: Any, related_id: Any) -> None:
        try:
            messages = decode_messages(text)
        except MalformedError as error:
            if answered_id is None:
                self._connection.close(Fault(str(error)))
            else:
                self._connection.fail(answered_id, Fault(str(error)))
            return
        if len(messages) == 1 and messages[0].method is None:
            messages[0].id = answered_id
        for message in messages:
            self._connection.receive(message, related_id)


async def _try_to_post(client: ServerClient, request: httpx2.Request) -> str | None:
    """The cause, if it fails."""
    OUTGOING.set(Outgoing(request.content, None))
    sent: Any = {"content": request.content, "headers": request.headers, "extensions": request.extensions}
    with trio.move_on_after(_DELIVERY_WAIT):
        try:
            async with stream_within_origin(client, "POST", str(request.url), **sent) as response:
                response.raise_for_status()
        except Exception as error:
            return as_fault(error).cause
        return None
    return f"no reply within {_DELIVERY_WAIT} s"


def _weight(reply: bytes) -> int:
    """Each has a task and a connection until it is accepted, so only a thousand may wait."""
    return max(len(reply), limits.MESSAGE_BYTES // 1000)


def _envelope(message: Message) -> JSONRPCMessage:
    """As much of a message as the SDK acts on."""
    if message.method is None:
        assert message.id is not None
        # With any other result, the SDK aborts every agent's calls if it sees this POST fail.
        return JSONRPCResponse(jsonrpc="2.0", id=message.id, result={})
    if message.id is not None:
        return JSONRPCRequest(jsonrpc="2.0", id=message.id, method=message.method)
    if message.method == _INITIALIZED:
        # By its own name, it would have the SDK open a second stream of notices.
        return JSONRPCNotification(jsonrpc="2.0", method="narya/initialized")
    params = {key: decode(value) for key, value in (message.params or {}).items()}
    return JSONRPCNotification(jsonrpc="2.0", method=message.method, params=params)


def as_fault(error: BaseException) -> Fault:
    if isinstance(error, RequestFailedError):
        return error.fault
    if isinstance(error, SessionNotFoundError):
        return StaleSession("the session expired (HTTP 404 Not Found)")
    if isinstance(error, httpx2.HTTPStatusError):
        return status_fault(error.response)
    if isinstance(error, httpx2.RequestError) and not isinstance(error, httpx2.SSEError):
        return network_fault(error)
    return Fault(str(error) or type(error).__name__)
