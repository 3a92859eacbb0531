"""One server's calls: those in flight, and those that wait for it to answer again.

A call runs at most once. It is sent a second time only on proof that it did not run.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, Protocol

import trio

from narya.errors import NaryaError, Problem
from narya.limits import WAIT_FOR_CONNECTION
from narya.toolservers.connection import Connection, Receiver
from narya.toolservers.faults import (
    AuthorizationNeeded,
    Declined,
    Fault,
    NewTokenRejected,
    NotRun,
    StaleSession,
)
from narya.toolservers.session import Session
from narya.toolservers.state import Load
from narya.wire import protocol
from narya.wire.codec import Fields, Message

WAIT_FOR_SIGN_IN = 10
MOST_TIMEOUTS_WITH_PROGRESS = 6
_MOST_SENDS = 3
_MOST_UNFINISHED = 1024


class Request(Protocol):
    """Gets one reply or one failure each time that it is submitted, unless it is withdrawn."""

    method: str
    label: str
    timeout: float

    @property
    def asker(self) -> object | None:
        """Its caller, if the server may ask or tell them something while it runs."""

    def params_for(self, session: Session) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Its params and its `_meta`. Raises `NaryaError` if this session cannot take it."""

    def on_sent(self) -> None: ...

    def refuse_old_questions(self) -> None:
        """Another caller needs the server, so a question that nobody answers must not hold it."""

    def on_reply(self, reply: Message) -> None: ...

    def on_failure(self, error: NaryaError) -> None: ...

    def on_progress(self, params: Fields) -> None: ...

    def on_message(
        self, message: Message, connection: Connection, candidates: Sequence["Request"]
    ) -> None: ...


class Server(Protocol):
    """What traffic needs of its supervisor."""

    name: str

    def wake_by(self, deadline: float) -> None: ...

    def on_fault(self, fault: Fault) -> None: ...

    def probe(self) -> object: ...

    def refusal(self) -> NaryaError: ...

    def ask_for_sign_in(self, fault: AuthorizationNeeded) -> None: ...


class Flight:
    """One submission of a request."""

    __slots__ = ("deadline", "request", "request_id", "sends", "sent_at", "session", "traffic")
    session: Session
    deadline: float
    sent_at: float
    request_id: int

    def __init__(self, traffic: "Traffic", request: Request) -> None:
        self.traffic, self.request, self.sends = traffic, request, 0

    def on_reply(self, reply: Message) -> None:
        self.traffic.landed(self, reply)

    def on_fault(self, fault: Fault) -> None:
        self.traffic.landed(self, fault)

    def on_progress(self, params: Fields) -> None:
        if self.traffic.in_flight.get(self.request) is self:
            timeout = self.request.timeout
            self.deadline = min(
                trio.current_time() + timeout, self.sent_at + timeout * MOST_TIMEOUTS_WITH_PROGRESS
            )
            self.request.on_progress(params)


