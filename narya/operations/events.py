"""The log as a stream."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya.model.common import optional
from narya.operations.common import Operation, route
from narya.operations.records import SESSION, TYPES

if TYPE_CHECKING:
    from narya.model.records import Record


@route("GET /v1/events", kw_only=True)
class StreamEvents(Operation["Record"]):
    """Follow the log as server-sent events. The `data` of each is a committed record, or a delta."""

    type: str | list[str] | None = optional(TYPES)
    session: str | None = optional(SESSION)
    last_event_id: Annotated[str, Meta(pattern="^[0-9]{1,18}$")] | None = optional(
        "Resume after this event, or from the oldest with 0. The response has this header too, for its start."
    )
