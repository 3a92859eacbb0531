"""Live round trips to a server."""

from collections.abc import Callable
from math import inf

import trio

from narya.toolservers.protocol.connection import Connection, Receiver
from narya.toolservers.protocol.faults import Fault, NotRun
from narya.toolservers.supervision.snapshot import Snapshot
from narya.wire.codec import Message

_STALL = 0.1


async def catch_up_if_stalled(deadline: float) -> None:
    """A timer that fires late means that the host was suspended, and that replies may be waiting unread."""
    if _STALL < trio.current_time() - deadline < inf:
        await trio.sleep(_STALL)


class Probe(Receiver):
    def __init__(self, timeout: float, on_outcome: Callable[["Probe", Fault | None], None]) -> None:
        self.sent_at = trio.current_time()
        self.request_id = 0
        self.round_trip: float | None = None
        # The server's snapshot at the moment that this probe was settled.
        self.verdict: Snapshot | None = None
        self.settled = trio.Event()
        self._timeout, self._on_outcome = timeout, on_outcome

    def send(self, connection: Connection, method: str) -> None:
        try:
            self.request_id = connection.send(method, {}, self)
        except NotRun as fault:
            self.on_outcome(fault)

    def give_up(self) -> None:
        self.on_outcome(Fault(f"no reply within {self._timeout:g} s"))

    def on_outcome(self, outcome: Message | Fault) -> None:
        """Even an error reply proves life, since the server wrote it."""
        if isinstance(outcome, Message):
            self.round_trip = trio.current_time() - self.sent_at
        self._on_outcome(self, outcome if isinstance(outcome, Fault) else None)
