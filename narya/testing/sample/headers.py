"""The checks that 2026-07-28 requires between a request's HTTP headers and its body."""

import base64
from collections.abc import Iterator
from email.message import Message

from .protocol import META_REVISION, Json

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def find_mismatch(headers: Message, message: Json, tools: dict[str, Json]) -> str | None:
    """Return the name of a header that is missing or disagrees with the body."""
    method, params = message.get("method", ""), message.get("params", {})
    expected = {"MCP-Protocol-Version": params.get("_meta", {}).get(META_REVISION, ""), "Mcp-Method": method}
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
