"""Running fires. A fire's session and turn have its id, so that they can be found after any crash."""

import os
from contextlib import suppress
from functools import partial
from math import inf

import trio
from attrs import evolve

from narya._util import limits
from narya._util.tasks import contained
from narya._util.text import one_line
from narya.automation.schedules import clock
from narya.errors import NaryaError, Problem
from narya.model import EventType, Fire, Schedule, Turn
from narya.model.conversion import converter
from narya.operations import CreateSession, SubmitMessage
from narya.sessions import changes, creating
from narya.sessions.intake import Start
from narya.sessions.journal import as_body, from_body
from narya.sessions.sessions import Sessions
from narya.store import schedules as table

# The rest of the host's turns are left for people.
AT_ONCE = limits.RUNNING_TURNS // 4

# Starting and ending a fire both run git over a whole repository.
_USING_GIT_AT_ONCE = 4
_START_SECONDS = 600
_ANSWER_CHARACTERS = 300
_IN_RECORDS = ("scheduleId", "sessionId", "dueAt", "status", "usage", "reason", "changedFiles")


class Fires:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._journal = sessions, sessions.journal
        self._running, self._using_git = trio.Semaphore(AT_ONCE), trio.Semaphore(_USING_GIT_AT_ONCE)
        # By schedule, the fire whose task is alive, until its turn ends. The scope is its wait for a place.
        self._live: dict[str, trio.CancelScope] = {}

    def is_running(self, schedule_id: str) -> bool:
        return schedule_id in self._live

    def drop_queued(self, schedule_id: str) -> None:
        if waiting := self._live.get(schedule_id):
            waiting.cancel()

    async def recover(self) -> None:
        for body in await self._journal.read(table.open_fires):
            reason = "The host stopped before the fire could start. It is not tried again."
            fire = evolve(from_body(body, Fire), status="interrupted", reason=reason)
            self._sessions.context.tasks.start_soon(self._end, fire)

    async def latest(self, schedule_id: str, before: int | None, limit: int) -> list[tuple[int, Fire]]:
        query = partial(table.latest_fires, schedule=schedule_id, before=before, limit=limit)
        rows = await self._journal.read(query)
        return [(place, self._shown(from_body(body, Fire))) for place, body in rows]

    async def last_of(self, schedule_ids: list[str]) -> dict[str, Fire]:
        """By schedule, for those that have fired."""
        bodies = await self._journal.read(partial(table.last_fires, schedules=schedule_ids))
        fires = (self._shown(from_body(body, Fire)) for body in bodies)
        return {fire.schedule_id: fire for fire in fires}

    def _shown(self, fire: Fire) -> Fire:
        if fire.finished_at:
            return fire
        if turn := self._sessions.context.turns.get(fire.id):
            fire = _with_turn(fire, turn.shown)
        # It has not ended until its files are counted and its worktree is put away.
        return evolve(fire, status="running") if fire.session_id else fire

    def _save(self, fire: Fire, kind: EventType | None = None) -> None:
        """With the next flush."""
        row = (fire.id, fire.schedule_id, not fire.finished_at, as_body(fire))
        self._journal.events.along_with_records(f"fire {fire.id}", lambda db: table.save_fire(db, *row))
        if kind:
            shown = converter.unstructure(fire)
            data = {"fireId": fire.id, **{key: shown[key] for key in _IN_RECORDS if key in shown}}
            self._journal.events.record(kind, data)

    async def commit_and_start(self, added: list[tuple[Schedule, Fire]]) -> None:
        """Raises NRY-0012. Then none starts, and each says so once the store takes writes again."""
        for _, fire in added:
            self._save(fire, EventType.SCHEDULE_SKIPPED if fire.finished_at else EventType.SCHEDULE_FIRED)
        to_start = [(schedule, fire) for schedule, fire in added if not fire.finished_at]
        with trio.CancelScope(shield=True):
            try:
                await self._journal.events.flush()
            except NaryaError as error:
                for _, fire in to_start:
                    self._finish(evolve(fire, status="failed", reason=error.message))
                raise
            for schedule, fire in to_start:
                self._live[schedule.id] = trio.CancelScope()
                self._sessions.context.tasks.start_soon(self._run, schedule, fire)

    async def _run(self, schedule: Schedule, fire: Fire) -> None:
        outcome = evolve(fire, status="failed", reason="An unexpected error stopped it. See: narya logs")
        with contained(self._sessions.context.tasks.log, "a schedule's fire"):
            try:
                outcome = await self._queue_and_run(schedule, fire)
            except NaryaError as error:
                outcome = evolve(outcome, reason=error.message)
            finally:
                del self._live[schedule.id]
        await self._end(outcome)

    async def _queue_and_run(self, schedule: Schedule, fire: Fire) -> Fire:
        with self._live[schedule.id] as waiting:
            await self._running.acquire()
        if waiting.cancelled_caught:
            return evolve(fire, status="skipped", reason="The schedule was cancelled while it waited.")
        try:
            await self._start(schedule, fire)
            await self._sessions.turn(fire.id, inf)
        finally:
            self._running.release()
        return fire

    async def _start(self, schedule: Schedule, fire: Fire) -> None:
        sessions, directory = self._sessions, schedule.directory
        request = CreateSession(
            directory,
            model=schedule.model,
            policy=schedule.policy,
            worktree=schedule.worktree,
            setup=schedule.setup,
            agent=schedule.agent,
        )
        message = SubmitMessage(fire.id, schedule.prompt, unattended=True, limits=schedule.limits)
        async with self._using_git:
            with trio.move_on_after(_START_SECONDS):
                await sessions.context.check_config()
                if not await trio.to_thread.run_sync(os.path.isdir, directory, abandon_on_cancel=True):
                    raise NaryaError(Problem.INVALID_REQUEST, f"The directory {directory} no longer exists.")
                await creating.create(sessions, request, directory, fire.id, "schedule")
                await sessions.submit(message, Start(origin="schedule", turn_id=fire.id))
                self._save(evolve(fire, session_id=fire.id))
                return
        raise NaryaError(Problem.LIMIT_REACHED, f"It could not be started within {_START_SECONDS} s.")

    async def _end(self, fire: Fire) -> None:
        """`fire` has the outcome for the case that no turn was started."""
        sessions = self._sessions
        with contained(sessions.context.tasks.log, "the end of a fire"), suppress(NaryaError):
            fire = evolve(fire, session_id=(await sessions.get(fire.id)).id)
            await sessions.stop_background_work(fire.id)
            async with self._using_git:
                with suppress(NaryaError):
                    fire = _with_turn(fire, await sessions.turn(fire.id, 0))
                    fire = evolve(
                        fire, changed_files=len((await changes.diff(sessions, fire.id, fire.id)).files)
                    )
                await sessions.clean_up_if_idle(fire.id)
        self._finish(fire)

    def _finish(self, fire: Fire) -> None:
        kind = EventType.SCHEDULE_SKIPPED if fire.status == "skipped" else EventType.SCHEDULE_FIRE_FINISHED
        self._save(evolve(fire, finished_at=clock.now()), kind)


def _with_turn(fire: Fire, turn: Turn) -> Fire:
    return evolve(
        fire,
        session_id=turn.session_id,
        status=turn.status.value,
        usage=turn.usage,
        text=one_line(turn.text or "", _ANSWER_CHARACTERS) or None,
        reason=turn.error.message if turn.error else fire.reason if fire.status == "queued" else None,
    )
