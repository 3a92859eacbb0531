"""One server's calls: those in flight, and those that wait for it to answer again.

A call runs at most once. It is sent a second time only on proof that it did not run.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, Protocol

import trio
from attrs import define, field

from narya._util.limits import WAIT_FOR_CONNECTION
from narya.errors import NaryaError, Problem
from narya.toolservers.protocol import faults
from narya.toolservers.protocol.connection import Connection, Receiver
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.supervision.state import Load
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

    def params_for(self, session: McpSession) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Its params and its `_meta`. Raises `NaryaError` if this session cannot take it."""

    def on_sent(self) -> None: ...

    def fail_after_bug(self) -> None: ...

    def refuse_old_questions(self) -> None:
        """Another caller needs the server, so a question that nobody answers must not hold it."""

    def on_reply(self, reply: Message) -> None: ...

    def on_failure(self, error: NaryaError) -> None: ...

    def on_progress(self, params: Fields) -> None: ...

    def on_message(
        self, message: Message, connection: Connection, candidates: Sequence["Request"]
    ) -> None: ...


class Server(Protocol):
    """What a queue needs of its supervisor."""

    name: str
    sign_in: SignIn | None

    def wake_by(self, deadline: float) -> None: ...

    def on_fault(self, fault: Fault) -> None: ...

    def probe(self) -> object: ...

    def refusal(self) -> NaryaError: ...


@define(eq=False)
class QueuedCall:
    """One submission of a request."""

    queue: "CallQueue"
    request: Request
    sends: int = 0
    session: McpSession = field(init=False)
    request_id: int = 0
    sent_at: float = 0
    deadline: float = 0

    def on_outcome(self, outcome: Message | Fault) -> None:
        self.queue.on_outcome(self, outcome)

    def on_progress(self, params: Fields) -> None:
        if self.queue.in_flight.get(self.request) is self:
            timeout = self.request.timeout
            self.deadline = min(
                trio.current_time() + timeout, self.sent_at + timeout * MOST_TIMEOUTS_WITH_PROGRESS
            )
            self.request.on_progress(params)


