"""Translating all that an agent sends or gets, between its revision and its server's.

There are two eras of revisions: modern (2026-07-28, which is stateless) and older (with `initialize`).
"""

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from narya.toolservers.protocol.listing import PROMPTS, RESOURCES, TEMPLATES, Listing
from narya.toolservers.protocol.questions import ClientFeatures, Question
from narya.wire import protocol
from narya.wire.codec import Fields, Raw, decode, decode_fields, encode, is_object
from narya.wire.protocol import LOG_LEVELS, MODERN_REVISIONS, as_object

_RELAYED_CAPABILITIES = ("elicitation", "roots", "sampling")
# These keys of `_meta` describe the agent's own connection. The server gets the host's values for them.
_OF_ONE_HOP = (
    protocol.META_REVISION,
    protocol.META_CLIENT,
    protocol.META_CAPABILITIES,
    protocol.META_LOG_LEVEL,
    "progressToken",
)
_MODERN_RESULT_FIELDS = ("resultType", "ttlMs", "cacheScope")
LISTINGS = {listing.method: listing for listing in (PROMPTS, RESOURCES, TEMPLATES)}
_CACHEABLE = ("server/discover", "tools/list", *LISTINGS, "resources/read")
# What an agent is shown depends on who it is, and a server may go down at any moment.
_NOT_TO_BE_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_WITH_AUDIO = "2025-03-26"
# This revision added links and structured results. No later one has added a type of content.
WITH_ALL_CONTENT = "2025-06-18"
VISIT_REQUIRED = -32042


class ProtocolError(Exception):
    """A request that gets a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


def relayed(capabilities: Any) -> dict[str, Any]:
    return {name: value for name, value in as_object(capabilities).items() if name in _RELAYED_CAPABILITIES}


def modern_features(meta: Fields) -> ClientFeatures:
    """What a modern request declares. Raises `ProtocolError`."""
    revision = decode(meta[protocol.META_REVISION])
    if revision not in MODERN_REVISIONS:
        data = {"supported": list(MODERN_REVISIONS), "requested": revision}
        raise ProtocolError(protocol.UNSUPPORTED_REVISION, "Unsupported protocol version", data)
    level = decode(meta[protocol.META_LOG_LEVEL]) if protocol.META_LOG_LEVEL in meta else None
    if protocol.META_CAPABILITIES not in meta or level not in (*LOG_LEVELS, None):
        raise ProtocolError(
            protocol.INVALID_PARAMS, "_meta needs clientCapabilities, and a valid logLevel if any"
        )
    return ClientFeatures(relayed(decode(meta[protocol.META_CAPABILITIES])), level, is_modern=True)


def meta_for_server(meta: Fields) -> Fields:
    return {key: value for key, value in meta.items() if key not in _OF_ONE_HOP} if meta else meta


def own_result(method: str, result: Mapping[str, Any], is_modern: bool) -> Mapping[str, Any]:
    if not is_modern:
        return result
    meta = {protocol.META_SERVER: protocol.IMPLEMENTATION}
    return {
        "resultType": "complete",
        **(_NOT_TO_BE_CACHED if method in _CACHEABLE else {}),
        "_meta": meta,
        **result,
    }


def relayed_result(method: str, result: Raw | Fields, is_modern: bool) -> Raw | Mapping[str, Any]:
    """`result` is a modern server's if it comes as fields."""
    if method in LISTINGS:
        return own_result(method, _mended_page(LISTINGS[method], result), is_modern)
    if isinstance(result, Raw):
        return own_result(method, decode_fields(result), True) if is_modern else result
    if is_modern:
        return own_result(method, result, True)
    older = {key: value for key, value in result.items() if key not in _MODERN_RESULT_FIELDS}
    if "structuredContent" in older and not is_object(older["structuredContent"]):
        # An older agent rejects structured content that is no object, so it is dropped, or sent as text.
        structured = older.pop("structuredContent")
        if not decode(older.get("content") or b"[]"):
            older["content"] = Raw(encode([{"type": "text", "text": bytes(structured).decode()}]))
    if "_meta" in older and is_object(older["_meta"]):
        meta = decode_fields(older.pop("_meta"))
        meta.pop(protocol.META_SERVER, None)
        if meta:
            older["_meta"] = Raw(encode(meta))
    return older


def with_older_content(result: Raw | Mapping[str, Any], revision: str) -> Raw:
    """The result of `tools/call` or `prompts/get`, for a revision before `WITH_ALL_CONTENT`.

    Its agent would reject the whole result for one block of a type that it does not know.
    """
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


def _mended_page(listing: Listing, result: Raw | Fields) -> dict[str, Any]:
    page = as_object(decode(encode(result)))
    cursor = {"nextCursor": page["nextCursor"]} if isinstance(page.get("nextCursor"), str) else {}
    return {listing.field: [listing.mend(item) for item in listing.items(page)], **cursor}


def relayed_error(
    method: str, error: Mapping[str, Any], *, from_modern: bool, to_modern: bool
) -> Mapping[str, Any]:
    code, message = error.get("code"), str(error.get("message", ""))
    if method == "resources/read" and to_modern and code == protocol.RESOURCE_NOT_FOUND:
        code = protocol.INVALID_PARAMS
    elif method == "resources/read" and from_modern and not to_modern and code == protocol.INVALID_PARAMS:
        code = protocol.RESOURCE_NOT_FOUND
    elif to_modern and code == VISIT_REQUIRED:
        # An older server demands that a person visit a page, with a code that the modern era forbids.
        code = protocol.INTERNAL_ERROR
        message += f" The user has to do this first: {encode(error.get('data')).decode()}"
    elif type(code) is not int or code in (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_REVISION):
        # These codes are about our request to the server, but an agent would take them to be about its own.
        code = protocol.INTERNAL_ERROR
    return {**error, "code": code, "message": message}


def resource_not_found(uri: str, reason: str, is_modern: bool) -> ProtocolError:
    return ProtocolError(
        protocol.INVALID_PARAMS if is_modern else protocol.RESOURCE_NOT_FOUND, reason, {"uri": uri}
    )


def question_params(question: Question, is_modern: bool) -> Mapping[str, Any]:
    """Only the older era names an elicitation that happens at a URL."""
    if question.method != "elicitation/create" or "url" not in question.params:
        return question.params
    if is_modern:
        return {key: value for key, value in question.params.items() if key != "elicitationId"}
    return {"elicitationId": str(uuid4()), **question.params}


def wants_notice(method: str, params: Fields, features: ClientFeatures) -> bool:
    if method != "notifications/message":
        return method == "notifications/elicitation/complete" and not features.is_modern
    if features.log_level is None:
        return not features.is_modern
    level = decode(params["level"]) if "level" in params else None
    return level in LOG_LEVELS[LOG_LEVELS.index(features.log_level) :]
