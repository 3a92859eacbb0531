"""Making a session, from nothing or as a fork of another."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from attrs import evolve

from narya._util.text import well_formed
from narya.errors import invalid_request
from narya.model import EventType, Session, Usage
from narya.model.choices import SessionOrigin
from narya.operations import CreateSession
from narya.sessions.agents import DEFAULT_AGENT, model_of, recipe_named
from narya.sessions.context import SessionContext
from narya.sessions.incoming import checked_title
from narya.sessions.sessions import Sessions
from narya.store import sessions as tables
from narya.workspace.worktrees import Worktree


async def agent_and_model(
    context: SessionContext,
    directory: str,
    agent: str | None,
    model: str | None,
    environment: Mapping[str, str],
) -> tuple[str, str | None]:
    """What a new session gets, if it asks for these."""
    settings = context.settings
    # With a mistake there, the default policy might be wider than the one that was meant.
    settings.check()
    if agent:
        ladder = await context.ladders.load(directory, {**context.environment, **environment})
        recipe = recipe_named(ladder, agent)
        agent, model = recipe.name, model or model_of(recipe, settings.model, context.providers, environment)
    else:
        agent, model = DEFAULT_AGENT, model or settings.model
    if model:
        context.providers.check(model)
    return agent, model


async def create(
    sessions: Sessions,
    request: CreateSession,
    directory: str,
    session_id: str | None = None,
    origin: SessionOrigin = "person",
) -> Session:
    context = sessions.context
    settings, now, environment = context.settings, datetime.now(UTC), request.environment or {}
    agent, model = await agent_and_model(context, directory, request.agent, request.model, environment)
    session = Session(
        id=session_id or str(uuid4()),
        directory=directory,
        title=checked_title(request.title or "", context.providers, environment),
        origin=origin,
        agent=agent,
        model=model,
        effort=request.effort or settings.effort,
        policy=request.policy or settings.policy,
        lane_id=str(uuid4()),
        created_at=now,
        updated_at=now,
    )
    context.client_environments.update(session.id, request.environment)
    if request.worktree:
        setup = request.setup and well_formed(request.setup)
        worktree = await context.worktrees.create(
            session.id, directory, setup, context.variables_of(session.id)
        )
        session = evolve(_in_worktree(session, worktree), setup=setup)
    elif request.setup:
        raise invalid_request({"setup": "it is only for a session with a worktree"})
    await context.journal.commit_session(EventType.SESSION_CREATED, session)
    await sessions.open_new(session)
    return session


async def fork(sessions: Sessions, session_id: str, message_id: str | None) -> Session:
    context, parent, now = sessions.context, await sessions.get(session_id), datetime.now(UTC)
    message_id = message_id and well_formed(message_id)
    last = await context.journal.read(
        partial(tables.last_place_of_fork, lane=parent.lane_id, message=message_id)
    )
    if last is None:
        raise invalid_request({"messageId": "the session has no such message"})
    fork = evolve(
        parent,
        id=str(uuid4()),
        lane_id=str(uuid4()),
        forked_from=parent.id,
        usage=Usage(),
        status="idle",
        context=None,
        unprompted=None,
        origin="person",
        archived=False,
        created_at=now,
        updated_at=now,
    )
    if parent.worktree:
        async with (await sessions.open(parent.id)).while_idle():
            worktree = await context.worktrees.copy(parent.id, fork.id, context.variables_of(parent.id))
        fork = _in_worktree(fork, worktree)
    copy = partial(
        tables.copy_messages,
        lane=parent.lane_id,
        last_place=last,
        to_session=fork.id,
        to_lane=fork.lane_id,
    )
    await context.journal.commit_session(EventType.SESSION_CREATED, fork, copy)
    context.client_environments.update(fork.id, context.client_environments.of(parent.id) or None)
    return fork


def _in_worktree(session: Session, worktree: Worktree) -> Session:
    return evolve(session, worktree=True, worktree_path=worktree.directory, branch=worktree.branch)
