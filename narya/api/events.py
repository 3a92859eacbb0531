"""The log's two views: a stream, and pages."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, cast

from msgspec import Meta
from quart import Response

from narya._util.text import suggestion
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.errors import invalid_request
from narya.model import EventType, JsonObject, Page, Record
from narya.model.conversion import converter
from narya.operations import LAST_EVENT_HEADER, ListRecords, StreamEvents
from narya.store import records
from narya.store.records import Row
from narya.wire.codec import Raw, encode

HEARTBEAT_SECONDS = 15

_HEARTBEAT = b": heartbeat\n\n"
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_Id = Annotated[int, Meta(ge=0, le=2**62)]


@handles(StreamEvents)
async def stream_events(services: Services, request: StreamEvents) -> Response:
    types = _read_types(request.type)
    if request.last_event_id is None:
        await services.events.catch_up()
    after = services.events.last_id if request.last_event_id is None else int(request.last_event_id)

    async def stream() -> AsyncIterator[bytes]:
        yield _HEARTBEAT
        async with aclosing(services.events.follow(after, types, HEARTBEAT_SECONDS)) as batches:
            async for rows in batches:
                yield b"".join(map(_as_event, rows)) or _HEARTBEAT

    headers = {"Cache-Control": "no-store", LAST_EVENT_HEADER: str(after)}
    return Response(stream(), headers=headers, content_type="text/event-stream")


@handles(ListRecords)
async def list_records(services: Services, request: ListRecords) -> Page[Record]:
    query = partial(
        records.newest_first,
        types=_read_types(request.type),
        server=request.server,
        since=(request.since - _EPOCH) // _MILLISECOND if request.since else None,
        before=read_cursor(request.cursor, _Id),
        limit=request.limit + 1,
    )
    await services.events.catch_up()
    return page_of(((row.id, _as_record(row)) for row in await services.store.read(query)), request.limit)


def _read_types(given: str | None) -> list[str]:
    """A noun alone stands for all of its types."""
    known = [kind.value for kind in EventType]
    types = set()
    for word in () if given is None else given.split(","):
        matches = [kind for kind in known if word.strip() in (kind, kind.partition(".")[0])]
        if not matches:
            raise invalid_request({"type": f'no type is named "{word[:100]}"{suggestion(word, known)}'})
        types.update(matches)
    return sorted(types)


def _as_record(row: Row) -> Record:
    time = _EPOCH + row.milliseconds * _MILLISECOND
    return Record(id=str(row.id), type=row.type, time=time, data=cast(JsonObject, Raw(row.data)))


def _as_event(row: Row) -> bytes:
    body = encode(converter.unstructure(_as_record(row)))
    # JSON has no raw CR or LF, but some readers split lines at these as well.
    for separator in "\x85\u2028\u2029":
        body = body.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (row.id, row.type.encode(), body)
