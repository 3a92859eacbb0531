"""A session that is in use: its turns run one at a time, and its messages queue."""

from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import trio
from attrs import evolve

from narya.errors import NaryaError, Problem, first_cause
from narya.model import Error, EventType, Session, TextPart, Turn, TurnStatus
from narya.providers.reply import ProviderError
from narya.sessions.context import SessionContext
from narya.sessions.lane import Lane
from narya.sessions.transcript import new_message
from narya.sessions.turn import ActiveTurn

HOST_STOPPED = NaryaError(Problem.INTERRUPTED, "The host stopped during the turn. Send a message to go on.")
_INTERRUPTED = NaryaError(Problem.INTERRUPTED, "The turn was interrupted.")
_BUG = NaryaError(Problem.INTERNAL, "Narya failed during the turn. The cause is in its host.log.")
_STATUSES = {Problem.INTERRUPTED: TurnStatus.INTERRUPTED, Problem.LIMIT_REACHED: TurnStatus.LIMITED}


class LiveSession:
    def __init__(self, context: SessionContext, stored: Session, lane: Lane) -> None:
        self.stored, self.lane = stored, lane
        # The first is running.
        self.turns: deque[ActiveTurn] = deque()
        # Held while a change is being stored, so that a turn cannot end between a check and that change.
        self.changing = trio.Lock()
        self.last_used = trio.current_time()
        self._context, self._journal = context, context.journal

    @property
    def shown(self) -> Session:
        if not self.turns:
            return self.stored
        turn = self.turns[0].shown
        is_waiting, usage = turn.status is TurnStatus.WAITING, self.stored.usage + turn.usage
        return evolve(self.stored, status="waiting" if is_waiting else "running", usage=usage)

    async def update(self, kind: EventType, changes: Mapping[str, Any]) -> None:
        """Raises NRY-0012."""
        async with self.changing:
            changed = evolve(self.stored, **changes, updated_at=datetime.now(UTC))
            # A client that leaves must not stop memory from following the store.
            with trio.CancelScope(shield=True):
                await self._journal.commit_session(kind, changed)
                self.stored = changed
            for turn in self.turns:
                turn.narrow_to(changed.policy)

    def enqueue(self, turn: ActiveTurn, **changes: Any) -> None:
        """`changing` must be held, and the turn must be in the store."""
        self._touch(**changes)
        self.turns.append(turn)
        self._context.turns[turn.shown.id] = turn
        if len(self.turns) == 1:
            self._context.tasks.start_soon(self._run_turns)

    @asynccontextmanager
    async def while_idle(self) -> AsyncIterator[None]:
        """No turn can start meanwhile, and a client that leaves does not cut the work short."""
        async with self.changing:
            if self.turns:
                message = (
                    f"A turn is running. Wait for it, or run: narya sessions interrupt {self.stored.id[:8]}"
                )
                raise NaryaError(Problem.SESSION_BUSY, message)
            with trio.CancelScope(shield=True):
                yield

    async def tell_model(self, text: str) -> None:
        """Add a notice to the transcript, between turns. `changing` must be held."""
        transcript, stored = self.lane.transcript, self.stored
        await transcript.load()
        if transcript.context:
            last = transcript.context[-1]
            turn = Turn(
                id=last.turn_id,
                session_id=stored.id,
                lane_id=stored.lane_id,
                status=TurnStatus.COMPLETED,
                created_at=last.created_at,
            )
            transcript.close_calls(turn)
            transcript.append(turn, new_message(turn, "host", [TextPart(text=text)]))

    async def interrupt(self) -> None:
        async with self.changing:
            turns = list(self.turns)
            for turn in turns:
                turn.takes_steering = False
                turn.scope.cancel()
        for turn in turns:
            await turn.ended.wait()

    async def finish(self, turn: ActiveTurn, error: NaryaError | None) -> None:
        """Leave the transcript fit for any next request, with every accepted message in it."""
        self.lane.transcript.close_calls(turn.shown)
        while turn.inbox:
            self.lane.transcript.deliver(turn.shown, turn.inbox.pop(0))
        status = _STATUSES.get(error.problem, TurnStatus.FAILED) if error else TurnStatus.COMPLETED
        turn.update(status=status, error=Error.of(error) if error else None, finished_at=datetime.now(UTC))
        self._journal.finish(turn.shown)
        self._touch(usage=self.stored.usage + turn.shown.usage)
        # While the store refuses the turn's end, it is answered for from memory.
        self._context.turns[turn.shown.id] = turn
        with suppress(NaryaError):
            await self._journal.events.flush()
            del self._context.turns[turn.shown.id]
        turn.ended.set()

    def _touch(self, **changes: Any) -> None:
        self.stored = evolve(self.stored, **changes, updated_at=datetime.now(UTC))
        self.last_used = trio.current_time()
        self._journal.save_session(self.stored)

    async def _run_turns(self) -> None:
        has_more = True
        try:
            while has_more:
                has_more = await self._finish_first(await self._run(self.turns[0]))
        finally:
            while has_more:
                has_more = await self._finish_first(HOST_STOPPED)

    async def _finish_first(self, error: NaryaError | None) -> bool:
        """Whether another turn is queued."""
        with trio.CancelScope(shield=True):
            async with self.changing:
                await self.finish(self.turns.popleft(), error)
                has_more = bool(self.turns)
        return has_more

    async def _run(self, turn: ActiveTurn) -> NaryaError | None:
        """Why it did not complete."""
        try:
            with turn.scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                turn.update(status=TurnStatus.RUNNING)
                self._journal.record(EventType.TURN_STARTED, turn.shown, {"model": turn.session.model})
                await self.lane.run(turn, self.changing)
                return None
        except Exception as failure:
            cause = first_cause(failure)
            if isinstance(cause, ProviderError):
                return NaryaError(Problem.PROVIDER_FAILED, cause.message)
            if isinstance(cause, NaryaError):
                return cause
            self._context.tasks.log.exception("Unexpected error in a turn")
            return _BUG
        return _INTERRUPTED
