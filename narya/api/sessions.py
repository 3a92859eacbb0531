"""Sessions."""

import os
from typing import Annotated

from msgspec import Meta

from narya._util.text import well_formed
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.api.tools import caller_context
from narya.errors import invalid_request
from narya.model import Page, Session, TurnAccepted, UsageReport
from narya.operations import (
    ArchiveSession,
    CompactSession,
    CreateSession,
    ForkSession,
    GetSession,
    GetUsage,
    ListSessions,
    UnarchiveSession,
    UpdateSession,
)
from narya.sessions import creating
from narya.sessions.queries import usage_report

_Time = Annotated[int, Meta(ge=0, le=2**62)]
_Id = Annotated[str, Meta(pattern="^[0-9a-f-]*$")]


def session_directory(directory: str, environment: dict[str, str] | None) -> str:
    """Checked, for a new session."""
    checked = str(caller_context(directory, environment).directory)
    if checked != well_formed(checked):
        raise invalid_request({"directory": "expected a path in UTF-8"})
    return checked


@handles
async def create_session(services: Services, request: CreateSession) -> Session:
    directory = session_directory(request.directory, request.environment)
    return await creating.create(await services.sessions_with_latest_config(), request, directory)


@handles
async def list_sessions(services: Services, request: ListSessions) -> Page[Session]:
    sessions, before = await services.sessions(), read_cursor(request.cursor, tuple[_Time, _Id])
    directory = request.directory and well_formed(os.path.realpath(request.directory))  # noqa: ASYNC240
    return page_of(await sessions.latest(request, directory, before), request.limit)


@handles
async def get_session(services: Services, request: GetSession) -> Session:
    return await (await services.sessions()).get(request.id)


@handles
async def update_session(services: Services, request: UpdateSession) -> Session:
    return await (await services.sessions()).update(request)


@handles
async def archive_session(services: Services, request: ArchiveSession) -> Session:
    return await (await services.sessions()).set_archived(request.id, True)


@handles
async def unarchive_session(services: Services, request: UnarchiveSession) -> Session:
    return await (await services.sessions()).set_archived(request.id, False)


@handles
async def fork_session(services: Services, request: ForkSession) -> Session:
    return await creating.fork(await services.sessions(), request.id, request.message_id)


@handles
async def compact_session(services: Services, request: CompactSession) -> TurnAccepted:
    caller_context(None, request.environment)
    return TurnAccepted(
        turn_id=await (await services.sessions_with_latest_config()).compact(request.id, request.environment)
    )


@handles
async def get_usage(services: Services, request: GetUsage) -> UsageReport:
    return await usage_report((await services.sessions()).journal, request.since)
