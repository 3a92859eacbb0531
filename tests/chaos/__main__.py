"""The chaos run: `python -m tests.chaos --help`. A seed fixes each actor's choices, but not their timing."""

import argparse
import itertools
import random
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

import trio

from tests.chaos.agents import AGENTS, check_that_abandoned_sessions_ended, deserter, rude_client
from tests.chaos.census import census_at_rest, census_back_at, read_line
from tests.chaos.faults import harm_servers
from tests.chaos.oauth import person
from tests.chaos.readers import event_reader, health_reader, sweep
from tests.chaos.world import World
from tests.support import PATIENCE

_WARM_UP = 4
_RECOVERY = 120
_TOKEN_LIFE_IN_PLAY, _TOKEN_LIFE_AT_REST = 4, 3600


async def play(world, host, agents, seconds):
    world.ends_at = trio.current_time() + seconds
    actors = [*itertools.islice(itertools.cycle(AGENTS), agents)]
    actors += [health_reader, health_reader, event_reader, rude_client, deserter]
    async with trio.open_nursery() as nursery:
        for number, actor in enumerate(actors):
            nursery.start_soon(actor, world, world.random_for(number))
        if not world.is_calm:
            nursery.start_soon(harm_servers, world, host)


async def all_connected(world):
    await world.client.reload_config(settle=True)
    deadline = trio.current_time() + _RECOVERY
    while True:
        entries = await sweep(world)
        if {entry["name"]: "pingMs" in entry for entry in entries} == dict.fromkeys(world.names, True):
            return
        unwell = [entry for entry in entries if "pingMs" not in entry]
        assert trio.current_time() < deadline, f"the fleet did not recover: {unwell}"
        await trio.sleep(0.5)


async def play_and_recover(world, host, agents, seconds):
    """At rest there is no person, and no token runs out, since a census would count that work."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(person, world)
        for guard in world.guards.values():
            guard.issue_tokens_for(_TOKEN_LIFE_IN_PLAY)
        await all_connected(world)
        await play(world, host, agents, seconds)
        for guard in world.guards.values():
            guard.issue_tokens_for(_TOKEN_LIFE_AT_REST)
        await all_connected(world)
        nursery.cancel_scope.cancel()


async def run(world, options):
    command = [sys.executable, "-m", "tests.chaos.host", world.home]
    host = await trio.lowlevel.open_process(command, stdout=PIPE, start_new_session=True)
    try:
        await read_line(host)
        # Each front loads its modules on first use, which is no leak.
        await play_and_recover(world, host, options.agents, _WARM_UP)
        start = await census_at_rest(host)
        print(f"Start: {start}", flush=True)
        world.is_calm = False
        await play_and_recover(world, host, options.agents, options.seconds)
        end = await census_back_at(start, host)
        print(f"End:   {end}")
        world.ledger.check(not end.excess_over(start), f"the host grew by {end.excess_over(start)}")
        await check_that_abandoned_sessions_ended(world)
    finally:
        world.ledger.check(host.poll() is None, f"the host exited with {host.returncode}")
        host.terminate()
        with trio.move_on_after(PATIENCE, shield=True):
            await host.wait()
        world.ledger.check(host.returncode == 0, f"on SIGTERM the host's exit code was {host.returncode}")
        host.kill()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--servers", type=int, default=32)
    parser.add_argument("--agents", type=int, default=8)
    options = parser.parse_args()
    print(f"Seed {options.seed}: {options.servers} servers, {options.agents} agents, {options.seconds:g} s")
    # tox's own temporary folder may be too deep for a socket.
    folder = Path(tempfile.mkdtemp(prefix="chaos-", dir="/tmp"))
    with ExitStack() as exits:
        world = World(folder, options.seed, exits)
        ledger = world.ledger
        try:
            world.populate(options.servers)
            trio.run(run, world, options)
        except Exception:
            ledger.problems.append(traceback.format_exc())
    for guard in world.guards.values():
        ledger.readings.update(
            f"{grant} grants" for grant, status in guard.provider.exchanges if status == 200
        )
    ledger.audit(world.journals.iterdir())
    for log in world.home.glob("logs/host.log*"):
        ledger.problems += [line for line in log.read_text().splitlines() if "Unexpected error" in line]
    ledger.conclude(ledger.tallies(), options.seed, folder)


main()
