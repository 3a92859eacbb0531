"""A lane that is in memory: its transcript, and the turns that run on it one at a time."""

from collections import deque
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from logging import Logger

import trio
from attrs import evolve

from narya.errors import NaryaError, Problem, first_cause
from narya.model import Error, Lane, Session, TurnStatus
from narya.providers.reply import ProviderError
from narya.sessions.journal import Journal
from narya.sessions.prompt import LanePrompt
from narya.sessions.transcript import Transcript
from narya.sessions.turn import ActiveTurn
from narya.workspace.results import ToolError
from narya.workspace.seen import SeenFiles

HOST_STOPPED = NaryaError(Problem.INTERRUPTED, "The host stopped during the turn. Send a message to go on.")
INTERRUPTED = NaryaError(Problem.INTERRUPTED, "The turn was interrupted.")

_BUG = NaryaError(Problem.INTERNAL, "Narya failed during the turn. The cause is in its host.log.")
_STATUSES = {Problem.INTERRUPTED: TurnStatus.INTERRUPTED, Problem.LIMIT_REACHED: TurnStatus.LIMITED}


def main_lane(session: Session) -> Lane:
    return Lane(
        id=session.lane_id,
        session_id=session.id,
        kind="main",
        agent=session.agent,
        created_at=session.created_at,
    )


class LiveLane:
    def __init__(self, journal: Journal, stored: Lane) -> None:
        self.stored, self.transcript, self.seen = stored, Transcript(journal, stored), SeenFiles()
        # The first is running.
        self.turns: deque[ActiveTurn] = deque()
        self.prompt: LanePrompt | None = None
        # Whether the hooks of a session's start have had their chance.
        self.has_begun = False

    def with_status(self, lane: Lane) -> Lane:
        if not self.turns:
            return lane
        return evolve(
            lane, status="waiting" if self.turns[0].shown.status is TurnStatus.WAITING else "running"
        )

    def conclude(self, turn: ActiveTurn, error: NaryaError | None) -> None:
        """Leave the transcript fit for any next request, with every accepted message in it."""
        self.transcript.close_calls(turn.shown, turn.unstarted_calls)
        while turn.inbox:
            self.transcript.deliver(turn.shown, turn.inbox.pop(0))
        status = _STATUSES.get(error.problem, TurnStatus.FAILED) if error else TurnStatus.COMPLETED
        turn.update(status=status, error=Error.of(error) if error else None, finished_at=datetime.now(UTC))


async def outcome_of(turn: ActiveTurn, work: Callable[[], Awaitable[None]], log: Logger) -> NaryaError | None:
    """Do a turn's work, and return why it did not complete."""
    try:
        with turn.scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            turn.update(status=TurnStatus.RUNNING)
            await work()
            return None
    except Exception as failure:
        cause = first_cause(failure)
        if isinstance(cause, ProviderError):
            return NaryaError(Problem.PROVIDER_FAILED, cause.message)
        if isinstance(cause, NaryaError):
            return cause
        if isinstance(cause, ToolError):
            return NaryaError(Problem.INVALID_REQUEST, f"The session's files cannot be read. {cause}")
        log.exception("Unexpected error in a turn")
        return _BUG
    return INTERRUPTED
