"""Reading sessions, transcripts and usage from the store."""

import sqlite3
from collections import defaultdict
from datetime import datetime
from functools import partial

from attrs import evolve

from narya._util.text import printable, well_formed
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import Lane, Session, Usage, UsageReport, UsageTotal
from narya.operations import ListSessions
from narya.sessions.journal import Journal, from_body, usage_of
from narya.sessions.lane import main_lane
from narya.store import lanes
from narya.store import sessions as tables
from narya.wire.codec import decode

_MOST_WORDS = 32


async def load_session(journal: Journal, session_id: str) -> Session:
    if body := await journal.read(partial(tables.load, table="sessions", row_id=session_id)):
        return from_body(body, Session)
    raise NaryaError(
        Problem.UNKNOWN_SESSION, f'There is no session "{session_id[:100]}". See: narya sessions'
    )


async def load_lane(journal: Journal, session: Session, lane_id: str | None) -> Lane:
    if lane_id in (None, session.lane_id):
        return main_lane(session)
    body = await journal.read(partial(tables.load, table="lanes", row_id=well_formed(lane_id or "")))
    if body and (lane := from_body(body, Lane)).session_id == session.id:
        return lane
    raise invalid_request({"laneId": "the session has no such lane"})


async def lanes_of(
    journal: Journal, session: Session, after: int | None, limit: int
) -> list[tuple[int, Lane]]:
    """With their usage, and each with its place in the order. The main lane's is 0."""

    def read(db: sqlite3.Connection) -> list[tuple[int, Lane]]:
        others = [
            (place, from_body(body, Lane))
            for place, body in lanes.of_session(db, session.id, after or 0, limit)
        ]
        return [
            (place, evolve(lane, usage=usage_of(lanes.usage(db, session.id, lane.id, is_main=not place))))
            for place, lane in ([(0, main_lane(session))] if after is None else []) + others
        ]

    return await journal.read(read)


async def latest_sessions(
    journal: Journal, request: ListSessions, directory: str | None, before: tuple[int, str] | None
) -> list[tuple[tuple[int, str], Session]]:
    """One more than a page, each with its place in the order."""
    words = [printable(word) for word in (request.query or "").split()[:_MOST_WORDS]]
    if words:
        await journal.events.catch_up()
        while await journal.store.write(partial(tables.index_more, words_of=_words_of)):
            pass
    query = partial(
        tables.latest_sessions,
        directory=directory,
        archived=request.archived,
        origin=request.origin,
        id_prefix=request.id_prefix,
        words=words,
        before=before,
        limit=request.limit + 1,
    )
    return await journal.read(lambda db: [(key, from_body(body, Session)) for key, body in query(db)])


def _words_of(body: bytes) -> str:
    """What the person and the model said. Tools' results would drown that, and double the store."""
    return "\n".join(part["text"] for part in decode(body)["parts"] if part["type"] == "text")


async def usage_report(journal: Journal, since: datetime | None) -> UsageReport:
    def report(db: sqlite3.Connection) -> UsageReport:
        groups = [defaultdict[str, Usage](Usage) for _ in range(3)]
        for row in tables.usage_since(db, since.timestamp() if since else 0):
            for group, key in zip(groups, row, strict=False):
                group[key] += usage_of(row[3:])
        days, models, sessions = (
            [UsageTotal(key=key, usage=group[key]) for key in group] for group in groups
        )
        return UsageReport(
            total=sum((day.usage for day in days), Usage()),
            days=sorted(days, key=lambda day: day.key, reverse=True),
            models=sorted(models, key=_size, reverse=True),
            sessions=sorted(sessions, key=_size, reverse=True),
        )

    return await journal.read(report)


def _size(total: UsageTotal) -> tuple[float, int]:
    return total.usage.cost or 0, total.usage.input_tokens + total.usage.output_tokens
