"""What the host holds, before and after."""

import json
import signal
from collections import Counter
from contextlib import suppress

import psutil
import trio
from attrs import frozen

from tests.support import PATIENCE, wait_until

MIB = 1024 * 1024
# Caches fill, above all pydantic's of 16,384 strings, and a flood leaves the heap in pieces.
SPARE_BLOCKS, SPARE_MEMORY = 20_000, 32 * MIB


@frozen
class Census:
    descriptors: Counter
    tasks: Counter
    threads: int
    children: int
    zombies: int
    blocks: int
    memory: int

    def __str__(self):
        return (
            f"{self.descriptors.total()} descriptors, {self.tasks.total()} tasks, {self.threads} threads, "
            f"{self.children} children, {self.zombies} zombies, {self.blocks} Python blocks, "
            f"{self.memory / MIB:.1f} MiB resident"
        )

    def excess_over(self, start, idle_connections=1):
        spare = {"threads": 0, "children": 0, "zombies": 0}
        spare |= {"blocks": SPARE_BLOCKS, "memory": SPARE_MEMORY}
        grown = {name: getattr(self, name) - getattr(start, name) for name in spare}
        excess = {name: by for name, by in grown.items() if by > spare[name]}
        # The pool may or may not hold its idle connections to a server at any moment.
        idle = Counter({name: idle_connections for name in self.descriptors if name.startswith("connection")})
        return excess | (self.tasks - start.tasks) | (self.descriptors - start.descriptors - idle)


async def read_line(host):
    line = b""
    with trio.fail_after(2 * PATIENCE):
        while not line.endswith(b"\n"):
            chunk = await host.stdout.receive_some()
            assert chunk, "the host exited"
            line += chunk
    return line


def descriptors_of(process):
    """It is stopped meanwhile, since a connection that closed between two counts would falsify the rest."""
    process.suspend()
    try:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        named = Counter(file.path for file in process.open_files())
        named.update(f"connection to {each.raddr}" for each in process.net_connections("tcp"))
        return named + Counter({"other descriptors": process.num_fds() - named.total()})
    finally:
        process.resume()


async def take_census(host):
    host.send_signal(signal.SIGUSR1)
    inside, process = json.loads(await read_line(host)), psutil.Process(host.pid)
    statuses = []
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            statuses.append(child.status())
    return Census(
        descriptors=descriptors_of(process),
        tasks=Counter(inside["tasks"]),
        threads=process.num_threads(),
        children=len(statuses),
        zombies=statuses.count(psutil.STATUS_ZOMBIE),
        blocks=inside["blocks"],
        memory=process.memory_info().rss,
    )


async def census_at_rest(host):
    """The least of each count in 12 s, which is longer than trio keeps an idle thread."""
    taken = []
    for _ in range(12):
        await trio.sleep(1)
        taken.append(await take_census(host))
    counts = ("threads", "children", "zombies", "blocks", "memory")
    least = {name: min(getattr(each, name) for each in taken) for name in counts}
    for name in ("descriptors", "tasks"):
        least[name] = min((getattr(each, name) for each in taken), key=Counter.total)
    return Census(**least)


async def census_back_at(start, host, idle_connections=1):
    """The first census with no excess, or the last in a minute."""
    deadline = trio.current_time() + 60
    while True:
        end = await take_census(host)
        if not end.excess_over(start, idle_connections) or trio.current_time() > deadline:
            return end
        await trio.sleep(1)
