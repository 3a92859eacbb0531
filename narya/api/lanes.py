"""Parallel tracks inside a session."""

from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import Lane, Page
from narya.operations import CreateLane, ListLanes


@handles
async def list_lanes(services: Services, request: ListLanes) -> Page[Lane]:
    sessions, after = await services.sessions(), read_cursor(request.cursor, Place)
    return page_of(await sessions.lanes(request.id, after, request.limit + 1), request.limit)


@handles
async def create_lane(services: Services, request: CreateLane) -> Lane:
    return await (await (await services.sessions()).open(request.id)).add_side_lane()
