"""Accepting a message for a session. It is in the store before it is acknowledged."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import trio
from attrs import asdict, evolve, field, frozen

from narya._util import limits
from narya._util.text import well_formed
from narya.errors import NaryaError, Problem, invalid_request
from narya.events.log import Write
from narya.model import ImagePart, Limits, Origin, Part, Session, Turn, TurnStatus, Unprompted, Usage
from narya.operations import SubmitMessage
from narya.sessions import unprompted
from narya.sessions.context import SessionContext
from narya.sessions.equipment import Equipment, Work
from narya.sessions.incoming import title_from
from narya.sessions.lane import LiveLane
from narya.sessions.limits import Allowance, check_cost_limit, limit_reached
from narya.sessions.live import LiveSession
from narya.sessions.own_servers import read_own_servers
from narya.sessions.skills import TYPED
from narya.sessions.transcript import new_message, text_in
from narya.sessions.turn import ActiveTurn, Shared
from narya.store import sessions as tables

_NO_MODEL = (
    "No model is chosen, and Narya never picks whom you pay. List the models with `narya models`, "
    "and then run: narya models --default PROVIDER/MODEL"
)


@frozen(kw_only=True)
class Start:
    """How a turn begins, where that is not with a person's message."""

    origin: Origin = "person"
    # The turn's id, for a caller that has to know it beforehand.
    turn_id: str | None = None
    work: Work | None = None
    # What earlier turns have spent of the same limits.
    steps: int = 0
    usage: Usage = field(factory=Usage)
    # This is done in the transaction that stores the turn.
    also: Write | None = None


BY_A_PERSON = Start()


async def accept(
    context: SessionContext,
    session: LiveSession,
    request: SubmitMessage,
    parts: list[Part],
    environment: Mapping[str, str],
    start: Start = BY_A_PERSON,
) -> str:
    """The id of the turn that takes the message. With no parts, that turn is a compaction."""
    key = request.key and well_formed(request.key)
    own_servers = None if request.tool_servers is None else read_own_servers(request.tool_servers)
    async with session.changing:
        if key and (
            earlier := await context.journal.read(partial(tables.turn_of_key, session=request.id, key=key))
        ):
            return earlier
        session.check_open()
        lane = await session.lane(request.lane_id)
        if lane.stored.kind == "subagent":
            raise invalid_request({"laneId": "a subagent takes no message"})
        await _check_typed_name(context, session.stored, request.text, environment)
        if lane.turns:
            _check_memory(context, parts)
        if request.steer and lane.turns and lane.turns[0].takes_steering:
            return await _steer(context, lane.turns[0], parts, key)
        given = asdict(request.limits or Limits(), filter=lambda _, value: value is not None)
        turn_limits = Limits(**{**context.settings.limits, **given})
        model = await _usable_model(context, session, turn_limits, environment)
        await lane.transcript.load()
        _check_room(context, lane)
        stored = session.stored
        turn = _new_turn(evolve(stored, model=model), lane, turn_limits, environment, start)
        shown, inbox = turn.shown, turn.inbox
        inbox += [new_message(shown, start.origin, parts)] if parts else []
        turn.is_unattended, turn.own_servers = request.unattended, own_servers
        turn.takes_steering = bool(parts) and not start.work
        if turn.takes_steering and lane is session.main:
            turn.notices, session.is_unattended = session.inbox, request.unattended
        # Once it is stored the turn must run, even if its client has left.
        with trio.CancelScope(shield=True):
            await context.journal.accept(shown, inbox, key, is_new=True, also=start.also)
            if start.work:
                session.runner.work[shown.id] = start.work
            session.enqueue(lane, turn, model=model, title=stored.title or title_from(parts))
            if not stored.title and title_from(parts) and "title" in context.package_code.slots:
                context.tasks.start_soon(session.ask_for_title, turn, inbox[0])
        return shown.id


