from datetime import UTC, datetime, timedelta

import pytest
import trio

from narya.automation.schedules import clock
from narya.automation.schedules.timing import Timing
from narya.model import Limits, Schedule


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def timing_of(rule, start):
    fields = {"id": "s", "directory": "/", "prompt": "Go.", "limits": Limits(tokens=1), "worktree": False}
    return Timing.of(Schedule(rule=rule, timezone="America/New_York", created_at=start, **fields), start)


def due_times(timing, moments):
    fired = []
    for now in moments:
        if decided := timing.decide(now, is_running=False):
            timing, fire = decided
            fired.append(f"{fire.due_at:%d %H:%M}")
    return fired


def minutes(start, hours):
    return [start + timedelta(minutes=each) for each in range(hours * 60)]


@pytest.mark.parametrize(
    ("rule", "start", "hours", "expected"),
    [
        ("0 9 * * *", "2027-03-13T00:00", 48, ["13 14:00", "14 13:00"]),
        ("30 2 * * *", "2027-03-13T00:00", 72, ["13 07:30", "14 07:00", "15 06:30"]),
        ("0,30 2,3 * * *", "2027-03-14T00:00", 24, ["14 07:00", "14 07:30"]),
        ("30 1 * * *", "2027-11-06T00:00", 72, ["06 05:30", "07 05:30", "08 06:30"]),
        ("30 1 * * *", "2027-11-07T06:10", 25, ["08 06:30"]),
        ("30 * * * *", "2027-11-07T05:00", 3, ["07 05:30", "07 06:30", "07 07:30"]),
        ("30 * * * *", "2027-03-14T06:00", 2, ["14 06:30", "14 07:30"]),
        ("2027-11-07T01:30", "2027-11-07T00:00", 24, ["07 05:30"]),
    ],
)
def test_a_local_time_fires_once_across_changes_of_daylight_time(rule, start, hours, expected):
    assert due_times(timing_of(rule, at(start)), minutes(at(start), hours)) == expected


def test_a_clock_that_is_set_back_repeats_nothing_even_after_a_pause():
    start = at("2027-01-01T00:30")
    timing = timing_of("0 * * * *", start)
    assert due_times(timing, minutes(start, 2) + minutes(start, 3)) == ["01 01:00", "01 02:00", "01 03:00"]
    timing, _ = timing.decide(at("2027-01-01T01:00"), is_running=False)
    assert timing.with_status("paused", start).with_status("active", start).next_due == at("2027-01-01T02:00")


async def test_a_wait_follows_the_wall_clock_when_the_machine_has_slept(autojump_clock, monkeypatch):
    start, began = at("2027-01-01T00:00"), trio.current_time()

    def now():
        awake = trio.current_time() - began
        return start + timedelta(seconds=awake, days=7 * (awake > 100))

    monkeypatch.setattr(clock, "now", now)
    await clock.wait_until(start + timedelta(days=1), trio.Event())
    assert 100 < trio.current_time() - began <= 100 + clock.LONGEST_WAIT
