"""What is done to the servers. Each fault undoes itself, so the fleet ends as it began."""

from contextlib import suppress

import psutil
import trio

from narya.errors import NaryaError
from tests.chaos.agents import call_over_api


class Fault:
    """One fault on one server. It lasts for `seconds`, or to the end of the run."""

    def __init__(self, world, host, name, seconds):
        self.world, self.host, self.name, self.seconds = world, host, name, seconds
        self.remote, self.guard = world.remotes.get(name), world.guards.get(name)

    async def lasts(self):
        await trio.sleep_until(min(trio.current_time() + self.seconds, self.world.ends_at))

    def processes(self):
        found = []
        for child in psutil.Process(self.host.pid).children():
            with suppress(psutil.NoSuchProcess):
                if self.world.journal_of(self.name) in " ".join(child.cmdline()):
                    found.append(child)
        return found

    async def call(self, tool):
        await call_over_api(self.world, self.world.ledger.new_call("flood", self.name, tool))

    async def declared_as(self, name, entry):
        entries = self.world.entries
        before = entries.pop(name, None)
        entries.update({name: entry} if entry else {})
        self.world.save_config()
        await self.lasts()
        entries.pop(name, None)
        entries.update({name: before} if before else {})
        self.world.save_config()


def _each(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)


async def kill(fault):
    if fault.remote:
        fault.remote.kill()
        await fault.lasts()
        await trio.to_thread.run_sync(fault.world.start_remote, fault.name)
    else:
        _each(fault.processes(), psutil.Process.kill)


async def freeze(fault):
    processes = [psutil.Process(fault.remote.pid)] if fault.remote else fault.processes()
    _each(processes, psutil.Process.suspend)
    await fault.lasts()
    _each(processes, psutil.Process.resume)


async def flood_with_calls(fault):
    async with trio.open_nursery() as nursery:
        for tool in ["echo"] * 30 + ["big"] * 5:
            nursery.start_soon(fault.call, tool)


async def flood_stderr(fault):
    await fault.call("stderr")


async def flood_one_line(fault):
    await fault.call("endless_line")


async def crash(fault):
    await fault.call("crash")


async def restart(fault):
    # The host may not yet have read the edit that declares it again.
    with suppress(NaryaError):
        await fault.world.client.restart(fault.name)


async def remove(fault):
    await fault.declared_as(fault.name, None)


async def add(fault):
    name = f"{fault.name}-twin"
    await fault.declared_as(name, fault.world.local(name, faults={"dies-soon"}))


async def change(fault):
    key = "headers" if fault.remote else "env"
    await fault.declared_as(fault.name, fault.world.entries[fault.name] | {key: {"CHANGED": "yes"}})


async def misconfigure(fault):
    await fault.declared_as(fault.name, fault.world.entries[fault.name] | {"no_such_key": 1})


async def forget_sessions(fault):
    await trio.to_thread.run_sync(fault.remote.forget_sessions)


async def answer_503(fault, status=503):
    await trio.to_thread.run_sync(fault.remote.answer_with, status, {"Retry-After": "1"})
    await fault.lasts()
    await trio.to_thread.run_sync(fault.remote.answer_with, None)


async def answer_429(fault):
    await answer_503(fault, 429)


async def revoke_access_tokens(fault):
    await trio.to_thread.run_sync(fault.guard.revoke)


async def revoke_the_sign_in(fault):
    """Past five sign-ins in five minutes, the SDK pauses for longer than a run waits. One was the first."""
    now, revoked_at = trio.current_time(), fault.guard.sign_in_revoked_at
    if is_allowed := sum(now - each < 330 for each in revoked_at) < 4:
        revoked_at.append(now)
    await trio.to_thread.run_sync(lambda: fault.guard.revoke(refresh_tokens=is_allowed))


async def take_the_provider_down(fault):
    fault.guard.provider.is_down = True
    await fault.lasts()
    fault.guard.provider.is_down = False


_ON_ANY = [kill, kill, freeze, freeze, flood_with_calls, restart, remove, add, change, misconfigure]
_ON_LOCAL = [flood_stderr, flood_one_line, crash]
_ON_REMOTE = [forget_sessions, answer_503, answer_429]
_ON_GUARDED = [revoke_access_tokens, take_the_provider_down]


async def harm_servers(world, host):
    random, busy = world.random_for("faults"), set()
    local = [name for name in world.names if name not in world.remotes]
    signed_in = [name for name, guard in world.guards.items() if guard.needs_a_person]

    async def inflict(harm, fault):
        world.ledger.faults[harm.__name__.replace("_", " ")] += 1
        await harm(fault)
        busy.remove(fault.name)

    async with trio.open_nursery() as nursery:
        while world.goes_on:
            # Dealt like cards, so that a short run has every kind too.
            deck = [(harm, world.names) for harm in _ON_ANY] + [(harm, local) for harm in _ON_LOCAL]
            deck += [(harm, list(world.remotes)) for harm in _ON_REMOTE if world.remotes]
            deck += [(harm, list(world.guards)) for harm in _ON_GUARDED] + [(revoke_the_sign_in, signed_in)]
            for harm, names in random.sample(deck, len(deck)):
                # The longest outlasts both a call's timeout and the silence that brings a restart.
                order, seconds = random.sample(names, len(names)), random.choice([0.3, 1.5, 3, 5, 15])
                name = next((name for name in order if name not in busy), None)
                if name and world.goes_on:
                    busy.add(name)
                    nursery.start_soon(inflict, harm, Fault(world, host, name, seconds))
                    await trio.sleep(0.5)
            await trio.sleep(0.1)
