"""The log as a stream of server-sent events."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from quart import Response

from narya.api.records import as_record, read_types
from narya.api.services import Services, handles
from narya.events.stream import follow
from narya.model.conversion import converter
from narya.operations import LAST_EVENT_HEADER, StreamEvents
from narya.store.records import Row
from narya.wire.codec import encode

HEARTBEAT_SECONDS = 15

_HEARTBEAT = b": heartbeat\n\n"


@handles
async def stream_events(services: Services, request: StreamEvents) -> Response:
    types = read_types(request.type)
    if request.last_event_id is None:
        await services.events.catch_up()
    after = services.events.last_id if request.last_event_id is None else int(request.last_event_id)

    async def stream() -> AsyncIterator[bytes]:
        yield _HEARTBEAT
        batches = follow(services.events, services.store, after, types, request.session, HEARTBEAT_SECONDS)
        async with aclosing(batches):
            async for rows in batches:
                yield b"".join(map(_as_event, rows)) or _HEARTBEAT

    headers = {"Cache-Control": "no-store", LAST_EVENT_HEADER: str(after)}
    return Response(stream(), headers=headers, content_type="text/event-stream")


def _as_event(row: Row) -> bytes:
    body = encode(converter.unstructure(as_record(row)))
    # JSON has no raw CR or LF, but some readers also end a line at these Unicode separators.
    for separator in "\x85\u2028\u2029":
        body = body.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (row.id, row.type.encode(), body)
