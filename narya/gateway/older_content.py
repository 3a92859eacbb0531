"""Content for an agent whose revision predates it, and which would reject the whole result."""

from collections.abc import Mapping
from typing import Any

from narya.wire.codec import Raw, decode, encode
from narya.wire.protocol import as_object

_WITH_AUDIO = "2025-03-26"
# This revision added links and structured results. No later one has added a type of content.
WITH_ALL_CONTENT = "2025-06-18"


def with_older_content(result: Raw | Mapping[str, Any], revision: str) -> Raw:
    """The result of `tools/call` or `prompts/get`, for a revision before `WITH_ALL_CONTENT`."""
    fields = as_object(decode(encode(result)))
    if "structuredContent" in fields and not fields.get("content"):
        fields["content"] = [{"type": "text", "text": encode(fields["structuredContent"]).decode()}]
    if isinstance(fields.get("content"), list):
        fields["content"] = [_older_block(block, revision) for block in fields["content"]]
    for message in fields["messages"] if isinstance(fields.get("messages"), list) else ():
        if "content" in as_object(message):
            message["content"] = _older_block(message["content"], revision)
    return Raw(encode(fields))


def _older_block(block: Any, revision: str) -> Any:
    kind = as_object(block).get("type")
    older: dict[str, Any]
    if kind == "resource_link":
        details = [f"{key}: {block[key]}" for key in ("name", "mimeType", "description") if block.get(key)]
        older = {"type": "text", "text": "\n".join([f"A link to the resource {block.get('uri')}", *details])}
    elif kind == "audio" and revision < _WITH_AUDIO:
        audio = {"uri": "narya:audio", "mimeType": block.get("mimeType"), "blob": block.get("data")}
        older = {"type": "resource", "resource": audio}
    else:
        return block
    return older | {key: block[key] for key in ("annotations", "_meta") if key in block}
