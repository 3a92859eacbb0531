"""Resource URIs on the merged endpoint. Each is listed under its server's name, so that none collide."""

import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from narya.wire.codec import Fields, Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

_SCHEME = "narya://"
_EXPRESSION = re.compile(r"\{[^}]*\}")


def merged_uri(server: str, uri: str) -> str:
    """It works for a template too, since the prefix is literal text."""
    return f"{_SCHEME}{quote(server, safe='')}/{uri}"


def split_uri(merged: str) -> tuple[str, str] | None:
    server, slash, uri = merged.removeprefix(_SCHEME).partition("/")
    return (unquote(server), uri) if merged.startswith(_SCHEME) and slash else None


def could_match(template: str, uri: str) -> bool:
    return uri.startswith(_EXPRESSION.split(template)[0])


def with_merged_contents(server: str, result: Raw | Fields) -> Raw | Fields:
    """The result of `resources/read`, with the URIs that the agent knows."""
    fields = decode_fields(result) if isinstance(result, Raw) else dict(result)
    contents = decode(fields["contents"]) if "contents" in fields else None
    if not isinstance(contents, list):
        return result
    for content in contents:
        if isinstance(as_object(content).get("uri"), str):
            content["uri"] = merged_uri(server, content["uri"])
    fields["contents"] = Raw(encode(contents))
    return Raw(encode(fields)) if isinstance(result, Raw) else fields


def linked_uris(result: Raw | Fields) -> Iterator[str]:
    """The resources that a tool's result links to. The result itself keeps the server's own URIs."""
    text = bytes(result if isinstance(result, Raw) else result.get("content", b""))
    # Base64 has no underscore, and a search for one byte rules out an image many times as fast.
    if b"_" in text and b'"resource_link"' in text:
        fields = decode_fields(result) if isinstance(result, Raw) else result
        content = decode(fields.get("content") or b"[]")
        for block in map(as_object, content if isinstance(content, list) else ()):
            if block.get("type") == "resource_link" and isinstance(block.get("uri"), str):
                yield block["uri"]
