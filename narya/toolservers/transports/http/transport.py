"""Streamable HTTP and HTTP+SSE. Each message is one POST, in a task of its own.

Only a host with a remote server imports this.
"""

from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from math import inf
from typing import Any, Literal, NamedTuple

import httpx2
import trio

from narya._util import limits
from narya.config.types import HttpTarget
from narya.home.logs import LogFile
from narya.model import TransportKind
from narya.tools.source import Tool
from narya.toolservers.protocol.connection import Connection
from narya.toolservers.protocol.faults import Declined, Fault, StaleSession
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.transports.http.client import ServerClient, read_whole
from narya.toolservers.transports.http.faults import (
    json_body,
    network_fault,
    status_fault,
)
from narya.toolservers.transports.http.lost_session import check_session, may_mean_lost_session
from narya.toolservers.transports.http.streams import (
    EventReader,
    follow_notices,
    follow_sse,
    is_event_stream,
    resume,
)
from narya.wire import protocol
from narya.wire.codec import MalformedError, Message, TooDeepError, decode, decode_messages, on_one_line
from narya.wire.headers import REVISION, SESSION, Mirrored, mirrored_arguments, routing_headers

_CLOSE_WAIT = 1
_DELIVERY_WAIT = 300
# A connection can be used again only if its response is read to the end, which need not ever come.
_WAIT_FOR_END = 0.1
_POST_HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


class _Request(NamedTuple):
    method: str
    scope: trio.CancelScope


