"""The streamable HTTP and HTTP+SSE transports."""

import base64
import json
import os
import socketserver
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from email.message import Message
from urllib.parse import urlsplit

from . import protocol
from .http_exchange import Exchange, Outbox, Outgoing, SharedOutbox
from .protocol import INVALID_REQUEST, STATELESS_REVISION, Json, McpSession, RpcError, decode
from .server import Server

_SESSION_HEADER = "Mcp-Session-Id"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class _RefusedError(Exception):
    """The request ends at the HTTP layer, and never reaches the protocol core."""

    def __init__(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.status, self.body, self.headers = status, body, headers


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, core: Server) -> None:
        streamable = core.settings.transport == "http"
        super().__init__(("127.0.0.1", core.settings.port), _Streamable if streamable else _Sse)
        self.core = core
        self.path = "/mcp" if streamable else "/sse"
        self.sessions: dict[str, McpSession] = {}
        self.proxy_answer: tuple[int, dict[str, str]] | None = None

    def open_session(self, session: McpSession) -> str:
        session_id = os.urandom(16).hex()
        self.sessions[session_id] = session
        self.core.sessions.add(session)
        return session_id

    def end_session(self, session_id: str) -> None:
        if session := self.sessions.pop(session_id, None):
            self.core.end(session)
            if isinstance(session.channel, Outbox):
                session.channel.queue.put(Outgoing("last", None))

    def forget_sessions(self) -> None:
        for session_id in list(self.sessions):
            self.end_session(session_id)

    def answer_with(self, status: int | None, headers: dict[str, str]) -> None:
        self.proxy_answer = None if status is None else (status, headers)


class _Handler(Exchange, ABC):
    server: _Listener

    @abstractmethod
    def route(self, message: Json) -> None:
        """Serve an admitted request, or raise _RefusedError. `message` is empty unless this is a POST."""

    def serve(self) -> None:
        message: Json = {}
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        try:
            message = decode(body) if self.command == "POST" else {}
            self._admit()
            if self.server.core.silent:
                self.record(message)
                self.wait_for(Outbox())
            self.route(message)
        except RpcError as error:
            self.respond(400, error.reply_to(None))
        except _RefusedError as refusal:
            self.record(message, refused=refusal.status)
            self.respond(refusal.status, refusal.body, refusal.headers)

    do_GET = do_POST = do_DELETE = serve  # noqa: N815

    def record(self, message: Json, **details: object) -> None:
        if message:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.server.core.record(message, headers=headers, **details)

    def find_session(self, session_id: str | None) -> McpSession:
        if session := self.server.sessions.get(session_id or ""):
            return session
        status, problem = (400, "Missing session ID") if session_id is None else (404, "Session not found")
        raise _RefusedError(status, RpcError(INVALID_REQUEST, problem).reply_to(None))

    def _admit(self) -> None:
        if answer := self.server.proxy_answer:
            raise _RefusedError(answer[0], headers=answer[1])
        if urlsplit(self.headers["Origin"] or "//localhost").hostname not in ("localhost", "127.0.0.1"):
            raise _RefusedError(403)
        if required := self.server.core.settings.require_header:
            name, _, value = required.partition(":")
            if self.headers[name.strip()] != value.strip():
                raise _RefusedError(401)
        if urlsplit(self.path).path != self.server.path:
            raise _RefusedError(404)


