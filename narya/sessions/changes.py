"""Undoing a session's changes to files, and bringing over those of its worktree."""

from collections.abc import Mapping

from narya.errors import NaryaError, Problem
from narya.model import Changes, EventType
from narya.sessions.context import SessionContext
from narya.sessions.live import LiveSession

_MOST_NAMED = 20


async def undo(
    context: SessionContext, session: LiveSession, turn_id: str | None, *, dry_run: bool
) -> Changes:
    async with session.while_idle():
        changes = await context.checkpoints.undo(session.stored.id, turn_id, dry_run=dry_run)
        if not dry_run:
            names = [file.path for file in changes.files if not file.problem]
            more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            if names:
                await session.tell_model(
                    f"The user undid changes to: {', '.join(names[:_MOST_NAMED])}{more}."
                )
            _record(context, EventType.SESSION_UNDONE, session, changes)
    return changes


async def apply(
    context: SessionContext, session: LiveSession, environment: Mapping[str, str], *, dry_run: bool
) -> Changes:
    if not session.stored.worktree:
        message = "The session has no worktree, so its changes are in its directory already."
        raise NaryaError(Problem.WORKTREE_FAILED, message)
    async with session.while_idle():
        changes = await context.worktrees.apply(session.stored.id, environment, dry_run=dry_run)
        if not dry_run:
            _record(context, EventType.SESSION_APPLIED, session, changes)
    return changes


def _record(context: SessionContext, kind: EventType, session: LiveSession, changes: Changes) -> None:
    data = {"sessionId": session.stored.id, "laneId": session.stored.lane_id, "files": len(changes.files)}
    context.journal.events.record(kind, data | ({"id": changes.id} if changes.id else {}))
