"""All of a host's sessions. Those in use are in memory, and the others only in the store."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import trio
from attrs import asdict
from msgspec import UNSET

from narya.config.types import Config
from narya.errors import NaryaError, Problem
from narya.model import EventType, Lane, Session, Turn
from narya.operations import ListSessions, SubmitMessage, UpdateSession
from narya.packages.package import PackageCode
from narya.sessions import intake
from narya.sessions.agents import model_of, recipe_named
from narya.sessions.context import SessionContext
from narya.sessions.equipment import AddTools
from narya.sessions.incoming import checked_parts, checked_title
from narya.sessions.journal import from_body
from narya.sessions.live import LiveSession
from narya.sessions.queries import lanes_of, latest_sessions, load_session
from narya.store import sessions as tables
from narya.workspace.saved_results import prune_results

if TYPE_CHECKING:
    from narya.packages.installed import Packages

IDLE_SECONDS = 300

_PRUNE_SECONDS = 600


class Sessions:
    def __init__(self, context: SessionContext) -> None:
        self.journal, self.providers, self.ladders = context.journal, context.providers, context.ladders
        self.context = context
        self.more_tools: list[AddTools] = []
        # Each is awaited with the id of a session that is being archived.
        self.on_archived: list[Callable[[str], Awaitable[None]]] = []
        self._live: dict[str, LiveSession] = {}

    def reconfigure(self, config: Config, packages: "Packages | None") -> None:
        self.context.settings = config.sessions
        self.context.package_code = packages.code(config.extensions) if packages else PackageCode()
        self.context.ladders.packages = packages.sources if packages else ()
        self.providers.configure(config.providers, config.saved_variables)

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

    async def get(self, session_id: str) -> Session:
        live = self._live.get(session_id)
        return live.shown if live else await load_session(self.journal, session_id)

    async def lanes(self, session_id: str, after: int | None, limit: int) -> list[tuple[int, Lane]]:
        found = await lanes_of(self.journal, await self.get(session_id), after, limit)
        live = self._live[session_id].lanes if session_id in self._live else {}
        return [
            (place, live[lane.id].with_status(lane) if lane.id in live else lane) for place, lane in found
        ]

    async def update(self, request: UpdateSession) -> Session:
        given: dict[str, Any] = asdict(
            request, filter=lambda field, value: field.name != "id" and value is not UNSET
        )
        session = await self.open(request.id)
        environment = self.context.client_environments.of(request.id)
        if "model" in given:
            self.providers.check(given["model"])
        if "agent" in given:
            ladder = await self.ladders.load(session.stored.directory, self.context.variables_of(request.id))
            recipe = recipe_named(ladder, given["agent"])
            model = model_of(recipe, session.stored.model, self.providers, environment)
            given = {"model": model, **given, "agent": recipe.name}
        if "title" in given:
            given["title"] = checked_title(given["title"], self.providers, environment)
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
                await self.context.worktrees.remove_if_unchanged(
                    session.id, self.context.variables_of(session.id)
                )
            except NaryaError as error:
                self.context.tasks.log.warning("%s", error.message)

    async def submit(self, request: SubmitMessage, start: intake.Start = intake.BY_A_PERSON) -> str:
        """The id of the turn that takes the message."""
        session = await self.open(request.id)
        environment = self.context.client_environments.update(request.id, request.environment)
        mask_keys = partial(self.providers.mask_keys, client_environment=environment)
        parts = checked_parts(request.text, request.images or (), mask_keys)
        return await intake.accept(self.context, session, request, parts, environment, start)

    async def compact(self, session_id: str, environment: Mapping[str, str] | None) -> str:
        session = await self.open(session_id)
        environment = self.context.client_environments.update(session_id, environment)
        return await intake.accept(self.context, session, SubmitMessage(session_id, ""), [], environment)

    async def interrupt(self, session_id: str, lane_id: str | None) -> None:
        session = await self.open(session_id)
        await session.interrupt(await session.lane(lane_id) if lane_id else None)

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

    async def open_new(self, stored: Session) -> None:
        """One that was just created has nothing to be read from the store."""
        (await self._load(stored, is_new=True)).main.transcript.begin_empty()

    async def _load(self, stored: Session, *, is_new: bool = False) -> LiveSession:
        # A fork's transcript names the saved results of the sessions that it came from.
        lineage = [stored]
        while parent := lineage[-1].forked_from:
            lineage.append(await load_session(self.journal, parent))
        folders = [self.context.home.results / each.id for each in lineage]
        session = LiveSession(
            self.context, stored, folders, self.more_tools, partial(intake.wake, self.context)
        )
        if not is_new:
            await session.inbox.load()
        # Another request may have loaded it meanwhile.
        return self._live.setdefault(stored.id, session)
