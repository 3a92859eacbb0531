"""The log in pages."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, cast

from msgspec import Meta

from narya._util.text import suggestion
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.errors import invalid_request
from narya.model import EventType, JsonObject, Page, Record
from narya.operations import ListRecords
from narya.store import records
from narya.store.records import Row
from narya.wire.codec import Raw

_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_Id = Annotated[int, Meta(ge=0, le=2**62)]


@handles
async def list_records(services: Services, request: ListRecords) -> Page[Record]:
    query = partial(
        records.newest_first,
        types=read_types(request.type),
        server=request.server,
        since=(request.since - _EPOCH) // _MILLISECOND if request.since else None,
        before=read_cursor(request.cursor, _Id),
        limit=request.limit + 1,
        session=request.session,
    )
    await services.events.catch_up()
    return page_of(((row.id, as_record(row)) for row in await services.store.read(query)), request.limit)


def read_types(given: str | list[str] | None) -> list[str]:
    """The event types that a `type` parameter names. A noun alone stands for all of its types."""
    known = [kind.value for kind in EventType]
    types = set()
    for word in () if given is None else (given if isinstance(given, str) else ",".join(given)).split(","):
        matches = [kind for kind in known if word.strip() in (kind, kind.partition(".")[0])]
        if not matches:
            raise invalid_request({"type": f'no type is named "{word[:100]}"{suggestion(word, known)}'})
        types.update(matches)
    return sorted(types)


def as_record(row: Row) -> Record:
    time = _EPOCH + row.milliseconds * _MILLISECOND
    return Record(id=str(row.id), type=row.type, time=time, data=cast(JsonObject, Raw(row.data)))
