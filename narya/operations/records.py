"""The log in pages."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya.errors import Problem
from narya.model.common import optional
from narya.operations.common import Paged, route

if TYPE_CHECKING:
    from narya.model.records import Record

TYPES = "Only these types, with commas between. A noun alone, such as `permission`, is all of its types."
SESSION = "Only this session's."


@route("GET /v1/records", Problem.BAD_STORE, kw_only=True)
class ListRecords(Paged["Record"]):
    """Query the log, newest first."""

    type: str | list[str] | None = optional(TYPES)
    server: str | None = optional("Only this server's.")
    session: str | None = optional(SESSION)
    since: Annotated[datetime, Meta(tz=True)] | None = optional("Only from this time on.")
