"""JSON-RPC messages, and the state of one client and of one request."""

import json
import threading
from collections.abc import Callable
from typing import Any, Protocol

Json = dict[str, Any]

OLDER_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISION = "2026-07-28"
REVISIONS = (*OLDER_REVISIONS, STATELESS_REVISION)

META_REVISION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
OLDER_RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_REVISION = -32022

_STATELESS_HTTP_STATUS = {METHOD_NOT_FOUND: 404, MISSING_CAPABILITY: 400, UNSUPPORTED_REVISION: 400}
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def encode(value: object) -> bytes:
    return _to_json(value).encode()


def notification(method: str, params: Json) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        self.code = code
        self._body = {"code": code, "message": message} | ({"data": data} if data else {})

    def reply_to(self, request_id: object) -> bytes:
        return encode({"jsonrpc": "2.0", "id": request_id, "error": self._body})


def decode(data: bytes) -> Json:
    """Parse one message. Its `params` and their `_meta`, where present, are objects."""
    try:
        message = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"Not JSON: {error}") from None
    if not (
        isinstance(message, dict)
        and isinstance(message.get("id", 0), int | str)
        and isinstance(message.get("method", ""), str)
        and isinstance(params := message.get("params", {}), dict)
        and isinstance(params.get("_meta", {}), dict)
    ):
        raise RpcError(INVALID_REQUEST, "Not a single JSON-RPC message")
    return message


class Channel(Protocol):
    """Where the messages about one request go."""

    def send(self, message: bytes) -> None:
        """Send a message that more will follow."""

    def finish(self, message: bytes | None, status: int = 200) -> None:
        """Send the reply, or end without one. Only streamable HTTP has a use for the status."""
        if message is not None:
            self.send(message)

    def send_endlessly(self, start: bytes) -> None:
        """Send a message that never ends."""


class McpSession:
    """One client: a stdio pipe, an HTTP session or a single stateless HTTP request."""

    def __init__(self, channel: Channel | None = None) -> None:
        self.channel = channel  # For messages that belong to no request.
        self.revision: str | None = None
        self.capabilities: Json = {}
        self.log_level = "debug"
        self.subscriptions: set[str] = set()
        self.questions: dict[object, Callable[[Json], None]] = {}
        self.open_requests: dict[object, Request] = {}


class Request:
    def __init__(self, message: Json, session: McpSession, channel: Channel, speaks_stateless: bool) -> None:
        self.id = message["id"]
        self.method: str = message["method"]
        self.params: Json = message.get("params", {})
        self.meta: Json = self.params.get("_meta", {})
        self.session = session
        self.channel = channel
        self.stateless = speaks_stateless and META_REVISION in self.meta
        self.revision = self.meta[META_REVISION] if self.stateless else session.revision
        self.capabilities = self.meta.get(META_CAPABILITIES, {}) if self.stateless else session.capabilities
        self._cancelled: threading.Event | None = None

    def keep_open(self) -> threading.Event:
        """Mark the request as one that is answered later. The event is set if it is cancelled."""
        self._cancelled = threading.Event()
        self.session.open_requests[self.id] = self
        return self._cancelled

    def cancel(self) -> None:
        if self.session.open_requests.pop(self.id, None) and self._cancelled:
            self._cancelled.set()
            self.channel.finish(None)

    def notify(self, method: str, params: Json) -> None:
        self.channel.send(notification(method, params))

    def reply(self, result: Json) -> None:
        self.reply_verbatim(encode({"resultType": "complete", **result} if self.stateless else result))

    def reply_verbatim(self, result: bytes) -> None:
        self.session.open_requests.pop(self.id, None)
        self.channel.finish(b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encode(self.id), result))

    def refuse(self, error: RpcError) -> None:
        status = _STATELESS_HTTP_STATUS.get(error.code, 200) if self.stateless else 200
        self.channel.finish(error.reply_to(self.id), status)
