"""The sweep: one live probe of every open connection."""

from collections.abc import Iterable

import trio
from attrs import frozen

from narya._util.pacing import map_in_turns
from narya.model import Status
from narya.toolservers.supervision.probe import Probe, catch_up_if_stalled
from narya.toolservers.supervision.snapshot import Snapshot
from narya.toolservers.supervision.supervisor import Supervisor


@frozen
class ProbeResult:
    snapshot: Snapshot
    ping_ms: int | None = None


async def sweep(supervisors: Iterable[Supervisor]) -> list[ProbeResult]:
    """Probe every open connection at once, under one ceiling. This waits on events alone, never on I/O."""
    supervisors = list(supervisors)
    ceiling = max((each.config.timing.ping_timeout for each in supervisors if each.session), default=0)
    began: dict[Supervisor, Snapshot] = {}
    probes: dict[Supervisor, Probe] = {}
    for supervisor in supervisors:
        began[supervisor] = supervisor.snapshot
        if probe := supervisor.probe():
            probes[supervisor] = probe
            # Replies are read meanwhile, so that a round trip measures the server and not our own queue.
            await trio.lowlevel.checkpoint()
    with trio.move_on_after(ceiling) as cap:
        for probe in probes.values():
            if not probe.settled.is_set():
                await probe.settled.wait()
    await catch_up_if_stalled(cap.deadline)
    unanswered = [probe for probe in probes.values() if not probe.settled.is_set()]
    await map_in_turns(Probe.give_up, unanswered)
    # There is no checkpoint from here on, so the results agree with whatever the caller reads next.
    return [_read(supervisor, snapshot, probes.get(supervisor)) for supervisor, snapshot in began.items()]


def _read(supervisor: Supervisor, began: Snapshot, probe: Probe | None) -> ProbeResult:
    if probe is None:
        return ProbeResult(began if supervisor.snapshot.status is Status.CONNECTED else supervisor.snapshot)
    if supervisor.snapshot.status is not Status.CONNECTED:
        return ProbeResult(supervisor.snapshot)
    if probe.round_trip is not None:
        return ProbeResult(supervisor.snapshot, round(probe.round_trip * 1000))
    # The server has reconnected since its probe failed, but only an answered probe may read `connected`.
    return ProbeResult(probe.verdict or supervisor.snapshot)
