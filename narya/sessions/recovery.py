"""Ending the turns that a crash left open."""

from collections.abc import Awaitable, Callable
from functools import partial

from attrs import evolve

from narya.errors import NaryaError
from narya.model import Lane, Message, Turn
from narya.sessions.context import SessionContext
from narya.sessions.journal import from_body, usage_of
from narya.sessions.lane import HOST_STOPPED, LiveLane
from narya.sessions.live import LiveSession
from narya.sessions.subagents import end_subagent
from narya.sessions.turn import ActiveTurn
from narya.store import lanes, sessions


async def recover(context: SessionContext, open_session: Callable[[str], Awaitable[LiveSession]]) -> None:
    await context.sandboxes.recover()
    await _remove_orphaned_worktrees(context)
    for body, inbox, (steps, *sums) in await context.journal.read(sessions.open_turns):
        shown = evolve(from_body(body, Turn), usage=usage_of(sums))
        session = await open_session(shown.session_id)
        await _end_subagents(context, session, shown)
        lane = await session.lane(shown.lane_id)
        await lane.transcript.load()
        shown = evolve(shown, text=lane.transcript.last_text(shown))
        turn = ActiveTurn(shown, session.stored, [from_body(each, Message) for each in inbox])
        turn.shared.allowance.steps = steps
        await session.finish(lane, turn, HOST_STOPPED)


async def _remove_orphaned_worktrees(context: SessionContext) -> None:
    """A worktree is made before its session is stored, so a crash in between leaves one with no owner."""
    begun = await context.worktrees.session_ids()
    for session_id in await context.journal.read(
        lambda db: [each for each in begun if not sessions.load(db, table="sessions", row_id=each)]
    ):
        try:
            await context.worktrees.forget(session_id, context.environment)
        except NaryaError as error:
            context.tasks.log.warning("%s", error.message)


async def _end_subagents(context: SessionContext, session: LiveSession, turn: Turn) -> None:
    for _, body in await context.journal.read(partial(lanes.of_session, session=turn.session_id)):
        stored = from_body(body, Lane)
        if (stored.turn_id, stored.status) == (turn.id, "running"):
            lane = LiveLane(context.journal, stored)
            await lane.transcript.load()
            end_subagent(
                context, lane, ActiveTurn(evolve(turn, lane_id=stored.id), session.stored, []), HOST_STOPPED
            )
