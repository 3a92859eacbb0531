"""The `task` tool: a model with a fresh context, on a lane of its own, inside its parent's turn."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeAlias, cast
from uuid import uuid4

import trio
from attrs import evolve, frozen

from narya._util import limits
from narya._util.text import one_line
from narya.errors import NaryaError, Problem
from narya.ladder.ladder import Ladder
from narya.model import EventType, Lane, LaneStatus, TextPart, Turn, TurnStatus
from narya.permissions.policy import Policy
from narya.sessions.agents import DEFAULT_AGENT, may_delegate, model_of, recipe_named
from narya.sessions.context import SessionContext
from narya.sessions.lane import INTERRUPTED, LiveLane, outcome_of
from narya.sessions.limits import GO_ON
from narya.sessions.transcript import new_message
from narya.sessions.turn import ActiveTurn
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import STRING, define_tool
from narya.workspace.results import Block, ToolError, text_block

TASK = define_tool(
    "task",
    "Give work to a subagent, which knows only prompt, and get its last reply. Calls of one reply run "
    f"side by side, at most {limits.SUBAGENTS_AT_ONCE}.",
    {"prompt": STRING, "agent": STRING},
    "prompt",
)

# What skills that were written for Claude Code call its built-in subagents.
_OTHER_NAMES = {"general-purpose": "code", "Explore": "explore", "Plan": "explore"}

Check: TypeAlias = Callable[[str], Awaitable[str | None]]
"""From a subagent's last reply, to what it is told next, if anything."""


@frozen
class Subagents:
    context: SessionContext
    parent: ActiveTurn
    policy: Policy
    ladder: Ladder
    # The session's lanes that are in memory.
    lanes: dict[str, LiveLane]
    run_turn: Callable[[LiveLane, ActiveTurn], Awaitable[None]]

    async def judge(self, request: Request) -> Judged:
        return Judged(
            request.tool, self.policy.for_read(request.tool.name, None), partial(self._call, request)
        )

    async def wait_for_room(self) -> None:
        """The room lasts until the caller next awaits anything but `run`."""
        while self.parent.shared.subagents_running >= limits.SUBAGENTS_AT_ONCE:
            await self.parent.shared.subagent_ended.wait()

    async def run(self, prompt: str, agent: str | None, call_id: str, check: Check | None = None) -> Turn:
        """Its part of the turn, once that has ended in any way. Raises `NaryaError` if it cannot start."""
        lane, turn = self._begin(prompt, agent or DEFAULT_AGENT, call_id)
        error: NaryaError | None = INTERRUPTED
        try:
            error = await outcome_of(turn, partial(self._converse, lane, turn, check), self.context.tasks.log)
        finally:
            turn.shared.subagents_running -= 1
            turn.shared.subagent_ended.set()
            turn.shared.subagent_ended = trio.Event()
            del self.lanes[lane.stored.id]
            end_subagent(self.context, lane, turn, error)
        return evolve(turn.shown, text=lane.transcript.last_text(turn.shown))

    async def _converse(self, lane: LiveLane, turn: ActiveTurn, check: Check | None) -> None:
        await self.run_turn(lane, turn)
        while check and (told := await check(lane.transcript.last_text(turn.shown) or "")):
            turn.inbox.append(new_message(turn.shown, "parent", [TextPart(text=told)]))
            await self.run_turn(lane, turn)

    async def _call(self, request: Request) -> Block:
        try:
            ended = await self.run(
                request.arguments["prompt"], request.arguments.get("agent"), request.call_id
            )
        except NaryaError as error:
            raise ToolError(error.message) from None
        if ended.error:
            said = f"\nIts last words:\n{ended.text}" if ended.text else ""
            raise ToolError(
                f"The subagent ended as {ended.status}: {ended.error.message.removesuffix(GO_ON)}{said}"
            )
        return text_block(ended.text or "[The subagent ended with no answer.]")

    def _begin(self, prompt: str, agent: str, call_id: str) -> tuple[LiveLane, ActiveTurn]:
        if agent not in self.ladder.active("agent"):
            agent = _OTHER_NAMES.get(agent, agent)
        parent, now, recipe = self.parent, datetime.now(UTC), recipe_named(self.ladder, agent)
        if not prompt.strip():
            raise NaryaError(Problem.INVALID_REQUEST, "The prompt is empty.")
        if not may_delegate(parent.tools, self.ladder.active("agent")[recipe.name]):
            raise NaryaError(Problem.DENIED, f'"{recipe.name}" cannot be your subagent.')
        _check_room(parent)
        stored = Lane(
            id=str(uuid4()),
            session_id=parent.shown.session_id,
            kind="subagent",
            parent_id=parent.shown.lane_id,
            agent=recipe.name,
            status="running",
            title=one_line(prompt, 80),
            turn_id=parent.shown.id,
            call_id=call_id,
            created_at=now,
        )
        shown = Turn(
            id=parent.shown.id,
            session_id=stored.session_id,
            lane_id=stored.id,
            status=TurnStatus.RUNNING,
            created_at=now,
        )
        model = model_of(recipe, parent.session.model, self.context.providers, parent.environment)
        turn = ActiveTurn(
            shown,
            evolve(
                parent.session, agent=recipe.name, model=model, effort=recipe.effort or parent.session.effort
            ),
            [new_message(shown, "parent", [TextPart(text=prompt)])],
            # The parent's deadline covers its subagents.
            evolve(parent.limits, seconds=None),
            parent.environment,
            parent.is_unattended,
            parent=parent,
            shared=parent.shared,
            tools=parent.tools,
        )
        lane = self.lanes[stored.id] = LiveLane(self.context.journal, stored)
        lane.transcript.begin_empty()
        lane.turns.append(turn)
        parent.shared.subagents_started += 1
        parent.shared.subagents_running += 1
        self.context.journal.save_lane(EventType.LANE_CREATED, stored)
        return lane, turn


def end_subagent(context: SessionContext, lane: LiveLane, turn: ActiveTurn, error: NaryaError | None) -> None:
    lane.conclude(turn, error)
    ended = evolve(lane.stored, status=cast(LaneStatus, turn.shown.status.value))
    context.journal.save_lane(EventType.LANE_FINISHED, ended, turn.shown)
    turn.ended.set()


def _check_room(parent: ActiveTurn) -> None:
    for count, most, what in (
        (len(parent.lineage) - 1, limits.SUBAGENT_DEPTH, "levels of subagents. Do the work yourself"),
        (
            parent.shared.subagents_running,
            limits.SUBAGENTS_AT_ONCE,
            "subagents at once. Do the work yourself, or try later",
        ),
        (parent.shared.subagents_started, parent.shared.most_subagents, "subagents. Do the work yourself"),
    ):
        if count >= most:
            raise NaryaError(Problem.LIMIT_REACHED, f"The turn is at the limit of {most} {what}.")