class Traffic:
    def __init__(self, server: Server, mask: Callable[[str], str]) -> None:
        self.in_flight: dict[Request, Flight] = {}
        self._server, self._mask = server, mask
        # Whether a call may have left state in the server's process.
        self.has_served = False
        # A cancelled call shields a silent server until the next answered probe. After that it is only
        # unfinished: it may still be running, and what it asks must not reach somebody else.
        self._cancelled: dict[Flight, None] = {}
        self._unfinished: dict[Flight, None] = {}
        self._unfinished_is_in_the_way = False
        self._held: dict[Request, tuple[Flight, float]] = {}
        self._unauthorized: dict[Request, tuple[Flight, float]] = {}
        self._session: Session | None = None
        self._was_busy = self._is_closed = False
        self._last_busy = -inf

    @property
    def load(self) -> Load:
        return Load.CALLS if self.in_flight else Load.CANCELLED_CALLS if self._cancelled else Load.IDLE

    @property
    def oldest_call(self) -> str | None:
        flight = next(iter(self.in_flight.values() or self._cancelled), None)
        return flight.request.label if flight else None

    @property
    def needs_restart(self) -> bool:
        """Only a restart proves that an unfinished call has ended, and lets questions through again."""
        if not (self._cancelled or self._unfinished):
            self._unfinished_is_in_the_way = False
        return self._unfinished_is_in_the_way and not self.in_flight

    def submit(self, request: Request) -> None:
        self._send_or_hold(Flight(self, request))

    def withdraw(self, request: Request, reason: str) -> None:
        self._held.pop(request, None)
        self._unauthorized.pop(request, None)
        if flight := self.in_flight.pop(request, None):
            # The server may work on regardless, and it may never answer.
            self._cancelled[flight] = None
            flight.session.connection.cancel(flight.request_id, reason)
            self._server.wake_by(-inf)

    def pass_on(self, message: Message, related: Receiver | None, connection: Connection) -> bool:
        """Give a server's question or log to the caller that it must be for. False if that is unknown."""
        self._forget_old_unfinished()
        known = (*self._unfinished, *self._cancelled, *self.in_flight.values())
        flights = [related] if isinstance(related, Flight) else [each for each in known if each.request.asker]
        askers = {flight.request.asker for flight in flights}
        running = [flight.request for flight in flights if flight.request in self.in_flight]
        if len(askers) == 1 and running:
            running[-1].on_message(message, connection, running)
            return True
        if message.id is None:
            return False
        if len({request.asker for request in running}) > 1:
            cause = 'several agents are calling this server. Give each its own with scope = "client"'
            for request in running:
                request.refuse_old_questions()
        elif running:
            cause = "it may be about another agent's cancelled call. Try again once your calls have ended"
            self._unfinished_is_in_the_way = True
        else:
            cause = "no call is waiting for it"
        connection.decline(message, cause)
        return False

    def fail_only_call(self, error: Message) -> None:
        if len(self.in_flight) == 1:
            (flight,) = self.in_flight.values()
            self._forget(flight)
            self.landed(flight, error)

    def on_probe_answered(self, sent_at: float) -> None:
        for flight in list(self._cancelled):
            if flight.sent_at <= sent_at:
                self._keep_as_unfinished(flight)

    def landed(self, flight: Flight, outcome: Message | Fault) -> None:
        request = flight.request
        if self._session is None or self._unfinished_is_in_the_way:
            self._server.wake_by(-inf)
        if self.in_flight.get(request) is not flight:
            self._cancelled.pop(flight, None)
            self._unfinished.pop(flight, None)
            return
        del self.in_flight[request]
        if isinstance(outcome, Fault):
            self._on_fault(flight, outcome)
        elif outcome.error and flight.sends == 1 and _is_stale(outcome.error, flight.session):
            self._server.on_fault(StaleSession(protocol.describe_error(outcome.error)))
            self._send_or_hold(flight)
        else:
            request.on_reply(outcome)

    def use(self, session: Session | None) -> None:
        """Send calls over `session`, or hold them if there is none that answers."""
        self._session = session
        while self._session and self._held:
            self._send_or_hold(self._held.pop(next(iter(self._held)))[0])

    def end_wait_for_sign_in(self, *, granted: bool) -> None:
        while self._unauthorized:
            flight, _ = self._unauthorized.pop(next(iter(self._unauthorized)))
            if granted:
                self._send_or_hold(flight)
            else:
                flight.request.on_failure(self._server.refusal())

    def close(self) -> None:
        self._is_closed = True
        self.refuse_hopeless(inf, inf)

    def time_out(self, now: float) -> float:
        """End the calls that are overdue, and return when the next will be."""
        for flight in [*self._cancelled, *self.in_flight.values()]:
            if flight.deadline <= now:
                self._keep_as_unfinished(flight)
                if self.in_flight.get(flight.request) is flight:
                    del self.in_flight[flight.request]
                    flight.session.connection.cancel(flight.request_id, "timed out")
                    timeout = flight.request.timeout
                    cause = f"did not answer within call_timeout ({timeout:g} s). The call may still run"
                    self._fail(flight, Problem.CALL_TIMED_OUT, cause)
                    # Calls that overlap would otherwise shield a frozen server from probes for ever.
                    self._server.probe()
        return min((flight.deadline for flight in [*self._cancelled, *self.in_flight.values()]), default=inf)

    def refuse_hopeless(self, now: float, next_attempt: float | None) -> float:
        """Refuse the held calls that cannot expect the server in time, and return when to look again.

        `next_attempt` is None for a server that is busy or starting. A call waits its whole timeout for that.
        """
        if self._was_busy:
            self._last_busy = now
        self._was_busy = next_attempt is None
        soonest = inf
        for request, (_, limit) in list(self._unauthorized.items()):
            if now < limit:
                soonest = min(soonest, limit)
            elif self._unauthorized.pop(request, None):
                request.on_failure(self._server.refusal())
        for request, (_, arrived) in list(self._held.items()):
            limit = arrived + request.timeout
            if next_attempt is not None:
                limit = max(arrived, self._last_busy) + WAIT_FOR_CONNECTION
            if max(now, next_attempt or now) < limit:
                soonest = min(soonest, limit)
            elif self._held.pop(request, None):
                request.on_failure(self._server.refusal())
        return soonest

    def _send_or_hold(self, flight: Flight) -> None:
        request, session, now = flight.request, self._session, trio.current_time()
        if self._is_closed:
            request.on_failure(self._server.refusal())
            return
        if session is None:
            self._held[request] = (flight, now)
            self._server.wake_by(now)
            return
        flight.sends += 1
        try:
            params, meta = request.params_for(session)
            flight.request_id = session.connection.send(request.method, params, flight, meta)
        except NaryaError as error:
            request.on_failure(error)
        except NotRun as fault:
            self._server.on_fault(fault)
            self._on_fault(flight, fault)
        else:
            flight.session = session
            flight.sent_at, flight.deadline = now, now + request.timeout
            self.in_flight[request] = flight
            self._server.wake_by(flight.deadline)
            self.has_served = self.has_served or request.asker is not None
            request.on_sent()

    def _on_fault(self, flight: Flight, fault: Fault) -> None:
        may_send_again = flight.sends < _MOST_SENDS and not isinstance(fault, NewTokenRejected)
        if isinstance(fault, AuthorizationNeeded) and may_send_again:
            self._unauthorized[flight.request] = (flight, trio.current_time() + WAIT_FOR_SIGN_IN)
            self._server.ask_for_sign_in(fault)
            # Now, since other calls in flight would put off learning whether the whole server is shut to us.
            self._server.probe()
        elif isinstance(fault, NotRun) and may_send_again:
            self._send_or_hold(flight)
        elif isinstance(fault, NotRun | Declined):
            self._fail(flight, Problem.SERVER_DOWN, f"did not take the call: {fault.cause}")
        else:
            cause = f"gave no answer: {fault.cause}. The call may have run, so it was not sent again"
            self._fail(flight, Problem.OUTCOME_UNKNOWN, cause)

    def _fail(self, flight: Flight, problem: Problem, cause: str) -> None:
        flight.request.on_failure(NaryaError(problem, self._mask(f'Server "{self._server.name}" {cause}.')))

    def _keep_as_unfinished(self, flight: Flight) -> None:
        """For one more `call_timeout`, or until its reply."""
        if flight.request.asker is None or flight.session.connection.is_modern:
            self._forget(flight)
        else:
            self._cancelled.pop(flight, None)
            self._unfinished[flight] = None
            flight.deadline = trio.current_time() + flight.request.timeout
            self._forget_old_unfinished()

    def _forget_old_unfinished(self) -> None:
        while (oldest := next(iter(self._unfinished), None)) and (
            oldest.deadline <= trio.current_time() or len(self._unfinished) > _MOST_UNFINISHED
        ):
            self._forget(oldest)

    def _forget(self, flight: Flight) -> None:
        self._cancelled.pop(flight, None)
        self._unfinished.pop(flight, None)
        flight.session.connection.forget(flight.request_id)


def _is_stale(error: Mapping[str, Any], session: Session) -> bool:
    """A modern server gives these before it runs anything. A new session learns what has changed."""
    codes = (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_REVISION)
    return session.connection.is_modern and error.get("code") in codes
