"""Live round trips to a server."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

import trio

from narya.toolservers.faults import Fault, NotRun, SignInNeeded, Throttled
from narya.toolservers.snapshot import Snapshot
from narya.toolservers.state import Machine
from narya.wire.codec import Fields, Message

if TYPE_CHECKING:
    from narya.toolservers.supervisor import Supervisor

_STALL = 0.1


async def catch_up_if_stalled(deadline: float) -> None:
    """A timer that fires late means that the host was suspended, and that replies may be waiting unread."""
    if _STALL < trio.current_time() - deadline < inf:
        await trio.sleep(_STALL)


class Probe:
    def __init__(self, on_outcome: Callable[["Probe", Fault | None], None]) -> None:
        self.sent_at = trio.current_time()
        self.request_id = 0
        self.round_trip: float | None = None
        # What was published when it failed.
        self.verdict: Snapshot | None = None
        self.settled = trio.Event()
        self._on_outcome = on_outcome

    def on_reply(self, reply: Message) -> None:
        """Even an error proves life, since the server wrote it."""
        self.round_trip = trio.current_time() - self.sent_at
        self._on_outcome(self, None)

    def on_fault(self, fault: Fault) -> None:
        self._on_outcome(self, fault)

    def on_progress(self, params: Fields) -> None:
        pass


class Prober:
    """Keeps at most one probe of a server in flight, and tells the state machine what becomes of it."""

    def __init__(self, machine: Machine, server: "Supervisor") -> None:
        self._machine, self._server = machine, server
        self._latest: Probe | None = None

    def probe(self) -> Probe | None:
        """Probe now, or share the probe in flight. None if there is no connection that may be probed."""
        session, now = self._server.session, trio.current_time()
        if session is None or not self._machine.may_probe(now):
            return None
        if self._latest:
            if not self._latest.settled.is_set():
                return self._latest
            session.connection.forget(self._latest.request_id)
        self._latest = probe = Probe(self._on_outcome)
        self._machine.probe_sent(now)
        self._server.wake_by(now + self._machine.ping_timeout)
        try:
            probe.request_id = session.connection.send(session.probe_method, {}, probe)
        except NotRun as fault:
            probe.on_fault(fault)
        return probe

    def give_up(self, probe: Probe | None = None) -> None:
        """On that probe, or on the one in flight."""
        if probe := probe or self._latest:
            probe.on_fault(Fault(f"no reply within {self._machine.ping_timeout:g} s"))

    def on_closed(self) -> None:
        if self._latest and not self._latest.settled.is_set():
            self._latest.verdict = self._server.snapshot
            self._latest.settled.set()
        self._latest = None

    def _on_outcome(self, probe: Probe, fault: Fault | None) -> None:
        server, now = self._server, trio.current_time()
        if fault is None:
            server.traffic.on_probe_answered(probe.sent_at)
        if probe.settled.is_set():
            return
        probe.settled.set()
        self._machine.probe_settled()
        server.wake_by(now + self._machine.ping_interval)
        if fault and not isinstance(fault, Throttled):
            report = self._machine.went_stale if isinstance(fault, SignInNeeded) else self._machine.missed
            report(now, f"ping: {fault.cause}")
            server.changed()
        probe.verdict = server.snapshot
