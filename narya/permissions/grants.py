"""Approvals that a person asked Narya to remember. They are read from the store, so none is ever stale."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from secrets import token_hex

from narya._util.text import one_line
from narya.errors import NaryaError, Problem
from narya.events.log import EventLog, Write, now
from narya.model import EventType, Grant
from narya.store import grants as table
from narya.store.database import Store


def adding(rules: Sequence[str], directory: str, session_id: str | None) -> Write:
    """With no session, they hold for every session of the directory."""
    return partial(table.add, rows=[(token_hex(4), rule, directory, session_id, now()) for rule in rules])


class Grants:
    def __init__(self, store: Store, events: EventLog) -> None:
        self._store, self._events = store, events

    async def in_force(self, directory: str, session_id: str) -> set[str]:
        return await self._store.read(partial(table.rules_for, directory=directory, session=session_id))

    async def oldest(self, after: int, limit: int) -> list[tuple[int, Grant]]:
        """Each with its place in the order."""
        rows = await self._store.read(partial(table.following, after=after, limit=limit))
        return [(place, _grant(row)) for place, row in rows]

    async def revoke(self, grant_id: str) -> None:
        if not (row := await self._store.read(partial(table.load, grant=grant_id))):
            message = f'There is no grant "{one_line(grant_id, 100)}". See: narya permissions grants'
            raise NaryaError(Problem.UNKNOWN_GRANT, message)
        grant = _grant(row)
        data = {"id": grant.id, "rule": grant.rule, "directory": grant.directory}
        if grant.session_id:
            data["sessionId"] = grant.session_id
        await self._events.commit(EventType.PERMISSION_REVOKED, data, partial(table.remove, grant=grant_id))


def _grant(row: table.Row) -> Grant:
    grant_id, rule, directory, session_id, milliseconds = row
    return Grant(
        id=grant_id,
        rule=rule,
        remember="session" if session_id else "directory",
        directory=directory,
        session_id=session_id,
        created_at=datetime.fromtimestamp(milliseconds / 1000, UTC),
    )
