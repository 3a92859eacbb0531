"""The modern revisions over HTTP, where each request stands alone and repeats itself in headers."""

from collections.abc import Mapping
from contextlib import closing, suppress

from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.gateway.gateway import Gateway
from narya.gateway.http.outbox import Outbox
from narya.gateway.http.request import RefusedError, Request
from narya.gateway.router import receive
from narya.gateway.view import View
from narya.wire import headers, protocol
from narya.wire.codec import Fields, MalformedError, Message, decode, decode_fields

_STATUSES = {
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_REVISION: 400,
    protocol.METHOD_NOT_FOUND: 404,
}


async def serve_stateless(gateway: Gateway, request: Request, server: str | None) -> None:
    if request.method != "POST":
        await request.respond(405, headers=[(b"allow", b"POST")])
        return
    message = await request.read_message()
    if message.id is None:
        await request.respond(202)  # A client cancels by hanging up, so no notification means anything.
        return
    with closing(gateway.connect(None, server=server)) as client, closing(Outbox()) as outbox:
        try:
            _check(message, request.headers, client.view)
        except ProtocolError as refusal:
            status = 404 if refusal.error["code"] == protocol.METHOD_NOT_FOUND else 400
            raise RefusedError(status, protocol.error_reply(message.id, refusal.error)) from None
        receive(client, message, outbox.put)
        await outbox.answer(request, status_of=_status_of)


def _check(message: Message, given: Mapping[str, str], view: View) -> None:
    """Raises `ProtocolError`."""
    if message.method is None:
        raise ProtocolError(protocol.INVALID_REQUEST, "The body must be a request or a notification.")
    params, meta = message.params or {}, {}
    with suppress(MalformedError):
        meta = decode_fields(params.get("_meta", b"{}"))
    if protocol.META_REVISION not in meta:
        raise ProtocolError(protocol.INVALID_PARAMS, "_meta needs protocolVersion and clientCapabilities")
    try:
        mirrored = _mirrored_arguments(params, view) if message.method == "tools/call" else {}
        mismatch = headers.first_mismatch(given, message.method, params, mirrored)
    except MalformedError as error:
        raise ProtocolError(protocol.INVALID_PARAMS, f"Invalid params: {error}") from None
    if mismatch:
        raise ProtocolError(protocol.HEADER_MISMATCH, f"The {mismatch} header does not match the body.")
    eras.modern_features(meta)
    if message.method == "initialize":
        raise ProtocolError(protocol.METHOD_NOT_FOUND, "Method not found: initialize")


def _mirrored_arguments(params: Fields, view: View) -> dict[str, headers.Mirrored]:
    name = decode(params.get("name", b"null"))
    if isinstance(name, str) and (tool := view.listed_tool(name)):
        with suppress(ValueError):  # No client mirrors the arguments of a tool that asks for it wrongly.
            return {name: headers.mirrored_arguments(tool.definition["inputSchema"])}
    return {}


def _status_of(reply: bytes) -> int:
    error = decode_fields(reply).get("error")
    return _STATUSES.get(decode(error)["code"], 200) if error else 200
