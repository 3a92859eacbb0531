"""Live round trips to a server."""

from collections.abc import Callable
from math import inf

import trio

from narya.toolservers.protocol.faults import Fault, NotRun
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.supervision.snapshot import Snapshot
from narya.wire.codec import Fields, Message

_STALL = 0.1


async def catch_up_if_stalled(deadline: float) -> None:
    """A timer that fires late means that the host was suspended, and that replies may be waiting unread."""
    if _STALL < trio.current_time() - deadline < inf:
        await trio.sleep(_STALL)


class Probe:
    def __init__(self, timeout: float, on_outcome: Callable[["Probe", Fault | None], None]) -> None:
        self.sent_at = trio.current_time()
        self.request_id = 0
        self.round_trip: float | None = None
        # The server's snapshot at the moment that this probe was settled.
        self.verdict: Snapshot | None = None
        self.settled = trio.Event()
        self._timeout, self._on_outcome = timeout, on_outcome

    def send(self, session: McpSession) -> None:
        try:
            self.request_id = session.connection.send(session.probe_method, {}, self)
        except NotRun as fault:
            self.on_fault(fault)

    def give_up(self) -> None:
        self.on_fault(Fault(f"no reply within {self._timeout:g} s"))

    def on_reply(self, reply: Message) -> None:
        """Even an error proves life, since the server wrote it."""
        self.round_trip = trio.current_time() - self.sent_at
        self._on_outcome(self, None)

    def on_fault(self, fault: Fault) -> None:
        self._on_outcome(self, fault)

    def on_progress(self, params: Fields) -> None:
        pass
