"""Every declared server's supervisor, and the sweep that probes them."""

from collections.abc import Callable, Iterable, Mapping

import trio
from attrs import frozen

from narya.config.types import ServerConfig
from narya.errors import NaryaError, Problem
from narya.model import Status
from narya.text import suggestion
from narya.toolservers.probe import Probe, catch_up_if_stalled
from narya.toolservers.snapshot import Snapshot
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.surroundings import Surroundings

# Replies are read between bursts, so that a round trip measures the server and not our own queue.
_PROBES_IN_A_BURST = 4


@frozen
class Reading:
    snapshot: Snapshot
    ping_ms: int | None = None


class Fleet:
    def __init__(self, servers: Mapping[str, ServerConfig], host: Surroundings) -> None:
        self.listeners: list[Callable[[Snapshot, Snapshot], None]] = []
        self._host = host
        self._changed = trio.Event()
        self.supervisors = {
            name: Supervisor(config, host, self._on_change) for name, config in servers.items()
        }

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for supervisor in self.supervisors.values():
                nursery.start_soon(supervisor.run, name=f"supervise {supervisor.name}")

    def find(self, name: str) -> Supervisor:
        try:
            return self.supervisors[name]
        except KeyError:
            message = f'No server is declared as "{name}"{suggestion(name, self.supervisors)}.'
            raise NaryaError(Problem.UNKNOWN_SERVER, message) from None

    async def settled(self) -> None:
        """Wait until no server is `connecting`."""
        while any(each.snapshot.status is Status.CONNECTING for each in self.supervisors.values()):
            await self._changed.wait()

    def _on_change(self, before: Snapshot, after: Snapshot) -> None:
        if (before.status, before.last_error) != (after.status, after.last_error):
            reason = f": {after.last_error}" if after.last_error else ""
            self._host.log.info('"%s" is %s%s', after.name, after.status, reason)
        self._changed.set()
        self._changed = trio.Event()
        for listener in self.listeners:
            listener(before, after)


async def sweep(supervisors: Iterable[Supervisor]) -> list[Reading]:
    """Probe every open connection at once, under one ceiling. This waits on events alone, never on I/O."""
    began = {supervisor: supervisor.snapshot for supervisor in supervisors}
    ceiling = max((each.config.timing.ping_timeout for each in began if each.session), default=0)
    probes: dict[Supervisor, Probe] = {}
    for supervisor in began:
        began[supervisor] = supervisor.snapshot
        if probe := supervisor.probe():
            probes[supervisor] = probe
            if len(probes) % _PROBES_IN_A_BURST == 0:
                await trio.lowlevel.checkpoint()
    with trio.move_on_after(ceiling) as cap:
        for probe in probes.values():
            if not probe.settled.is_set():
                await probe.settled.wait()
    await catch_up_if_stalled(cap.deadline)
    return [_read(supervisor, snapshot, probes.get(supervisor)) for supervisor, snapshot in began.items()]


def _read(supervisor: Supervisor, began: Snapshot, probe: Probe | None) -> Reading:
    if probe is None:
        return Reading(began if supervisor.snapshot.status is Status.CONNECTED else supervisor.snapshot)
    supervisor.give_up_on(probe)
    if supervisor.snapshot.status is not Status.CONNECTED:
        return Reading(supervisor.snapshot)
    if probe.round_trip is not None:
        return Reading(supervisor.snapshot, round(probe.round_trip * 1000))
    # It is back, but nothing that this sweep sent proves so.
    return Reading(probe.verdict or supervisor.snapshot)
