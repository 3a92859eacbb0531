"""Giving a session work, and following it."""

from functools import partial
from typing import cast

from narya.api.paging import Place, cursor_at, read_cursor
from narya.api.services import Services, handles
from narya.api.tools import caller_context
from narya.model import Accepted, Message, Page, Turn, TurnAccepted
from narya.operations import GetTurn, InterruptSession, ListMessages, SubmitMessage
from narya.sessions.queries import load_lane
from narya.store.sessions import page_of_messages
from narya.wire.codec import Raw


@handles
async def submit_message(services: Services, request: SubmitMessage) -> TurnAccepted:
    caller_context(None, request.environment)
    return TurnAccepted(turn_id=await (await services.sessions_with_latest_config()).submit(request))


@handles
async def list_messages(services: Services, request: ListMessages) -> Page[Message]:
    sessions, after = await services.sessions(), read_cursor(request.cursor, Place)
    lane = (await load_lane(sessions.journal, await sessions.get(request.id), request.lane_id)).id
    rows, has_more = await sessions.journal.read(
        partial(
            page_of_messages, lane=lane, after=after, limit=request.limit, newest_first=request.newest_first
        )
    )
    # They are stored as the API gives them, and so need no decoding.
    items = [cast(Message, Raw(body)) for _, body in rows]
    return Page(items=items, limit=request.limit, next_cursor=cursor_at(rows[-1][0]) if has_more else None)


@handles
async def interrupt_session(services: Services, request: InterruptSession) -> Accepted:
    await (await services.sessions()).interrupt(request.id, request.lane_id)
    return Accepted(id=request.id)


@handles
async def get_turn(services: Services, request: GetTurn) -> Turn:
    return await (await services.sessions()).turn(request.id, request.wait)
