"""The names and numbers of MCP, and JSON-RPC envelopes.

There are two eras. The older revisions open a session with `initialize`. The modern ones have no session:
each request names its revision and capabilities in `_meta`.

These are not taken from the SDK, because importing any of it costs more than all the rest of a start.
"""

import re
from collections.abc import Mapping
from typing import Any

from narya.version import VERSION
from narya.wire.codec import MalformedError, RequestId, encode

OLDER_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_REVISIONS = ("2026-07-28",)
# The first servers name a draft, which is 2024-11-05 in all that matters here.
OLDER_REVISIONS_OF_SERVERS = ("2024-10-07", *OLDER_REVISIONS)

IMPLEMENTATION = {"name": "narya", "version": VERSION}

META_REVISION = "io.modelcontextprotocol/protocolVersion"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LISTS = ("tools", "prompts", "resources")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_REVISION = -32022

_REQUEST = re.compile(rb'\{"jsonrpc":"2.0","id":(?:\d+|"[\w-]+"),"method"')


def list_changed(kind: str) -> str:
    return f"notifications/{kind}/list_changed"


def request(request_id: RequestId, method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification(method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def is_notification(message: bytes) -> bool:
    """Only for a message that this module encoded."""
    return message.startswith(b'{"jsonrpc":"2.0","method"')


def is_reply(message: bytes) -> bool:
    """Only for a message that this module encoded."""
    return not (is_notification(message) or _REQUEST.match(message))


def result_reply(request_id: RequestId | None, result: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def error_reply(request_id: RequestId | None, error: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "error": error})


def refusals(error: MalformedError) -> list[bytes]:
    """An error reply for each message of a line that is refused."""
    ids = [message.id if message.method else None for message in error.messages] or [None]
    code = INVALID_REQUEST if error.messages else PARSE_ERROR
    return [error_reply(each, {"code": code, "message": f"Refused: {error}"}) for each in ids]


def describe_error(error: Mapping[str, Any]) -> str:
    return f"{error.get('message') or 'no message'} (error {error.get('code')})"


def as_object(value: Any) -> dict[str, Any]:
    """A field that should be an object, read as empty if a peer sent something else."""
    return value if isinstance(value, dict) else {}
