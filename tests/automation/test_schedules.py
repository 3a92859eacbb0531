import shutil
from datetime import UTC, datetime, timedelta

import pytest
import trio

from narya.automation.schedules import clock as wall_clock
from narya.automation.schedules import fires
from narya.automation.schedules.timing import Timing
from narya.errors import NaryaError
from narya.model import Limits
from narya.sessions import creating
from narya.testing import ModelUsage, Reply
from tests.sessions.support import (
    PRICED,
    calling,
    config_for,
    git,
    held,
    host_with,
    make_repository,
    open_chat,
    refused,
    tasks,
)
from tests.store.locking import refusing_writes
from tests.support import eventually, write_config
from tests.workspace.support import write

START = datetime(2027, 1, 1, 0, 30, tzinfo=UTC)


@pytest.fixture
def move(clock, monkeypatch):
    """The wall clock stands still, but for this, which sets it and lets the task's longest wait pass."""
    now = [START]
    monkeypatch.setattr(wall_clock, "now", lambda: now[0])
    monkeypatch.setattr(wall_clock, "LONGEST_WAIT", 1)

    def to(**since_start):
        now[0] = START + timedelta(**since_start)
        clock.jump(1)

    return to


async def add(chat, **options):
    defaults = {"prompt": "Go.", "rule": "0 * * * *", "limits": Limits(tokens=10**6), "timezone": "UTC"}
    return await chat.client.create_schedule(str(chat.directory), **defaults | options)


async def ended(chat, schedule, count):
    """Its fires, oldest first, once this many have ended."""

    async def found():
        every = (await chat.client.fires(schedule.id)).items[::-1]
        return sum(bool(each.finished_at) for each in every) >= count and every

    return await eventually(found)


async def test_bad_input_is_refused_by_the_name_of_its_field(chat):
    bad = {
        "rule": [
            "61 * * * *",
            "* * * * * *",
            "0 0 30 2 *",
            "0 0 */31 2 1#5",
            "2001-01-01T00:00",
            "² * * * *",
        ],
        "timezone": ["Mars/Olympus", "../zone", "Europe"],
        "limits": [Limits(steps=3)],
        "prompt": [" "],
        "worktree": [True],
        "setup": ["true"],
    }
    for field, values in bad.items():
        for value in values:
            with pytest.raises(NaryaError) as caught:
                await add(chat, **{field: value})
            assert list(caught.value.fields) == [field], value
    assert (await chat.client.schedules()).items == []


async def test_a_week_asleep_is_one_fire_and_an_overlap_or_a_pause_is_none(move, chat):
    schedule = await add(chat)
    assert (schedule.limits.seconds, [each.hour for each in schedule.next_fires]) == (3600, [1, 2, 3])
    chat.model.script += [reply := held(), "Second."]
    move(days=7)
    await eventually(lambda: chat.model.requests)
    move(days=7, hours=1)
    first, skipped = await ended(chat, schedule, 1)
    assert (first.status, first.due_at, skipped.status) == ("running", schedule.next_fires[0], "skipped")
    assert ("asleep" in first.reason, "had not ended" in skipped.reason) == (True, True)
    reply.hold.set()
    await ended(chat, schedule, 2)
    await chat.client.pause_schedule(schedule.id)
    move(days=8)
    due = (await chat.client.resume_schedule(schedule.id)).next_fires[0]
    move(days=8, hours=1)
    *_, last = every = await ended(chat, schedule, 3)
    assert (len(every), last.due_at, last.text, last.reason) == (3, due, "Second.", None)
    assert (await chat.client.turn(last.id)).origin == "schedule"


async def test_a_stop_as_a_fire_starts_says_so_and_a_clock_set_back_repeats_nothing(
    move, model, project, home
):
    reached = trio.Event()

    async def hang(*_):
        reached.set()
        await trio.sleep_forever()

    async with host_with(model, project, config_for(model), home) as chat:
        schedule = await add(chat)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(creating, "create", hang)
            move(hours=1)
            await reached.wait()
    move(hours=0)
    async with host_with(model, project, config_for(model), home) as chat:
        (lost,) = await ended(chat, schedule, 1)
        assert (lost.status, lost.session_id, "before the fire" in lost.reason) == ("interrupted", None, True)
        model.script.append("Done.")
        move(hours=2)
        assert [each.due_at.hour for each in await ended(chat, schedule, 2)] == [1, 2]
        assert len(model.requests) == 1


async def test_a_fire_that_cannot_start_costs_only_itself(move, model, project, home):
    async with host_with(model, project, config_for(model), home) as chat:
        schedule = await add(chat)
        with refusing_writes(home / "narya.db"), refused("NRY-0012"):
            await chat.client.fire_schedule(schedule.id)
        shutil.rmtree(project)
        await eventually(lambda: chat.client.records(type="store.recovered"))
        await chat.client.pause_schedule(schedule.id)
        await chat.client.resume_schedule(schedule.id)
        move(hours=1)
        await ended(chat, schedule, 2)
        project.mkdir()
        model.script.append("Done.")
        move(hours=2)
        every = await ended(chat, schedule, 3)
        assert [each.status for each in every] == ["failed", "failed", "completed"]
        assert "no longer exists" in every[1].reason