async def wake(context: SessionContext, session: LiveSession) -> None:
    """Start a turn for the inbox, if the session is idle. If none can start, its messages wait."""
    environment = context.client_environments.of(session.stored.id)
    with suppress(NaryaError):
        async with session.changing:
            stored, lane, spent = session.stored, session.main, session.stored.unprompted or Unprompted()
            if lane.turns or stored.archived or spent.stopped or not (origin := session.inbox.wakes_for):
                return
            await lane.transcript.load()
            _check_room(context, lane)
            stored = evolve(stored, model=stored.model or context.settings.model)
            start = Start(origin=origin, steps=spent.steps, usage=spent.usage)
            turn = _new_turn(stored, lane, Limits(**context.settings.limits), environment, start)
            turn.is_unattended, turn.takes_steering, turn.notices = session.is_unattended, True, session.inbox
            with trio.CancelScope(shield=True):
                await context.journal.accept(turn.shown, [], None, is_new=True)
                turn.inbox += session.inbox.take(turn.shown)
                if spent.turns >= unprompted.MOST_TURNS:
                    session.runner.work[turn.shown.id] = _refuse_to_go_on
                session.enqueue(lane, turn)


async def _refuse_to_go_on(_: Equipment) -> None:
    raise limit_reached(f"{unprompted.MOST_TURNS} turns have run since a person's last message")


def _new_turn(
    session: Session, lane: LiveLane, turn_limits: Limits, environment: Mapping[str, str], start: Start
) -> ActiveTurn:
    shown = Turn(
        id=start.turn_id or str(uuid4()),
        session_id=session.id,
        lane_id=lane.stored.id,
        origin=start.origin,
        status=TurnStatus.QUEUED,
        created_at=datetime.now(UTC),
    )
    shared = Shared(Allowance(turn_limits, start.steps, start.usage))
    return ActiveTurn(shown, session, [], turn_limits, environment, shared=shared)


async def _steer(context: SessionContext, turn: ActiveTurn, parts: list[Part], key: str | None) -> str:
    if len(turn.inbox) >= limits.QUEUED_TURNS:
        raise _too_many(f"The turn is at the limit of {limits.QUEUED_TURNS} waiting messages")
    message = new_message(turn.shown, "person", parts)
    with trio.CancelScope(shield=True):
        await context.journal.accept(turn.shown, [message], key, is_new=False)
        turn.inbox.append(message)
    return turn.shown.id


async def _check_typed_name(
    context: SessionContext, session: Session, text: str, environment: Mapping[str, str]
) -> None:
    """A `/name` whose file is withheld or broken is refused. One that no file has may be a path."""
    if typed := TYPED.fullmatch(text):
        ladder = await context.ladders.load(session.directory, {**context.environment, **environment})
        if (
            not ladder.typed(typed[1])
            and (refusal := ladder.refusal(typed[1], "skill", "command")).problem is Problem.ENTRY_UNUSABLE
        ):
            raise refusal


async def _usable_model(
    context: SessionContext, session: LiveSession, turn_limits: Limits, environment: Mapping[str, str]
) -> str:
    """What would fail the turn at once refuses its message, which then stays out of the transcript."""
    context.settings.check()
    if not (model_id := session.stored.model or context.settings.model):
        raise NaryaError(Problem.NO_MODEL, _NO_MODEL)
    model = context.providers.model(model_id, environment)
    if turn_limits.cost:
        await model.describe()
        check_cost_limit(model, turn_limits)
    return model_id


def _check_room(context: SessionContext, lane: LiveLane) -> None:
    if len(lane.turns) > limits.QUEUED_TURNS:
        raise _too_many(f"The session is at the limit of {limits.QUEUED_TURNS} queued turns")
    if not lane.turns and len(context.turns) >= limits.RUNNING_TURNS:
        busy = {turn.shown.lane_id for turn in context.turns.values() if not turn.ended.is_set()}
        if len(busy) >= limits.RUNNING_TURNS:
            raise _too_many(f"The host is at the limit of {limits.RUNNING_TURNS} running turns")


def _check_memory(context: SessionContext, parts: list[Part]) -> None:
    """Messages wait in memory."""
    waiting = (part for turn in context.turns.values() for message in turn.inbox for part in message.parts)
    size = sum(
        len(part.data if isinstance(part, ImagePart) else text_in([part])) for part in (*parts, *waiting)
    )
    if size > limits.WAITING_CHARACTERS:
        raise _too_many(
            f"The host is at the limit of {limits.WAITING_CHARACTERS:,} characters of waiting messages"
        )


def _too_many(cause: str) -> NaryaError:
    return NaryaError(Problem.TOO_MANY_TURNS, f"{cause}. Send the message again later.")
