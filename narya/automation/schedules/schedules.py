"""A host's schedules, and the one task that fires them. A due time is committed before anything starts."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import trio
from attrs import evolve

from narya._util import limits
from narya._util.text import one_line, well_formed
from narya.automation.schedules import clock
from narya.automation.schedules.checking import checked
from narya.automation.schedules.fires import Fires
from narya.automation.schedules.timing import Timing, new_fire
from narya.errors import NaryaError, Problem
from narya.events.log import Write
from narya.model import EventType, Fire, Schedule, ScheduleStatus
from narya.operations import CreateSchedule
from narya.sessions.journal import as_body, from_body
from narya.sessions.sessions import Sessions
from narya.store import schedules as table

_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
# Others get their turn between batches, when many schedules fall due together.
_BATCH = 50


class Schedules:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._journal = sessions, sessions.journal
        # Those that are active or paused, by id. The others are only in the store.
        self._timings: dict[str, Timing] = {}
        self._changing, self._changed = trio.Lock(), trio.Event()
        self.fires = Fires(sessions)

    async def start(self) -> None:
        for last_due, body in await self._journal.read(table.not_ended):
            self._keep(Timing.of(from_body(body, Schedule), _EPOCH + last_due * _MILLISECOND))
            await trio.lowlevel.checkpoint()
        await self.fires.recover()
        self._sessions.context.tasks.keep_running(self._keep_firing)

    async def create(self, request: CreateSchedule, directory: str) -> Schedule:
        now = clock.now()
        schedule, warning = await checked(self._sessions, request, directory, now)
        timing = Timing.of(schedule, now)
        async with self._changing:
            if len(self._timings) >= limits.SCHEDULES:
                cause = f"The host is at the limit of {limits.SCHEDULES:,} schedules. Cancel one first."
                raise NaryaError(Problem.TOO_MANY_SCHEDULES, cause)
            await self._commit(EventType.SCHEDULE_CREATED, timing)
        return evolve(timing.shown, warning=warning)

    async def get(self, schedule_id: str) -> Schedule:
        if timing := self._timings.get(schedule_id):
            return timing.shown
        if body := await self._journal.read(partial(table.load, schedule=well_formed(schedule_id))):
            return from_body(body, Schedule)
        raise NaryaError(Problem.UNKNOWN_SCHEDULE, f'There is no schedule "{one_line(schedule_id, 100)}".')

    async def latest(self, prefix: str, before: int | None, limit: int) -> list[tuple[int, Schedule]]:
        query = partial(table.latest, prefix=well_formed(prefix), before=before, limit=limit)
        found = [(place, from_body(body, Schedule)) for place, body in await self._journal.read(query)]
        return [
            (place, self._timings[each.id].shown if each.id in self._timings else each)
            for place, each in found
        ]

    async def set_status(self, schedule_id: str, status: ScheduleStatus) -> Schedule:
        async with self._changing:
            timing = await self._not_ended(schedule_id)
            if timing.schedule.status != status:
                timing = timing.with_status(status, clock.now())
                await self._commit(EventType.SCHEDULE_UPDATED, timing)
            return timing.shown

    async def fire_now(self, schedule_id: str) -> Fire:
        async with self._changing:
            schedule, now = (await self._not_ended(schedule_id)).schedule, clock.now()
            fire = new_fire(schedule, now, now, is_running=self.fires.is_running(schedule_id))
            await self.fires.commit_and_start([(schedule, fire)])
        return fire

    async def _keep_firing(self) -> None:
        while True:
            self._changed, now = trio.Event(), clock.now()
            times = {key: each.next_due for key, each in self._timings.items() if each.next_due}
            if due := [key for key, time in times.items() if time <= now]:
                await self._fire(sorted(due, key=times.__getitem__)[:_BATCH])
            else:
                await clock.wait_until(min(times.values(), default=None), self._changed)

    async def _fire(self, schedule_ids: list[str]) -> None:
        async with self._changing:
            events, now, fires = self._journal.events, clock.now(), []
            for before in filter(None, map(self._timings.get, schedule_ids)):
                schedule = before.schedule
                if decided := before.decide(now, is_running=self.fires.is_running(schedule.id)):
                    timing, fire = decided
                    fires.append((schedule, fire))
                    self._keep(timing)
                    events.along_with_records(f"schedule {schedule.id}", _saving(timing))
                    if not timing.next_due:
                        events.record(EventType.SCHEDULE_UPDATED, _about(timing.schedule))
            with suppress(NaryaError):
                await self.fires.commit_and_start(fires)

    async def _not_ended(self, schedule_id: str) -> Timing:
        if timing := self._timings.get(schedule_id):
            return timing
        status = (await self.get(schedule_id)).status
        raise NaryaError(Problem.SCHEDULE_ENDED, f"The schedule is {status}. See: narya schedules add --help")

    async def _commit(self, kind: EventType, timing: Timing) -> None:
        # A client that leaves must not stop memory from following the store.
        with trio.CancelScope(shield=True):
            await self._journal.events.commit(kind, _about(timing.schedule), _saving(timing))
            self._keep(timing)
            if timing.schedule.status == "cancelled":
                self.fires.drop_queued(timing.schedule.id)

    def _keep(self, timing: Timing) -> None:
        self._timings[timing.schedule.id] = timing
        if timing.schedule.status in ("finished", "cancelled"):
            del self._timings[timing.schedule.id]
        self._changed.set()


def _about(schedule: Schedule) -> dict[str, str]:
    return {"scheduleId": schedule.id, "status": schedule.status}


def _saving(timing: Timing) -> Write:
    schedule, last_due = timing.schedule, (timing.settled_until - _EPOCH) // _MILLISECOND
    row = (schedule.id, schedule.status, last_due, as_body(schedule))
    return lambda db: table.save(db, *row)
