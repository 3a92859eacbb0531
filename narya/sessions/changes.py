"""Showing and undoing a session's changes to files, and bringing over those of its worktree."""

from narya._util.text import well_formed
from narya.errors import NaryaError, Problem
from narya.model import Changes, EventType
from narya.sessions.context import SessionContext
from narya.sessions.live import LiveSession
from narya.sessions.sessions import Sessions

_MOST_NAMED = 20


async def diff(sessions: Sessions, session_id: str, turn_id: str | None) -> Changes:
    await sessions.get(session_id)
    turn_id = turn_id and well_formed(turn_id)
    found = await sessions.context.checkpoints.diff(session_id, turn_id)
    if turn_id and not found.files and (await sessions.turn(turn_id, 0)).session_id != session_id:
        raise NaryaError(Problem.UNKNOWN_TURN, "That turn is another session's.")
    return found


async def undo(sessions: Sessions, session_id: str, turn_id: str | None, *, dry_run: bool) -> Changes:
    context, session = sessions.context, await sessions.open(session_id)
    async with session.while_idle():
        changes = await context.checkpoints.undo(
            session_id, turn_id and well_formed(turn_id), dry_run=dry_run
        )
        if not dry_run:
            names = [file.path for file in changes.files if not file.problem]
            more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            if names:
                await session.tell_model(
                    f"The user undid changes to: {', '.join(names[:_MOST_NAMED])}{more}."
                )
            _record(context, EventType.SESSION_UNDONE, session, changes)
    return changes


async def apply(sessions: Sessions, session_id: str, *, dry_run: bool) -> Changes:
    context, session = sessions.context, await sessions.open(session_id)
    if not session.stored.worktree:
        message = "The session has no worktree, so its changes are in its directory already."
        raise NaryaError(Problem.WORKTREE_FAILED, message)
    async with session.while_idle():
        changes = await context.worktrees.apply(session_id, context.variables_of(session_id), dry_run=dry_run)
        if not dry_run:
            _record(context, EventType.SESSION_APPLIED, session, changes)
    return changes


def _record(context: SessionContext, kind: EventType, session: LiveSession, changes: Changes) -> None:
    data = {"sessionId": session.stored.id, "laneId": session.stored.lane_id, "files": len(changes.files)}
    context.journal.events.record(kind, data | ({"id": changes.id} if changes.id else {}))