class CallQueue:
    def __init__(self, server: Server, mask: Callable[[str], str]) -> None:
        self.in_flight: dict[Request, QueuedCall] = {}
        self._server, self._mask = server, mask
        # Whether a call may have left state in the server's process.
        self.has_served = False
        # A cancelled call may still keep the server busy, so silence restarts nothing until a probe is
        # answered. After that, the call is kept only so that its questions reach no other agent.
        self._cancelled: dict[QueuedCall, None] = {}
        self._unfinished: dict[QueuedCall, None] = {}
        self._unfinished_is_in_the_way = False
        self._held: dict[Request, tuple[QueuedCall, float]] = {}
        self._unauthorized: dict[Request, tuple[QueuedCall, float]] = {}
        self._session: McpSession | None = None
        self._was_busy = self._is_closed = False
        self._last_busy = -inf

    @property
    def load(self) -> Load:
        return Load.CALLS if self.in_flight else Load.CANCELLED_CALLS if self._cancelled else Load.IDLE

    @property
    def is_empty(self) -> bool:
        return not (self.in_flight or self._cancelled or self._held or self._unauthorized)

    @property
    def oldest_call(self) -> str | None:
        queued = next(iter(self.in_flight.values() or self._cancelled), None)
        return queued.request.label if queued else None

    @property
    def needs_restart(self) -> bool:
        """Only a restart proves that an unfinished call has ended, and lets questions through again."""
        if not (self._cancelled or self._unfinished):
            self._unfinished_is_in_the_way = False
        return self._unfinished_is_in_the_way and not self.in_flight

    def submit(self, request: Request) -> None:
        self._send_or_hold(QueuedCall(self, request))

    def withdraw(self, request: Request, reason: str) -> None:
        self._held.pop(request, None)
        self._unauthorized.pop(request, None)
        if queued := self.in_flight.pop(request, None):
            # The server may work on regardless, and it may never answer.
            self._cancelled[queued] = None
            queued.session.connection.cancel(queued.request_id, reason)
            self._server.wake_by(-inf)

    def pass_on(self, message: Message, related: Receiver | None, connection: Connection) -> bool:
        """Give a server's question or log to the caller that it must be for. False if that is unknown."""
        self._forget_old_unfinished()
        known = (*self._unfinished, *self._cancelled, *self.in_flight.values())
        candidates = (
            [related] if isinstance(related, QueuedCall) else [each for each in known if each.request.asker]
        )
        askers = {queued.request.asker for queued in candidates}
        running = [queued.request for queued in candidates if queued.request in self.in_flight]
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
            (queued,) = self.in_flight.values()
            self._forget(queued)
            self.on_outcome(queued, error)

    def on_probe_answered(self, sent_at: float) -> None:
        for queued in list(self._cancelled):
            if queued.sent_at <= sent_at:
                self._keep_as_unfinished(queued)

    def on_outcome(self, queued: QueuedCall, outcome: Message | Fault) -> None:
        request = queued.request
        if self._session is None or self._unfinished_is_in_the_way:
            self._server.wake_by(-inf)
        if self.in_flight.get(request) is not queued:
            self._cancelled.pop(queued, None)
            self._unfinished.pop(queued, None)
            return
        del self.in_flight[request]
        if isinstance(outcome, Fault):
            self._on_fault(queued, outcome)
        elif outcome.error and queued.sends == 1 and _is_stale(outcome.error, queued.session):
            self._server.on_fault(faults.StaleSession(protocol.describe_error(outcome.error)))
            self._send_or_hold(queued)
        else:
            request.on_reply(outcome)

    def use(self, session: McpSession | None) -> None:
        """Send calls over `session`, or hold them if there is none that answers."""
        self._session = session
        while self._session and self._held:
            self._send_or_hold(self._held.pop(next(iter(self._held)))[0])

    def end_wait_for_sign_in(self, *, granted: bool) -> None:
        while self._unauthorized:
            queued, _ = self._unauthorized.pop(next(iter(self._unauthorized)))
            if granted:
                self._send_or_hold(queued)
            else:
                queued.request.on_failure(self._server.refusal())

    def close(self) -> None:
        self._is_closed = True
        self.refuse_overdue(inf, inf)

    def time_out(self, now: float) -> float:
        """End the calls that are overdue, and return when the next will be."""
        for queued in [*self._cancelled, *self.in_flight.values()]:
            if queued.deadline <= now:
                self._keep_as_unfinished(queued)
                if self.in_flight.get(queued.request) is queued:
                    del self.in_flight[queued.request]
                    queued.session.connection.cancel(queued.request_id, "timed out")
                    timeout = queued.request.timeout
                    cause = f"did not answer within call_timeout ({timeout:g} s). The call may still run"
                    self._fail(queued, Problem.CALL_TIMED_OUT, cause)
                    # Calls that overlap would otherwise shield a frozen server from probes for ever.
                    self._server.probe()
        return min((queued.deadline for queued in [*self._cancelled, *self.in_flight.values()]), default=inf)

    def refuse_overdue(self, now: float, next_attempt: float | None) -> float:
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

    def _send_or_hold(self, queued: QueuedCall) -> None:
        request, session, now = queued.request, self._session, trio.current_time()
        if self._is_closed:
            request.on_failure(self._server.refusal())
            return
        if session is None:
            self._held[request] = (queued, now)
            self._server.wake_by(now)
            return
        queued.sends += 1
        try:
            params, meta = request.params_for(session)
            queued.request_id = session.connection.send(request.method, params, queued, meta)
        except NaryaError as error:
            request.on_failure(error)
        except faults.NotRun as fault:
            self._server.on_fault(fault)
            self._on_fault(queued, fault)
        except Exception:
            request.fail_after_bug()
        else:
            queued.session = session
            queued.sent_at, queued.deadline = now, now + request.timeout
            self.in_flight[request] = queued
            self._server.wake_by(queued.deadline)
            self.has_served = self.has_served or request.asker is not None
            request.on_sent()

    def _on_fault(self, queued: QueuedCall, fault: Fault) -> None:
        may_send_again = queued.sends < _MOST_SENDS and not isinstance(fault, faults.NewTokenRejected)
        if isinstance(fault, faults.AuthorizationNeeded) and may_send_again:
            self._unauthorized[queued.request] = (queued, trio.current_time() + WAIT_FOR_SIGN_IN)
            if self._server.sign_in:
                self._server.sign_in.ask(fault)
            # A probe shows whether all requests are refused, and calls in flight would put the next one off.
            self._server.probe()
        elif isinstance(fault, faults.NotRun) and may_send_again:
            self._send_or_hold(queued)
        elif isinstance(fault, faults.NotRun | faults.Declined):
            self._fail(queued, Problem.SERVER_DOWN, f"did not take the call: {fault.cause}")
        else:
            cause = f"gave no answer: {fault.cause}. The call may have run, so it was not sent again"
            self._fail(queued, Problem.OUTCOME_UNKNOWN, cause)

    def _fail(self, queued: QueuedCall, problem: Problem, cause: str) -> None:
        queued.request.on_failure(NaryaError(problem, self._mask(f'Server "{self._server.name}" {cause}.')))

    def _keep_as_unfinished(self, queued: QueuedCall) -> None:
        """For one more `call_timeout`, or until its reply."""
        if queued.request.asker is None or queued.session.connection.is_modern:
            self._forget(queued)
        else:
            self._cancelled.pop(queued, None)
            self._unfinished[queued] = None
            queued.deadline = trio.current_time() + queued.request.timeout
            self._forget_old_unfinished()

    def _forget_old_unfinished(self) -> None:
        while (oldest := next(iter(self._unfinished), None)) and (
            oldest.deadline <= trio.current_time() or len(self._unfinished) > _MOST_UNFINISHED
        ):
            self._forget(oldest)

    def _forget(self, queued: QueuedCall) -> None:
        self._cancelled.pop(queued, None)
        self._unfinished.pop(queued, None)
        queued.session.connection.forget(queued.request_id)


def _is_stale(error: Mapping[str, Any], session: McpSession) -> bool:
    """A modern server gives these before it runs anything. A new session learns what has changed."""
    codes = (protocol.HEADER_MISMATCH, protocol.UNSUPPORTED_REVISION)
    return session.connection.is_modern and error.get("code") in codes