async def test_idle_schedules_cost_no_work_and_those_due_together_queue(move, model, project, monkeypatch):
    monkeypatch.setattr(fires, "AT_ONCE", 2)
    async with host_with(model, project, config_for(model)) as chat:
        made = [await add(chat) for _ in range(5)]
        reply, looks, now = held(), [], wall_clock.now
        model.script += [reply] * 4
        with monkeypatch.context() as patch:
            patch.setattr(Timing, "decide", lambda *_, **__: looks.append("decided"))
            patch.setattr(wall_clock, "now", lambda: looks.append("woke") or now())
            move(minutes=1)
            assert set(await eventually(lambda: looks)) == {"woke"}
        move(hours=1)
        await eventually(lambda: len(model.requests) == 2)
        # Those that are due together start in any order.
        statuses = {each.id: each.last_fire.status for each in (await chat.client.schedules()).items}
        made.sort(key=lambda each: statuses[each.id] == "queued")
        await chat.client.cancel_schedule(made[-1].id)
        assert ((await ended(chat, made[-1], 1))[0].status, len(model.requests)) == ("skipped", 2)
        reply.hold.set()
        assert [(await ended(chat, each, 1))[0].status for each in made[:-1]] == ["completed"] * 4


async def test_eight_subagents_stay_inside_the_limit_ask_nobody_and_leave_the_files_alone(project, scratch):
    def spend(request):
        if "Go." in request.messages[0].text:
            return tasks(*(f"Part {len(request.messages)}-{each}" for each in range(8)))
        path = "made.txt" if len(request.messages) == 1 else str(scratch / f"outside{len(request.messages)}")
        usage = ModelUsage(input_tokens=100, output_tokens=min(request.max_output, 1000))
        return Reply(calls=calling("write", path=path, content="New.\n").calls, usage=usage)

    async with open_chat(make_repository(project), spend, facts=PRICED) as chat:
        schedule = await add(chat, limits=Limits(cost=4))
        await chat.client.fire_schedule(schedule.id)
        (fire,) = await ended(chat, schedule, 1)
        assert (fire.status, fire.changed_files, 2 < fire.usage.cost <= 4) == ("limited", 1, True)
        fired = chat.of(await chat.client.session(fire.session_id))
        lanes = await fired.lanes()
        results = [each for lane in lanes[1:] for each in await fired.results(lane.id)]
        assert len(lanes) > 8
        assert any(each.is_error for each in results)
        assert (git(project, "status", "--porcelain"), list(scratch.glob("outside*"))) == ("", [])


async def test_a_fire_ends_its_monitors_and_unchanged_worktree_and_a_person_can_go_on(chat):
    make_repository(chat.directory)
    schedule = await add(chat, policy="unrestricted")
    chat.model.script.append(reply := held())
    fire = await chat.client.fire_schedule(schedule.id)
    await eventually(lambda: chat.model.requests)
    await chat.client.start_monitor(fire.id, "sleep 600")
    reply.hold.set()
    await ended(chat, schedule, 1)
    session = await chat.client.session(fire.id)
    assert [each.status for each in (await chat.client.monitors()).items] == ["killed"]
    assert not await trio.Path(session.worktree_path).exists()
    assert "Buy milk" in (await chat.of(session).result_of(calling("read", path="notes.txt"))).text


@pytest.mark.usefixtures("no_sandbox")
async def test_a_schedule_says_that_its_commands_would_have_no_sandbox(project):
    async with open_chat(project) as chat:
        assert "no sandbox" in (await add(chat)).warning


async def test_a_schedule_warns_of_a_key_that_only_this_host_has(model, project, home, monkeypatch):
    monkeypatch.setenv("SAMPLE_KEY", "only-in-this-host")
    write_config(home, {}, **{"providers.sample": model.provider() | {"api_key": "${SAMPLE_KEY}"}})
    async with host_with(model, project, None, home) as chat:
        assert "narya providers key sample" in (await add(chat, model="sample/sample")).warning
        write(home / ".env", "SAMPLE_KEY=saved-for-every-host\n")
        await chat.client.reload_config()
        assert "SAMPLE_KEY" not in ((await add(chat, model="sample/sample")).warning or "")


async def test_a_fire_has_the_persons_uncommitted_commands_and_is_not_their_latest_session(chat):
    write(make_repository(chat.directory) / ".narya/commands/nightly.md", "The nightly work.")
    await chat.client.set_trust(str(chat.directory), True)
    chat.model.script.append("Done.")
    await chat.client.fire_schedule((await add(chat, prompt="/nightly")).id)

    async def last_fire():
        fire = (await chat.client.schedules()).items[0].last_fire
        return fire.finished_at and fire

    assert (await eventually(last_fire)).text == "Done."
    assert "The nightly work." in chat.sent_text
    assert [each.id for each in (await chat.client.sessions(origin="person")).items] == [chat.id]


async def test_no_fire_runs_under_a_config_that_cannot_be_read(model, project, home):
    write_config(home, {}, **config_for(model))
    async with host_with(model, project, None, home) as chat:
        schedule = await add(chat)
        write(home / "config.toml", "[permissions\n")
        await chat.client.fire_schedule(schedule.id)

        async def has_failed():
            return (await chat.client.schedules()).items[0].last_fire.status == "failed"

        await eventually(has_failed)
        assert "config" in (await chat.client.schedules()).items[0].last_fire.reason
    assert model.requests == []
