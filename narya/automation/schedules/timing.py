"""When a schedule is due. Nothing here does I/O or reads a clock.

A schedule remembers one moment, up to which every due time has been dealt with. That moment only moves
forward, so a clock that is set back repeats nothing, and it moves to the present at each fire, so that any
number of missed times make one fire. Times are compared in UTC, where no hour is skipped or repeated.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from uuid import uuid4
from zoneinfo import ZoneInfo

from attrs import evolve, frozen

from narya.model import Fire, Schedule, ScheduleStatus

_CRON_FIELDS = 5
_TIMES_SHOWN = 3


def times_after(rule: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """In UTC. Raises `ValueError` for a bad rule."""
    # Imported late, since most hosts have no schedule.
    from cronsim import CronSim, CronSimError

    zone = ZoneInfo(timezone)
    try:
        if len(rule.split()) == _CRON_FIELDS:
            times: Iterator[datetime] = CronSim(rule, after.astimezone(zone))
        else:
            time = datetime.fromisoformat(rule)
            times = iter([time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)])
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    except (ValueError, OverflowError):
        raise ValueError('expected five cron fields, such as "0 9 * * 1-5", or one ISO time') from None
    for time in times:
        if time.astimezone(UTC) > after:
            yield (after := time.astimezone(UTC))


@frozen
class Timing:
    schedule: Schedule
    settled_until: datetime
    # None unless the schedule is active.
    next_due: datetime | None

    @classmethod
    def of(cls, schedule: Schedule, settled_until: datetime) -> "Timing":
        if schedule.status != "active":
            return cls(schedule, settled_until, None)
        due = next(times_after(schedule.rule, schedule.timezone, settled_until), None)
        return cls(schedule if due else evolve(schedule, status="finished"), settled_until, due)

    @cached_property
    def shown(self) -> Schedule:
        if not self.next_due:
            return self.schedule
        times = times_after(self.schedule.rule, self.schedule.timezone, self.settled_until)
        return evolve(self.schedule, next_fires=list(islice(times, _TIMES_SHOWN)))

    def with_status(self, status: ScheduleStatus, now: datetime) -> "Timing":
        return Timing.of(evolve(self.schedule, status=status), max(self.settled_until, now))

    def decide(self, now: datetime, *, is_running: bool) -> "tuple[Timing, Fire] | None":
        """If a time is due: the one fire for all that are, and the timing after it."""
        if not self.next_due or self.next_due > now:
            return None
        fire = new_fire(self.schedule, self.next_due, now, is_running=is_running)
        second = next(times_after(self.schedule.rule, self.schedule.timezone, self.next_due), None)
        if second and second <= now and not fire.reason:
            fire = evolve(fire, reason="It stands for all the times that the host was off or asleep for.")
        return Timing.of(self.schedule, now), fire


def new_fire(schedule: Schedule, due: datetime, now: datetime, *, is_running: bool) -> Fire:
    fire = Fire(id=str(uuid4()), schedule_id=schedule.id, due_at=due, created_at=now)
    if is_running:
        return evolve(fire, status="skipped", reason="The fire before it had not ended.", finished_at=now)
    return fire
