"""The chaos run for conversations. A seed fixes each person's choices, but not their timing."""

import argparse
import random
import signal
import tempfile
import traceback
from datetime import UTC, datetime
from pathlib import Path

import trio

from narya.testing import sample_model
from tests.chaos.census import census_at_rest, census_back_at
from tests.chaos.conversations import actors
from tests.chaos.conversations.audit import audit_store
from tests.chaos.conversations.leaks import check_that_processes_end, processes_in
from tests.chaos.conversations.script import JUST_ANSWER, Script
from tests.chaos.conversations.world import MODELS, World
from tests.support import PATIENCE, eventually

_BYSTANDERS = (
    actors.newcomer,
    actors.scheduler,
    actors.workflow_runner,
    actors.follower,
    actors.health_reader,
    actors.freezer,
)
# The host keeps up to 32 idle connections to a provider.
_KEPT_CONNECTIONS = 32
# A long run has more sessions than the host may run turns.
_TURNS_AT_ONCE = 64


async def new_session(world, number):
    """Each wire has sessions, and one session in three has a worktree."""
    worktree = number % 3 == 0
    directory = world.repository if worktree else world.new_project()
    return (await world.client.create_session(directory, MODELS[number % len(MODELS)], worktree=worktree)).id


async def play(world, count, seconds, *others):
    """New sessions, which are archived at the end, so that the host should then hold nothing for them."""
    round_ = world.token("round")
    world.script.peers = sessions = [await new_session(world, number) for number in range(count)]
    world.script.is_calm, world.ends_at = False, trio.current_time() + seconds
    async with trio.open_nursery() as nursery:
        for number, session in enumerate(sessions):
            nursery.start_soon(actors.person, world, world.random_for(f"{round_} {number}"), session)
        for actor in (*_BYSTANDERS, *others):
            nursery.start_soon(actor, world, world.random_for(f"{round_} {actor.__name__}"))
    world.script.is_calm = True
    await wind_down(world)


async def wind_down(world):
    client = world.client
    for schedule in [schedule async for schedule in client.all_schedules()]:
        if schedule.rule == actors.CRON and schedule.status == "active":
            world.cancelled_at[schedule.id] = datetime.now(UTC)
            await client.cancel_schedule(schedule.id)

    async def has_nothing_due():
        schedules = [schedule async for schedule in client.all_schedules()]
        fires = [each.last_fire for each in schedules if each.last_fire]
        return all(each.status != "active" for each in schedules) and all(each.finished_at for each in fires)

    await eventually(has_nothing_due)
    sessions = [session.id async for session in client.all_sessions()]
    for start in range(0, len(sessions), _TURNS_AT_ONCE):
        async with trio.open_nursery() as nursery:
            for session in sessions[start : start + _TURNS_AT_ONCE]:
                nursery.start_soon(go_on, world, session)
    for session in sessions:
        await client.archive_session(session)


async def go_on(world, session):
    with trio.fail_after(4 * PATIENCE):
        turn = await world.client.run(session, JUST_ANSWER, unattended=True)
    world.ledger.check(turn.status == "completed", f"session {session} cannot go on: {turn}")
    # The first use of checkpoints after a kill also takes in what the killed host left of them.
    await world.client.diff(session)


async def check_growth(world, start, when):
    end = await census_back_at(start, world.host, _KEPT_CONNECTIONS)
    print(f"{when}: {end}", flush=True)
    excess = end.excess_over(start, _KEPT_CONNECTIONS)
    world.ledger.check(not excess, f"{when.lower()}, the host had grown by {excess}")


async def play_rounds(world, count, seconds):
    """A kill hides a leak, so one host lives through a round. The last host is held to the same start."""
    # The first round loads what is loaded on first use, which is no leak.
    await play(world, count, seconds / 8)
    start = await census_at_rest(world.host)
    print(f"At the start: {start}", flush=True)
    await play(world, count, seconds * 3 / 8)
    await check_growth(world, start, "Before the kills")
    await play(world, count, seconds / 2, actors.killer)
    await check_growth(world, start, "After the kills")


async def run(world, options):
    await world.start_host()
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(actors.approver, world, world.random_for("approver"))
            await play_rounds(world, options.sessions, options.seconds)
            nursery.cancel_scope.cancel()
        await audit_store(world)
        world.ledger.check(world.ledger.faults["sweep a frozen server"], "no sweep reached its ceiling")
    finally:
        processes = []
        with trio.move_on_after(PATIENCE, shield=True):
            processes = await world.end_host(signal.SIGTERM)
        world.ledger.check(
            world.host.returncode == 0, f"on SIGTERM the exit code was {world.host.returncode}"
        )
        world.host.kill()
    await check_that_processes_end(world, processes + processes_in(world.folder))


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
