"""Those who use the host, and the one who kills it."""

import signal
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
import trio

from narya.errors import NaryaError, NoHostError
from narya.model import Limits
from tests.chaos.conversations.world import MODELS
from tests.chaos.readers import sweep

FIRE_STEPS = 4
# The ceiling on a sweep's pings, and as much again for a loaded machine.
_SWEEP_SECONDS = 4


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
    text, steps, steer, turn = world.token("message"), random.randint(1, 8), random.random() < 0.2, None
    options = {
        "steer": steer,
        "key": text,
        "unattended": random.random() < 0.3,
        "limits": Limits(steps=steps),
    }
    while world.goes_on and not turn:
        async with attempt(world):
            with trio.move_on_after(random.choice([0.01, 60, 60])):
                turn = (await world.client.submit_message(session, text, **options)).turn_id
    if turn:
        world.acknowledged[session].append(text)
        if not steer:
            world.most_steps[turn] = steps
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


async def scheduler(world, random):
    project = world.new_project()
    while world.goes_on:
        async with attempt(world):
            due = datetime.now(UTC) + timedelta(seconds=random.uniform(2, 4))
            schedule = await world.client.create_schedule(
                project,
                prompt=world.token("fire"),
                rule=due.isoformat(timespec="seconds"),
                limits=Limits(steps=FIRE_STEPS, tokens=10**6),
                timezone="UTC",
            )
            world.schedules.append(schedule)
        await trio.sleep(random.uniform(0, 3))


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
                run = await client.start_workflow(project, "w", inputs=inputs, unattended=True)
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


async def health_reader(world, random):
    while world.goes_on:
        async with attempt(world):
            began = trio.current_time()
            await sweep(world)
            took = trio.current_time() - began
            world.ledger.check(took < _SWEEP_SECONDS, f"a sweep took {took:.1f} s")
            world.ledger.readings["slowest sweep in ms"] = max(
                round(took * 1000), world.ledger.readings["slowest sweep in ms"]
            )
        await trio.sleep(random.uniform(0, 1))


async def freezer(world, random):
    """A server that does not answer makes a sweep wait for as long as it may."""
    while world.goes_on:
        await trio.sleep(random.uniform(0, 3))
        async with attempt(world):
            if pid := (await world.client.tool_server("s1")).pid:
                with suppress(psutil.NoSuchProcess):
                    (server := psutil.Process(pid)).suspend()
                    world.ledger.faults["freeze a server"] += 1
                    await trio.sleep(_SWEEP_SECONDS + 1)
                    server.resume()


async def killer(world, random):
    while True:
        await trio.sleep_until(min(trio.current_time() + random.uniform(2, 10), world.ends_at))
        world.ledger.faults["kill the host"] += 1
        await world.end_host(signal.SIGKILL)
        await world.start_host()
        if not world.goes_on:
            return