class _Streamable(_Handler):
    def route(self, message: Json) -> None:
        core, session_id = self.server.core, self.headers[_SESSION_HEADER]
        if self.command != "POST" and not core.older_revisions:
            raise _RefusedError(405)
        if self.command == "GET":
            outbox = self.find_session(session_id).channel
            assert isinstance(outbox, Outbox)
            self.begin_stream()
            self.stream(outbox)
        elif self.command == "DELETE":
            self.find_session(session_id)
            self.server.end_session(session_id)
            self.respond(200)
        elif core.speaks_stateless and (
            not core.older_revisions
            or self.headers["MCP-Protocol-Version"] == STATELESS_REVISION
            or protocol.META_REVISION in message.get("params", {}).get("_meta", {})
        ):
            self._post_stateless(message)
        elif message.get("method") == "initialize":
            # Announcements wait in this outbox until the client opens its GET stream.
            session = McpSession(Outbox())
            self._post(message, session, {_SESSION_HEADER: self.server.open_session(session)})
        else:
            self._post(message, self.find_session(session_id), {})

    def _post_stateless(self, message: Json) -> None:
        core = self.server.core
        if "id" in message and (name := _find_mismatch(self.headers, message, core.definitions)):
            problem = f"The {name} header is missing or differs from the body"
            raise _RefusedError(400, RpcError(protocol.HEADER_MISMATCH, problem).reply_to(message["id"]))
        session = McpSession()
        core.sessions.add(session)
        try:
            self._post(message, session, {})
        finally:
            core.end(session)

    def _post(self, message: Json, session: McpSession, headers: dict[str, str]) -> None:
        core, outbox = self.server.core, Outbox()
        self.record(message)
        core.receive(message, session, outbox)
        if "id" not in message or "method" not in message:
            self.respond(202)
            return
        prefers_stream = core.settings.replies == "sse"
        first = None if prefers_stream and session.open_requests.get(message["id"]) else self.wait_for(outbox)
        if first and first.kind == "last" and first.message and (first.status != 200 or not prefers_stream):
            self.respond(first.status, first.message, headers)
        else:
            self.begin_stream(headers)
            self.stream(outbox, first)


class _Sse(_Handler):
    def route(self, message: Json) -> None:
        session_id = urlsplit(self.path).query.removeprefix("session=")
        if self.command == "GET":
            outbox = SharedOutbox()
            session_id = self.server.open_session(McpSession(outbox))
            try:
                self.begin_stream()
                self.send_event(b"endpoint", f"{self.server.path}?session={session_id}".encode())
                self.stream(outbox)
            finally:
                self.server.end_session(session_id)
        elif self.command == "POST" and session_id:
            session = self.find_session(session_id)
            assert session.channel is not None
            self.record(message)
            self.respond(202, headers={"Connection": "close"} if self.server.core.settings.serial else None)
            self.server.core.receive(message, session, session.channel)
        else:
            raise _RefusedError(405)


def _find_mismatch(headers: Message, message: Json, tools: dict[str, Json]) -> str | None:
    """The name of a header that is missing or disagrees with the body, which 2026-07-28 forbids."""
    method, params = message.get("method", ""), message.get("params", {})
    expected = {
        "MCP-Protocol-Version": params.get("_meta", {}).get(protocol.META_REVISION, ""),
        "Mcp-Method": method,
    }
    if method in _NAMED_BY:
        expected["Mcp-Name"] = params.get(_NAMED_BY[method])
    if method == "tools/call":
        schema = tools.get(str(params.get("name")), {}).get("inputSchema")
        expected.update(_mirrored_arguments(schema, params.get("arguments")))
    return next((name for name, value in expected.items() if not _agrees(headers[name], value)), None)


def _mirrored_arguments(schema: object, value: object) -> Iterator[tuple[str, object]]:
    if not isinstance(schema, dict):
        return
    if "x-mcp-header" in schema:
        yield f"Mcp-Param-{schema['x-mcp-header']}", value
    for key, inner in schema.get("properties", {}).items():
        yield from _mirrored_arguments(inner, value.get(key) if isinstance(value, dict) else None)


def _agrees(header: str | None, value: object) -> bool:
    if header is None or value is None:
        return header is value
    try:
        if header.startswith("=?base64?") and header.endswith("?="):
            header = base64.b64decode(header[9:-2], validate=True).decode()
        if isinstance(value, bool):
            return header == str(value).lower()
        return header == value if isinstance(value, str) else float(header) == value
    except ValueError:
        return False


def _obey_launcher(listener: _Listener) -> None:
    """Run the commands on stdin. It ends when the launcher dies, and then so does this process."""
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            getattr(listener, name)(*arguments)
            print("done", flush=True)
    finally:
        os._exit(0)


def serve_http(core: Server) -> None:
    """Print the URL, then serve for ever."""
    listener = _Listener(core)
    print(f"http://127.0.0.1:{listener.server_address[1]}{listener.path}", flush=True)
    if core.settings.controlled:
        threading.Thread(target=_obey_launcher, args=(listener,), daemon=True).start()
    time.sleep(core.settings.start_delay)
    listener.serve_forever()
