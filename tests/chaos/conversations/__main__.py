"""The chaos run for conversations. A seed fixes each person's choices, but not their timing."""

import argparse
import random
import signal
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import trio

from narya.testing import sample_model
from tests.chaos.census import take_census
from tests.chaos.conversations import actors
from tests.chaos.conversations.audit import audit_store, processes_left
from tests.chaos.conversations.script import JUST_ANSWER, Script
from tests.chaos.conversations.world import MODELS, World
from tests.support import PATIENCE, eventually

_BYSTANDERS = (actors.scheduler, actors.workflow_runner, actors.follower, actors.health_reader)
# The host keeps up to 32 idle connections to a provider.
_KEPT_CONNECTIONS = 32


async def play(world, count, seconds, *others):
    """New sessions, which are archived at the end, so that the host should then hold nothing for them."""
    client, round_ = world.client, world.token("round")
    world.script.peers = sessions = [
        (await client.create_session(world.new_project(), MODELS[number % len(MODELS)])).id
        for number in range(count)
    ]
    world.script.is_calm, world.ends_at = False, trio.current_time() + seconds
    async with trio.open_nursery() as nursery:
        for number, session in enumerate(sessions):
            nursery.start_soon(actors.person, world, world.random_for(f"{round_} {number}"), session)
        for actor in (*_BYSTANDERS, *others):
            nursery.start_soon(actor, world, world.random_for(f"{round_} {actor.__name__}"))
    world.script.is_calm = True

    async def has_nothing_due():
        return all([schedule.status == "finished" async for schedule in client.all_schedules()])

    await eventually(has_nothing_due)
    async with trio.open_nursery() as nursery:
        for session in [session async for session in client.all_sessions()]:
            nursery.start_soon(go_on, world, session.id)
    for session in [session async for session in client.all_sessions()]:
        await client.archive_session(session.id)


async def go_on(world, session):
    with trio.fail_after(4 * PATIENCE):
        turn = await world.client.run(session, JUST_ANSWER, unattended=True)
    world.ledger.check(turn.status == "completed", f"session {session} cannot go on: {turn}")


async def held_by(host):
    census = await take_census(host)
    kept = Counter({name: _KEPT_CONNECTIONS for name in census.descriptors if name.startswith("connection")})
    return census.tasks + (census.descriptors - kept) + Counter(children=census.children)


async def check_growth(world, options):
    """The first round loads what is loaded on first use, which is no leak."""
    await play(world, options.sessions, options.seconds / 8)
    start = await held_by(world.host)
    for _ in range(4):
        await trio.sleep(0.5)
        start = min(start, await held_by(world.host), key=Counter.total)
    await play(world, options.sessions, options.seconds / 4)
    deadline = trio.current_time() + PATIENCE
    while (end := await held_by(world.host)) - start and trio.current_time() < deadline:
        await trio.sleep(1)
    print(f"Tasks, descriptors and children: {start.total()} before, {end.total()} after")
    world.ledger.check(not end - start, f"the host grew by {end - start}")


async def run(world, options):
    await world.start_host()
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(actors.approver, world, world.random_for("approver"))
            await play(world, options.sessions, options.seconds * 5 / 8, actors.killer, actors.freezer)
            await check_growth(world, options)
            nursery.cancel_scope.cancel()
        await audit_store(world)
    finally:
        with trio.move_on_after(PATIENCE, shield=True):
            await world.end_host(signal.SIGTERM)
        world.ledger.check(
            world.host.returncode == 0, f"on SIGTERM the exit code was {world.host.returncode}"
        )
        world.host.kill()
    with trio.move_on_after(PATIENCE / 2):
        await eventually(lambda: not processes_left(world))
    world.ledger.check(not (left := processes_left(world)), f"processes are left: {left}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.conversations", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--sessions", type=int, default=16)
    options = parser.parse_args()
    print(f"Seed {options.seed}: {options.sessions} sessions, {options.seconds:g} s", flush=True)
    # tox's own temporary folder may be too deep for a socket.
    folder, script = Path(tempfile.mkdtemp(prefix="chaos-", dir="/tmp")), Script(options.seed)
    with sample_model(script) as model:
        world = World(folder, options.seed, model, script)
        ledger = world.ledger
        try:
            trio.run(run, world, options)
        except Exception:
            ledger.problems.append(traceback.format_exc())
    ledger.problems += [f"a request was malformed: {reason}" for reason in model.refusals]
    for log in world.home.glob("logs/host.log*"):
        ledger.check("Traceback" not in log.read_text(), f"{log} has a traceback")
    ledger.faults += script.faults
    ledger.readings["requests"] = len(model.requests)
    ledger.conclude({"Faults": ledger.faults, "Readings": ledger.readings}, options.seed, folder)


main()