class HttpTransport:
    pid: int | None = None

    def __init__(
        self, remote: HttpTarget, kind: Literal["http", "sse"], log: LogFile, sign_in: SignIn | None
    ) -> None:
        self.kind: TransportKind = kind
        self._remote, self._log, self._sign_in = remote, log, sign_in
        self._outbox, self._unsent = trio.open_memory_channel[tuple[bytes, Message]](inf)
        # Keyed by the id as text, since some servers hand a numeric id back as a string.
        self._unanswered: dict[str, _Request] = {}
        self._mirrored: dict[str, Mirrored] = {}
        self._session: dict[str, str] = {}
        self._unsent_replies = 0

    def send(self, body: bytes) -> None:
        message = _envelope(body)
        if message.method is None:
            self._unsent_replies += _backlog_size(body)
            if self._unsent_replies > limits.MESSAGE_BYTES:
                self._connection.close(Fault(limits.REPLIES_UNREAD))
                return
        elif message.id is not None:
            self._unanswered[str(message.id)] = _Request(message.method, trio.CancelScope())
        elif message.method == "notifications/cancelled" and message.params:
            self.abandon(decode(message.params["requestId"]))
            # A modern server takes the closed stream as the cancellation.
            if self._connection.is_modern:
                return
        self._outbox.send_nowait((body, message))

    def abandon(self, request_id: int) -> None:
        """Close a request's connection, which the server might hold for ever."""
        if request := self._unanswered.pop(str(request_id), None):
            request.scope.cancel()

    def admit(self, tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
        """A modern server may ask for arguments to be mirrored in headers."""
        if not self._connection.is_modern:
            return tools
        self._mirrored = {}
        for name, tool in tools.items():
            try:
                self._mirrored[name] = mirrored_arguments(tool.definition["inputSchema"])
            except ValueError as mistake:
                self._log.write(f'[narya] left out "{name}": {mistake}\n')
        return {name: tools[name] for name in self._mirrored}

    async def run(self, connection: Connection) -> None:
        self._connection, connection.on_forget = connection, self.abandon
        try:
            self._client = ServerClient(self._remote, self._sign_in)
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            connection.close(Fault(f"cannot use the url, or the proxy or CA variables: {error}"))
            return
        try:
            async with trio.open_nursery() as self._nursery:
                start_soon: Callable[..., None] = self._nursery.start_soon
                start_posting = partial(start_soon, self._post_all)
                if self.kind == "sse":
                    connection.close(await follow_sse(self._client, start_posting, self._on_event))
                    self._nursery.cancel_scope.cancel()
                else:
                    start_posting(self._client.url)
        finally:
            with trio.move_on_after(_CLOSE_WAIT, shield=True):
                await self._end_session()
            with trio.move_on_after(_CLOSE_WAIT, shield=True):
                await self._client.aclose()

    @property
    def _session_headers(self) -> dict[str, str]:
        revision = self._connection.revision
        return {**self._session, REVISION: revision} if revision else self._session

    async def _end_session(self) -> None:
        if self._session:
            try:
                await (await self._client.send("DELETE", self._client.url, self._session_headers)).aclose()
            except Fault as fault:
                self._log.write(f"[narya] could not end the session: {fault.cause}\n")

    # Sending.

    async def _post_all(self, endpoint: httpx2.URL) -> None:
        self._endpoint = endpoint
        async for body, message in self._unsent:
            if message.method == "notifications/initialized":
                # A server may refuse any request that overtakes this.
                await self._deliver(body, message)
                if self.kind == "http":
                    stream = (self._client, EventReader(self._on_event), self._session_headers)
                    self._nursery.start_soon(follow_notices, *stream, self._connection, self._log)
            elif message.method is None or message.id is None:
                self._nursery.start_soon(self._deliver, body, message)
            else:
                self._nursery.start_soon(self._request, body, message)

    async def _post(self, body: bytes, message: Message) -> httpx2.Response:
        routing = routing_headers(message.method or "", message.params or {}, self._mirrored)
        headers = {**_POST_HEADERS, **self._session_headers, **routing}
        return await self._client.send("POST", self._endpoint, headers, body)

    async def _deliver(self, body: bytes, message: Message) -> None:
        """Post a notification, or an answer to the server. Nobody waits for it, so a failure is logged."""
        try:
            with trio.fail_after(_DELIVERY_WAIT):
                await _expect_acceptance(await self._post(body, message))
        except (Fault, trio.TooSlowError) as error:
            cause = str(error) or f"no reply within {_DELIVERY_WAIT} s"
            self._log.write(f"[narya] could not deliver {message.method or 'an answer'}: {cause}\n")
        if message.method is None:
            self._unsent_replies -= _backlog_size(body)

    async def _request(self, body: bytes, message: Message) -> None:
        if (request := self._unanswered.get(str(message.id))) is None:
            return
        try:
            with request.scope:
                if message.method == "subscriptions/listen":
                    await self._client.proved_concurrent.wait()
                response = await self._post(body, message)
                if self.kind == "sse":
                    await _expect_acceptance(response)
                else:
                    await self._read_reply(response, message)
        except httpx2.RequestError as error:
            self._fail(message.id, network_fault(error, self._endpoint))
        except Fault as fault:
            self._fail(message.id, fault)
        except MalformedError as error:
            self._fail(message.id, Declined(f"its headers cannot be made: {error}"))

    # Receiving.

    async def _read_reply(self, response: httpx2.Response, request: Message) -> None:
        if not response.is_success:
            fault = status_fault(response)
            if not isinstance(fault, StaleSession) and self._holds_reply(response, request):
                self._receive(response.content, request.id)
            raise fault
        if request.method == "initialize" and (session := response.headers.get(SESSION)):
            self._session = {SESSION: session}
        if is_event_stream(response):
            await self._read_stream(response, request.id)
            return
        async with aclosing(response):
            self._receive(await read_whole(response), request.id)
        if str(request.id) in self._unanswered:
            raise Fault("the server's answer holds no reply")

    def _holds_reply(self, response: httpx2.Response, request: Message) -> bool:
        """Whether an HTTP error is the server's own JSON-RPC error, and so proves that it is alive."""
        body = json_body(response) if response.status_code in (400, 404) else {}
        error = protocol.as_object(body.get("error"))
        return "code" in error and (
            body.get("id") == request.id
            or error["code"] in (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_REVISION)
            or may_mean_lost_session(self._connection, error)
        )

    async def _read_stream(self, response: httpx2.Response, request_id: Any) -> None:
        events = EventReader(partial(self._on_event, related_id=request_id))
        while True:
            async with aclosing(response):
                error = await events.read(response)
            if str(request_id) not in self._unanswered:
                return
            if not events.last_id:
                raise error or Fault("its stream ended without a reply")
            response = await resume(self._client, events, self._session_headers)

    def _on_event(self, kind: str, data: bytes, related_id: Any = None) -> None:
        if kind == "message":
            self._receive(data, related_id)

    def _receive(self, text: bytes, related_id: Any) -> None:
        """`related_id` is the request whose response carried the text. What is not JSON-RPC is skipped."""
        try:
            messages = decode_messages(on_one_line(text))
        except TooDeepError as error:
            if related_id is None and error.message and error.message.method is None:
                related_id = error.message.id
            if related_id is None:
                self._connection.close(Fault(str(error)))
            else:
                self._fail(related_id, Fault(str(error)))
            return
        except MalformedError:
            return
        for message in messages:
            if message.method is not None:
                self._connection.receive(message, related_id)
                continue
            # A server that could not read a request's id answers with null, or with a word of its own.
            if related_id is not None and len(messages) == 1 and not str(message.id).isdecimal():
                message.id = related_id
            self._on_reply(message)

    def _on_reply(self, reply: Message) -> None:
        if request := self._unanswered.pop(str(reply.id), None):
            request.scope.deadline = trio.current_time() + _WAIT_FOR_END
        if request and reply.error and may_mean_lost_session(self._connection, reply.error):
            self._nursery.start_soon(check_session, self._connection, request.method, reply)
        else:
            self._connection.receive(reply)

    def _fail(self, request_id: Any, fault: Fault) -> None:
        if request := self._unanswered.pop(str(request_id), None):
            request.scope.cancel()
            self._connection.fail(request_id, fault)


def _envelope(body: bytes) -> Message:
    try:
        return decode_messages(body)[0]
    except TooDeepError as error:
        # Arguments at the limit of nesting are past it once they are inside a message.
        if error.message is None:
            raise
        return error.message


async def _expect_acceptance(response: httpx2.Response) -> None:
    if not response.is_success:
        raise status_fault(response)
    async with aclosing(response):
        with trio.move_on_after(_WAIT_FOR_END), suppress(httpx2.RequestError):
            await read_whole(response)


def _backlog_size(reply: bytes) -> int:
    """What a reply counts for. Each holds a task and a connection, so at most a thousand may wait."""
    return max(len(reply), limits.MESSAGE_BYTES // 1000)
