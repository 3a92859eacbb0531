"""A session that is in use: each of its lanes runs one turn at a time, and later messages queue."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import trio
from attrs import evolve

from narya.errors import NaryaError, Problem
from narya.model import EventType, Lane, Message, Session, TextPart, Turn, TurnStatus
from narya.sessions import unprompted
from narya.sessions.context import SessionContext
from narya.sessions.equipment import AddTools
from narya.sessions.extensions import from_slot
from narya.sessions.hooks import withhold_unchecked
from narya.sessions.inbox import Inbox
from narya.sessions.incoming import title_from
from narya.sessions.journal import about_session
from narya.sessions.lane import HOST_STOPPED, LiveLane, main_lane, outcome_of
from narya.sessions.programs import Programs
from narya.sessions.queries import load_lane
from narya.sessions.runner import Runner
from narya.sessions.transcript import new_message
from narya.sessions.turn import ActiveTurn


class LiveSession:
    def __init__(
        self,
        context: SessionContext,
        stored: Session,
        result_folders: list[Path],
        more_tools: Sequence[AddTools],
        wake: Callable[["LiveSession"], Awaitable[None]],
    ) -> None:
        self.stored, self.main = stored, LiveLane(context.journal, main_lane(stored))
        # By id. A subagent's is here only while it runs.
        self.lanes = {stored.lane_id: self.main}
        # Held while a change is being stored, so that a turn cannot end between a check and that change.
        self.changing = trio.Lock()
        self.runner = Runner(context, stored.id, result_folders, self.lanes, self.changing, more_tools)
        self._wake_soon = partial(context.tasks.start_soon, wake, self)
        self.inbox = Inbox(context.journal, stored, self._wake_soon)
        # What keeps it in memory besides its turns, such as monitors.
        self.users: set[object] = set()
        # As the person's latest message said, which holds for the turns that nobody typed.
        self.is_unattended = False
        self.last_used = trio.current_time()
        self._context, self._journal = context, context.journal

    @property
    def turns(self) -> list[ActiveTurn]:
        """Those that run or are queued, without subagents'."""
        return [turn for lane in self.lanes.values() for turn in lane.turns if not turn.parent]

    @property
    def shown(self) -> Session:
        if not (turns := [turn.shown for turn in self.turns]):
            return self.stored
        is_waiting = any(turn.status is TurnStatus.WAITING for turn in turns)
        usage = sum((turn.usage for turn in turns), self.stored.usage)
        context = (self.main.turns[0].context_size if self.main.turns else None) or self.stored.context
        return evolve(
            self.stored, status="waiting" if is_waiting else "running", usage=usage, context=context
        )

    def check_open(self) -> None:
        if self.stored.archived:
            message = f"The session is archived. Run: narya sessions unarchive {self.stored.id}"
            raise NaryaError(Problem.SESSION_ARCHIVED, message)

    async def lane(self, lane_id: str | None) -> LiveLane:
        """By default the main one. A subagent that has ended is not kept in memory."""
        if lane := self.lanes.get(lane_id or self.stored.lane_id):
            return lane
        lane = LiveLane(self._journal, await load_lane(self._journal, self.stored, lane_id))
        return self.lanes.setdefault(lane.stored.id, lane) if lane.stored.kind == "side" else lane

    async def add_side_lane(self) -> Lane:
        async with self.changing:
            self.check_open()
            await self.main.transcript.load()
            lane = Lane(
                id=str(uuid4()),
                session_id=self.stored.id,
                kind="side",
                parent_id=self.stored.lane_id,
                agent=self.stored.agent,
                after_message_id=self.main.transcript.end_of_last_whole_step(),
                created_at=datetime.now(UTC),
            )
            await self._journal.commit_lane(lane)
        return lane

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

    async def ask_for_title(self, turn: ActiveTurn, first: Message) -> None:
        """A package's title replaces the one made from the first message, and no other."""
        text = await from_slot(Programs(self._context, turn), "title", [first])
        async with self.changing:
            if text and self.stored.title == title_from(first.parts):
                self._touch(title=title_from([TextPart(text=text.splitlines()[0])]))
                self._journal.events.record(EventType.SESSION_UPDATED, about_session(self.stored))

    def enqueue(self, lane: LiveLane, turn: ActiveTurn, **changes: Any) -> None:
        """`changing` must be held, and the turn must be in the store."""
        self._touch(**changes)
        lane.turns.append(turn)
        self._context.turns[turn.shown.id] = turn
        if len(lane.turns) == 1:
            self._context.tasks.start_soon(self._run_turns, lane)

    @asynccontextmanager
    async def while_idle(self) -> AsyncIterator[None]:
        """No turn can start meanwhile, and a client that leaves does not cut the work short."""
        async with self.changing:
            if self.turns:
                advice = f"Wait for it, or run: narya sessions interrupt {self.stored.id[:8]}"
                raise NaryaError(Problem.SESSION_BUSY, f"A turn is running. {advice}")
            with trio.CancelScope(shield=True):
                yield

    async def tell_model(self, text: str) -> None:
        """Add a notice to the main transcript, between turns. `changing` must be held."""
        transcript, stored = self.main.transcript, self.stored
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

    async def interrupt(self, lane: LiveLane | None = None) -> None:
        """By default, every lane."""
        async with self.changing:
            turns = list(lane.turns) if lane else self.turns
            for turn in turns:
                turn.takes_steering = False
                turn.scope.cancel()
        for turn in turns:
            await turn.ended.wait()

    async def finish(self, lane: LiveLane, turn: ActiveTurn, error: NaryaError | None) -> None:
        # Other sessions' models see titles, so none is made from a message that is withheld.
        if any(
            title_from(each.parts) == self.stored.title for each in withhold_unchecked(self._context, turn)
        ):
            self.stored = evolve(self.stored, title=None)
        self.runner.work.pop(turn.shown.id, None)
        lane.conclude(turn, unprompted.explained(turn, error))
        if lane is self.main:
            self.stored = evolve(self.stored, unprompted=unprompted.after(turn, self.stored.unprompted))
        self._journal.finish(turn.shown)
        context = (turn.context_size if lane is self.main else None) or self.stored.context
        self._touch(usage=self.stored.usage + turn.shown.usage, context=context)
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

    async def _run_turns(self, lane: LiveLane) -> None:
        has_more = True
        try:
            while has_more:
                error = await outcome_of(
                    lane.turns[0], partial(self._run_first, lane), self._context.tasks.log
                )
                has_more = await self._finish_first(lane, error)
        finally:
            while has_more:
                has_more = await self._finish_first(lane, HOST_STOPPED)

    async def _run_first(self, lane: LiveLane) -> None:
        turn = lane.turns[0]
        self._journal.record(EventType.TURN_STARTED, turn.shown, {"model": turn.session.model})
        await self.runner.run(lane, turn)

    async def _finish_first(self, lane: LiveLane, error: NaryaError | None) -> bool:
        """Whether another turn is queued."""
        with trio.CancelScope(shield=True):
            async with self.changing:
                await self.finish(lane, lane.turns.popleft(), error)
                has_more = bool(lane.turns)
        if self.inbox.wakes_for and error is not HOST_STOPPED:
            self._wake_soon()
        return has_more
