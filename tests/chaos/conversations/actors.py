"""Those who use the host, and the one who kills it."""

import signal
import time
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
import trio
from attrs import evolve

from narya.errors import NaryaError, NoHostError
from tests.chaos.conversations.leaks import check_that_processes_end
from tests.chaos.conversations.world import DEFAULT_LIMITS, MODELS
from tests.chaos.readers import sweep

CRON = "* * * * *"
_SWEEP_CEILING = 2
# For the request's way to the host and back, on a loaded machine.
_SWEEP_SLACK = 1


def _limits(random):
    """One of them is tight, so that each kind ends some turns."""
    tight = {
        "steps": random.randint(1, 4),
        "tokens": random.randint(4000, 16_000),
        "cost": random.uniform(0.1, 0.8),
    }
    kind = random.choice(list(tight))
    return evolve(DEFAULT_LIMITS, **{kind: tight[kind]})


@asynccontextmanager
async def attempt(world):
    """The host may be gone, or refuse with a reason. It may not fail from a bug or its store."""
    try:
        yield
    except NaryaError as error:
        world.ledger.readings[f"answers of {error.code}"] += 1
        is_expected = isinstance(error, NoHostError) or error.code not in ("NRY-1000", "NRY-0012")
        world.ledger.check(is_expected, f"a client got {error.code}: {error.message}")
        await trio.sleep(0.3)


async def _send(world, random, session):
    """It sends the same key until the host has answered."""
    text, limits, steer, turn = world.token("message"), _limits(random), random.random() < 0.2, None
    options = {
        "steer": steer,
        "key": text,
        "unattended": random.random() < 0.3,
        "limits": limits,
    }
    while world.goes_on and not turn:
        async with attempt(world):
            with trio.move_on_after(random.choice([0.01, 60, 60])):
                turn = (await world.client.submit_message(session, text, **options)).turn_id
    if turn:
        world.acknowledged[session].append(text)
        if not steer:
            world.limits[turn] = limits
        await world.client.turn(turn, random.uniform(0, 4))


async def person(world, random, session):
    client = world.client
    while world.goes_on:
        async with attempt(world):
            match random.randrange(14):
                case 0:
                    await client.interrupt(session)
                case 1:
                    await client.compact_session(session)
                case 2:
                    await client.update_session(session, model=random.choice(MODELS))
                case 3:
                    await client.send_intercom(session, text := world.token("intercom"))
                    world.intercom.append((session, text))
                case 4:
                    command = f"echo {world.token('monitor')} | tee -a ran; sleep 900"
                    await client.start_monitor(session, command, wake=True)
                case 5:
                    for monitor in (await client.monitors(session=session, running=True)).items:
                        await client.kill_monitor(monitor.id)
                case _:
                    await _send(world, random, session)
        await trio.sleep(random.uniform(0, 1.5))


async def approver(world, random):
    while True:
        async with attempt(world):
            for ask in (await world.client.permissions()).items:
                await world.client.decide(ask.id, random.choice(["allow", "allow", "deny"]))
        await trio.sleep(0.3)


async def newcomer(world, random):
    """Makes sessions with worktrees, and at times leaves before the answer."""
    while world.goes_on:
        async with attempt(world):
            with trio.move_on_after(random.choice([random.uniform(0, 0.2), 60])):
                await world.client.create_session(world.repository, worktree=True)
        await trio.sleep(random.uniform(0, 3))


async def scheduler(world, random):
    """A cron schedule in each place, and then others that fire once. One place gives fires worktrees."""
    places = [world.new_project(), world.repository]
    needs_cron = list(places)
    while world.goes_on:
        async with attempt(world):
            due = datetime.now(UTC) + timedelta(seconds=random.uniform(2, 4))
            schedule = await world.client.create_schedule(
                needs_cron[-1] if needs_cron else random.choice(places),
                prompt=world.token("fire"),
                rule=CRON if needs_cron else due.isoformat(timespec="seconds"),
                limits=_limits(random),
                timezone="UTC",
            )
            world.schedules.append(schedule.id)
            del needs_cron[-1:]
        await trio.sleep(0 if needs_cron else random.uniform(0, 3))


async def workflow_runner(world, random):
    client, project, run = world.client, world.new_project(), None
    while world.goes_on:
        async with attempt(world):
            if run and (await client.workflow_run(run.id, 3)).status in ("queued", "running"):
                continue
            if run and random.random() < 0.5:
                await client.resume_workflow_run(run.id)
            else:
                await client.set_trust(project, True)
                inputs = {"token": world.token("step")}
                run = await client.start_workflow(
                    project, "w", inputs=inputs, unattended=True, limits=_limits(random)
                )
                world.runs.append(run.id)


async def follower(world, random):
    """Hangs up every few seconds, and resumes where it was."""
    while world.goes_on:
        last = world.followed[-1].id if world.followed else "0"
        async with attempt(world):
            with trio.move_on_after(random.uniform(0.1, 4)):
                async with aclosing(world.client.events(last_event_id=last)) as events:
                    async for event in events:
                        world.followed.append(event)
        world.ledger.faults["hang up on the event stream"] += 1


async def _timed_sweep(world):
    """Returns its seconds."""
    readings, began, entries = world.ledger.readings, trio.current_time(), None
    with trio.move_on_after(_SWEEP_CEILING + _SWEEP_SLACK):
        entries = await sweep(world)
    world.ledger.check(entries, f"a sweep passed its ceiling of {_SWEEP_CEILING} s")
    took = trio.current_time() - began
    readings["slowest sweep in ms"] = max(round(took * 1000), readings["slowest sweep in ms"])
    return took


async def health_reader(world, random):
    while world.goes_on:
        async with attempt(world):
            await _timed_sweep(world)
        await trio.sleep(random.uniform(0, 1))


async def freezer(world, random):
    """A server stays frozen for the whole of a sweep, so that only the ceiling can end that."""
    while world.goes_on:
        async with attempt(world):
            if pid := (await world.client.tool_server("s1")).pid:
                with suppress(psutil.NoSuchProcess):
                    (server := psutil.Process(pid)).suspend()
                    try:
                        took = await _timed_sweep(world)
                        world.ledger.faults["sweep a frozen server"] += took >= _SWEEP_CEILING
                    finally:
                        server.resume()
        await trio.sleep(random.uniform(0, 3))


async def killer(world, random):
    """It also strikes just after each full minute, as the cron schedules fire."""
    async with trio.open_nursery() as nursery:
        while world.goes_on:
            seconds = min(random.uniform(2, 10), 60 - time.time() % 60 + random.uniform(0, 0.3))
            await trio.sleep_until(min(trio.current_time() + seconds, world.ends_at))
            world.ledger.faults["kill the host"] += 1
            nursery.start_soon(check_that_processes_end, world, await world.end_host(signal.SIGKILL))
            await world.start_host()
