"""All of a host's sessions. Those in use are in memory, and the others only in the store."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import trio
from attrs import asdict, evolve
from msgspec import UNSET

from narya._util.text import one_line, well_formed
from narya.config.types import Config
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import Changes, EventType, Lane, Session, Turn, Usage, UsageReport
from narya.model.choices import SessionOrigin
from narya.operations import CreateSession, ListSessions, SubmitMessage, UpdateSession
from narya.packages.package import PackageCode
from narya.sessions import changes, intake
from narya.sessions.agents import DEFAULT_AGENT, model_of, recipe_named
from narya.sessions.context import SessionContext
from narya.sessions.equipment import AddTools
from narya.sessions.incoming import checked_parts
from narya.sessions.journal import from_body
from narya.sessions.live import LiveSession
from narya.sessions.queries import lanes_of, latest_sessions, load_session, usage_report
from narya.sessions.recovery import recover
from narya.store import sessions as tables
from narya.workspace.saved_results import prune_results
from narya.workspace.worktrees import Worktree

if TYPE_CHECKING:
    from narya.packages.installed import Packages

IDLE_SECONDS = 300

_MOST_ENVIRONMENTS = 1000
_PRUNE_SECONDS = 600


def _in_worktree(session: Session, worktree: Worktree) -> Session:
    return evolve(session, worktree=True, worktree_path=worktree.directory, branch=worktree.branch)


class Sessions:
    def __init__(self, context: SessionContext) -> None:
        self.journal, self.providers, self.ladders = context.journal, context.providers, context.ladders
        self.context = context
        self.more_tools: list[AddTools] = []
        # Each is awaited with the id of a session that is being archived.
        self.on_archived: list[Callable[[str], Awaitable[None]]] = []
        self._live: dict[str, LiveSession] = {}
        # The variables that each session was last given. They are never stored.
        self._environments: dict[str, Mapping[str, str]] = {}

    def reconfigure(self, config: Config, packages: "Packages | None") -> None:
        self.context.settings = config.sessions
        self.context.package_code = packages.code(config.extensions) if packages else PackageCode()
        self.context.ladders.packages = packages.sources if packages else ()
        self.providers.configure(config.providers, config.saved_variables)

    async def recover(self) -> None:
        await recover(self.context, self.open)

    async def keep_tidy(self) -> None:
        """Unload idle sessions, which frees their memory and their instances of tool servers."""
        try:
            while True:
                await trio.sleep(IDLE_SECONDS / 10)
                if self.journal.events.refusal:
                    continue
                for session in list(self._live.values()):
                    is_busy = session.turns or session.users or session.changing.locked()
                    if not is_busy and trio.current_time() - session.last_used >= IDLE_SECONDS:
                        self._live.pop(session.stored.id).runner.close()
        finally:
            with trio.CancelScope(shield=True):
                await self.providers.aclose()

    async def keep_pruned(self) -> None:
        while True:
            await trio.sleep(_PRUNE_SECONDS)
            await self.context.checkpoints.prune()
            await self.context.sandboxes.prune()
            await prune_results(self.context.home)

    async def latest(
        self, request: ListSessions, directory: str | None, before: tuple[int, str] | None
    ) -> list[tuple[tuple[int, str], Session]]:
        found = await latest_sessions(self.journal, request, directory, before)
        return [(key, self._live[each.id].shown if each.id in self._live else each) for key, each in found]

    async def usage(self, since: datetime | None) -> UsageReport:
        return await usage_report(self.journal, since)

    async def get(self, session_id: str) -> Session:
        live = self._live.get(session_id)
        return live.shown if live else await load_session(self.journal, session_id)

    async def lanes(self, session_id: str, after: int | None, limit: int) -> list[tuple[int, Lane]]:
        found = await lanes_of(self.journal, await self.get(session_id), after, limit)
        live = self._live[session_id].lanes if session_id in self._live else {}
        return [
            (place, live[lane.id].with_status(lane) if lane.id in live else lane) for place, lane in found
        ]

    async def agent_and_model(
        self, directory: str, agent: str | None, model: str | None, environment: Mapping[str, str]
    ) -> tuple[str, str | None]:
        """What a new session gets, if it asks for these."""
        settings = self.context.settings
        # With a mistake there, the default policy might be wider than the one that was meant.
        settings.check()
        if agent:
            ladder = await self.ladders.load(directory, {**self.context.environment, **environment})
            recipe = recipe_named(ladder, agent)
            agent, model = recipe.name, model or model_of(recipe, settings.model, self.providers, environment)
        else:
            agent, model = DEFAULT_AGENT, model or settings.model
        if model:
            self.providers.check(model)
        return agent, model

    async def create(
        self,
        request: CreateSession,
        directory: str,
        session_id: str | None = None,
        origin: SessionOrigin = "person",
    ) -> Session:
        settings, now, environment = self.context.settings, datetime.now(UTC), request.environment or {}
        agent, model = await self.agent_and_model(directory, request.agent, request.model, environment)
        session = Session(
            id=session_id or str(uuid4()),
            directory=directory,
            title=self._as_title(request.title or "", environment),
            origin=origin,
            agent=agent,
            model=model,
            effort=request.effort or settings.effort,
            policy=request.policy or settings.policy,
            lane_id=str(uuid4()),
            created_at=now,
            updated_at=now,
        )
        self.environment_of(session.id, request.environment)
        if request.worktree:
            setup = request.setup and well_formed(request.setup)
            worktree = await self.context.worktrees.create(
                session.id, directory, setup, self.variables(session.id)
            )
            session = evolve(_in_worktree(session, worktree), setup=setup)
        elif request.setup:
            raise invalid_request({"setup": "it is only for a session with a worktree"})
        await self.journal.commit_session(EventType.SESSION_CREATED, session)
        (await self._load(session, is_new=True)).main.transcript.begin_empty()
        return session

    async def update(self, request: UpdateSession) -> Session:
        given: dict[str, Any] = asdict(
            request, filter=lambda field, value: field.name != "id" and value is not UNSET
        )
        session = await self.open(request.id)
        if "model" in given:
            self.providers.check(given["model"])
        if "agent" in given:
            ladder = await self.ladders.load(session.stored.directory, self.variables(request.id))
            recipe = recipe_named(ladder, given["agent"])
            model = model_of(recipe, session.stored.model, self.providers, self.environment_of(request.id))
            given = {"model": model, **given, "agent": recipe.name}
        if "title" in given:
            given["title"] = self._as_title(given["title"], self.environment_of(request.id))
        await session.update(EventType.SESSION_UPDATED, given)
        return session.shown

    async def set_archived(self, session_id: str, archived: bool) -> Session:
        session = await self.open(session_id)
        if session.stored.archived != archived:
            kind = EventType.SESSION_ARCHIVED if archived else EventType.SESSION_UNARCHIVED
            await session.update(kind, {"archived": archived})
        if archived:
            await session.interrupt()
            await self.stop_background_work(session_id)
            session.runner.close()
            async with session.changing:
                # It may have been unarchived meanwhile.
                if session.stored.archived:
                    await self._clean_up(session.stored)
        return session.shown

    async def stop_background_work(self, session_id: str) -> None:
        for listener in self.on_archived:
            await listener(session_id)

    async def clean_up_if_idle(self, session_id: str) -> None:
        """Free what archiving frees, but leave the session open to messages."""
        session = await self.open(session_id)
        async with session.changing:
            if not session.turns:
                session.runner.close()
                await self._clean_up(session.stored)

    async def _clean_up(self, session: Session) -> None:
        await self.context.sandboxes.forget(session.id)
        if session.worktree:
            try:
                await self.context.worktrees.remove_if_unchanged(session.id, self.variables(session.id))
            except NaryaError as error:
                self.context.tasks.log.warning("%s", error.message)

    async def fork(self, session_id: str, message_id: str | None) -> Session:
        parent, now = await self.get(session_id), datetime.now(UTC)
        message_id = message_id and well_formed(message_id)
        last = await self.journal.read(
            partial(tables.last_place_of_fork, lane=parent.lane_id, message=message_id)
        )
        if last is None:
            raise invalid_request({"messageId": "the session has no such message"})
        fork = evolve(parent, id=str(uuid4()), lane_id=str(uuid4()), forked_from=parent.id, usage=Usage())
        fork = evolve(
            fork,
            status="idle",
            context=None,
            unprompted=None,
            origin="person",
            archived=False,
            created_at=now,
            updated_at=now,
        )
        if parent.worktree:
            async with (await self.open(parent.id)).while_idle():
                worktree = await self.context.worktrees.copy(parent.id, fork.id, self.variables(parent.id))
            fork = _in_worktree(fork, worktree)
        copy = partial(
            tables.copy_messages,
            lane=parent.lane_id,
            last_place=last,
            to_session=fork.id,
            to_lane=fork.lane_id,
        )
        await self.journal.commit_session(EventType.SESSION_CREATED, fork, copy)
        self.environment_of(fork.id, self._environments.get(parent.id))
        return fork

    async def submit(self, request: SubmitMessage, start: intake.Start = intake.BY_A_PERSON) -> str:
        """The id of the turn that takes the message."""
        session = await self.open(request.id)
        environment = self.environment_of(request.id, request.environment)
        mask_keys = partial(self.providers.mask_keys, client_environment=environment)
        parts = checked_parts(request.text, request.images or (), mask_keys)
        return await intake.accept(self.context, session, request, parts, environment, start)

    async def compact(self, session_id: str, environment: Mapping[str, str] | None) -> str:
        session, environment = await self.open(session_id), self.environment_of(session_id, environment)
        return await intake.accept(self.context, session, SubmitMessage(session_id, ""), [], environment)

    async def interrupt(self, session_id: str, lane_id: str | None) -> None:
        session = await self.open(session_id)
        await session.interrupt(await session.lane(lane_id) if lane_id else None)

    async def diff(self, session_id: str, turn_id: str | None) -> Changes:
        await self.get(session_id)
        turn_id = turn_id and well_formed(turn_id)
        found = await self.context.checkpoints.diff(session_id, turn_id)
        if turn_id and not found.files and (await self.turn(turn_id, 0)).session_id != session_id:
            raise NaryaError(Problem.UNKNOWN_TURN, "That turn is another session's.")
        return found

    async def undo(self, session_id: str, turn_id: str | None, *, dry_run: bool) -> Changes:
        session = await self.open(session_id)
        return await changes.undo(self.context, session, turn_id and well_formed(turn_id), dry_run=dry_run)

    async def apply(self, session_id: str, *, dry_run: bool) -> Changes:
        session = await self.open(session_id)
        return await changes.apply(self.context, session, self.variables(session_id), dry_run=dry_run)

    async def turn(self, turn_id: str, wait: float) -> Turn:
        if active := self.context.turns.get(turn_id):
            with trio.move_on_after(wait):
                await active.ended.wait()
            return active.shown
        if body := await self.journal.read(partial(tables.load, table="turns", row_id=turn_id)):
            return from_body(body, Turn)
        raise NaryaError(Problem.UNKNOWN_TURN, f'There is no turn "{turn_id[:100]}".')

    async def open(self, session_id: str) -> LiveSession:
        session = self._live.get(session_id) or await self._load(await load_session(self.journal, session_id))
        session.last_used = trio.current_time()
        return session

    async def _load(self, stored: Session, *, is_new: bool = False) -> LiveSession:
        # A fork's transcript names the saved results of the sessions that it came from.
        lineage = [stored]
        while parent := lineage[-1].forked_from:
            lineage.append(await load_session(self.journal, parent))
        folders = [self.context.home.results / each.id for each in lineage]
        session = LiveSession(self.context, stored, folders, self.more_tools, self._wake)
        if not is_new:
            await session.inbox.load()
        # Another request may have loaded it meanwhile.
        return self._live.setdefault(stored.id, session)

    async def _wake(self, session: LiveSession) -> None:
        await intake.wake(self.context, session, self.environment_of(session.stored.id))

    def environment_of(self, session_id: str, given: Mapping[str, str] | None = None) -> Mapping[str, str]:
        """The client's variables. Those that are given replace the ones before."""
        if given is not None:
            self._environments.pop(session_id, None)
            self._environments[session_id] = given
            if len(self._environments) > _MOST_ENVIRONMENTS:
                del self._environments[next(iter(self._environments))]
        return self._environments.get(session_id, {})

    def variables(self, session_id: str) -> Mapping[str, str]:
        return {**self.context.environment, **self.environment_of(session_id)}

    def _as_title(self, text: str, environment: Mapping[str, str]) -> str | None:
        return one_line(self.providers.mask_keys(well_formed(text), environment), 256) or None
