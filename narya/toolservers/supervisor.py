"""The task that keeps one server up: it does what the state machine says, and publishes the result."""

import random
from collections.abc import Callable
from datetime import UTC, datetime
from math import inf

import trio

from narya.config.types import Remote, ServerConfig, Unusable
from narya.errors import NaryaError, first_cause
from narya.logs import LogFile, server_log_path
from narya.model import SignInStatus, Status
from narya.text import one_line
from narya.toolservers.connection import Receiver
from narya.toolservers.dialer import Dialer
from narya.toolservers.faults import (
    AuthorizationNeeded,
    Fault,
    NotRun,
    Rejected,
    ScopeNeeded,
    StaleSession,
    Throttled,
)
from narya.toolservers.probe import Probe, catch_up_if_stalled
from narya.toolservers.refusal import refusal
from narya.toolservers.session import Session
from narya.toolservers.signin.window import SignIn
from narya.toolservers.snapshot import NO_TOOLS, Snapshot
from narya.toolservers.state import Load, Machine, Phase, Step
from narya.toolservers.subscriptions import Subscriptions
from narya.toolservers.surroundings import Surroundings
from narya.toolservers.traffic import Traffic
from narya.wire.codec import Message, encode

_ERROR_LENGTH = 500
_STOPPED = "the host stopped it"


class Supervisor:
    def __init__(
        self,
        config: ServerConfig,
        host: Surroundings,
        on_change: Callable[[Snapshot, Snapshot], None],
        dialer: Dialer | None = None,
        *,
        base: "Supervisor | None" = None,
        directory: str | None = None,
    ) -> None:
        """An extra instance serves one `directory`, and shares the log and the sign-in of its `base`."""
        self.name, self.config, self.directory = config.name, config, directory
        self.log = LogFile(server_log_path(host.home, config.name), host.secrets)
        self.traffic = Traffic(self, host.secrets.mask)
        self.subscriptions = Subscriptions()
        self.session: Session | None = None
        self.snapshot = Snapshot(name=config.name, status=Status.CONNECTING, since=datetime.now(UTC))
        self._host, self._on_change, self._is_extra = host, on_change, base is not None
        self._machine = Machine(
            ping_timeout=config.timing.ping_timeout,
            ping_interval=config.timing.ping_interval,
            random=random.random,
        )
        self.sign_in: SignIn | None = base.sign_in if base else None
        if not base and isinstance(config.target, Remote) and config.target.oauth:
            self.sign_in = SignIn(config.name, config.target.url, config.target.oauth, config.timing, host)
        self._dialer = dialer
        if isinstance(config.target, Unusable):
            self._machine.unusable(f"config: {config.target.reason}")
        elif dialer is None:
            timeout = config.timing.connect_timeout
            self._dialer = Dialer(config.target, timeout, host, self.log, self.sign_in, directory)
        self._life = trio.CancelScope()
        self._probe: Probe | None = None
        self._alarm = trio.CancelScope()
        self._attempt = trio.CancelScope()
        # A new process must not meet the old one's port or lock file.
        self._one_process = trio.Lock()

    async def run(self) -> None:
        """Supervise until cancelled or stopped. The server is gone when this returns."""
        with self._life:
            async with trio.open_nursery() as nursery:
                if self.sign_in:
                    self.sign_in.listeners.append(self._on_sign_in)
                    if not self._is_extra:
                        nursery.start_soon(self.sign_in.run)
                try:
                    while True:
                        self._alarm = trio.CancelScope()
                        self.wake_by(self._do_what_is_due(nursery))
                        with self._alarm:
                            await trio.sleep_forever()
                        await catch_up_if_stalled(self._alarm.deadline)
                finally:
                    if self.sign_in:
                        self.sign_in.listeners.remove(self._on_sign_in)
                    self.stop()

    def stop(self) -> None:
        """Its calls fail now, and its process is ended soon after."""
        self._life.cancel()
        self._attempt.cancel()
        self._close(_STOPPED)
        self._machine.unusable(_STOPPED)
        self._publish()
        self.traffic.refuse_hopeless(inf, inf)

    def probe(self) -> Probe | None:
        """Probe now, or share the probe in flight. None if there is no connection that may be probed."""
        now = trio.current_time()
        if self.session is None or not self._machine.may_probe(now):
            return None
        if self._probe and not self._probe.settled.is_set():
            return self._probe
        connection = self.session.connection
        if self._probe:
            connection.forget(self._probe.request_id)
        self._probe = probe = Probe(self._on_probe_outcome)
        self._machine.probe_sent(now)
        self.wake_by(now + self._machine.ping_timeout)
        try:
            probe.request_id = connection.send(self.session.probe_method, {}, probe)
        except NotRun as fault:
            probe.on_fault(fault)
        return probe

    def give_up_on(self, probe: Probe) -> None:
        if not probe.settled.is_set():
            probe.on_fault(Fault(f"no reply within {self._machine.ping_timeout:g} s"))

    def restart(self) -> None:
        if self._dialer:
            self._attempt.cancel()
            self._close("it was restarted")
            self._machine.start_over()
            self._changed()

    def sign_in_afresh(self) -> None:
        assert self.sign_in
        self.sign_in.ask_afresh()
        if self.session is None:
            self._attempt.cancel()
            self._machine.sign_in_needed()
            self._changed()

    def ask_for_scope(self, fault: ScopeNeeded) -> None:
        assert self.sign_in
        self.sign_in.ask(fault.challenge)
        self._on_sign_in()

    def wake_by(self, deadline: float) -> None:
        if deadline < self._alarm.deadline:
            self._alarm.deadline = deadline

    def refusal(self) -> NaryaError:
        return refusal(self.snapshot)

    # What the connection reports.

    def on_alive(self) -> None:
        if self._machine.heard(trio.current_time()):
            self._changed()

    def on_fault(self, fault: Fault) -> None:
        if self.session is None:
            return
        now = trio.current_time()
        if isinstance(fault, Throttled):
            self._machine.throttled(
                now, f"ping: paused for {fault.seconds:.0f} s by {fault.cause}", fault.seconds
            )
        elif isinstance(fault, StaleSession):
            self._machine.went_stale(now, f"session: {fault.cause}")
        elif isinstance(fault, NotRun) and not isinstance(fault, ScopeNeeded):
            self._machine.missed(now, f"session: {fault.cause}")
        else:
            self._machine.suspect()
        self._changed()

    def on_closed(self, fault: Fault) -> None:
        self.session = None
        self.subscriptions.use(None)
        if self._life.cancel_called:
            self._machine.unusable(_STOPPED)
        elif self._attempt.cancel_called:
            self._machine.start_over()
        else:
            is_ours = self._machine.phase is Phase.SILENT and fault.cause == self._machine.last_error
            self._machine.lost(trio.current_time(), fault.cause if is_ours else f"session: {fault.cause}")
        self._changed()
        if self._probe and not self._probe.settled.is_set():
            self._probe.verdict = self.snapshot
            self._probe.settled.set()
        self._probe = None

    def on_message(self, message: Message, related: Receiver | None) -> None:
        assert self.session
        if message.method == "notifications/resources/updated":
            self.subscriptions.on_updated(message.params or {})
        elif not self.traffic.pass_on(message, related, self.session.connection):
            self.log.write(f"[{message.method}] {encode(message.params).decode()}\n")

    def _on_probe_outcome(self, probe: Probe, fault: Fault | None) -> None:
        if fault is None:
            self.traffic.on_probe_answered(probe.sent_at)
        if probe.settled.is_set():
            return
        probe.settled.set()
        self._machine.probe_settled()
        self.wake_by(trio.current_time() + self._machine.ping_interval)
        if fault and not isinstance(fault, Throttled):
            self._machine.missed(trio.current_time(), f"ping: {fault.cause}")
            self._changed()
        probe.verdict = self.snapshot

    def _on_sign_in(self) -> None:
        sign_in, machine, now = self.sign_in, self._machine, trio.current_time()
        assert sign_in
        if sign_in.status is SignInStatus.SUCCEEDED:
            if self.session is None:
                self.restart()
            self.traffic.end_wait_for_scope(granted=True)
        elif sign_in.status is SignInStatus.FAILED and sign_in.failure:
            if machine.phase is Phase.SIGNING_IN:
                rejected = isinstance(sign_in.failure, Rejected)
                machine.attempt_failed(
                    now, sign_in.failure.cause, rejected=rejected, wait=sign_in.not_before - now
                )
            self._publish()
            self.traffic.end_wait_for_scope(granted=False)
        elif sign_in.waiting and machine.phase is Phase.SIGNING_IN:
            machine.waiting_for_person()
        self._changed()

    # What the supervisor does.

    def _do_what_is_due(self, nursery: trio.Nursery) -> float:
        """Returns when something will next be due."""
        machine, now = self._machine, trio.current_time()
        next_timeout = self.traffic.time_out(now)
        while True:
            due_at, step = machine.next_step(self.traffic.load)
            if due_at > now:
                break
            if step is Step.OPEN:
                machine.opening()
                self._attempt = trio.CancelScope()
                nursery.start_soon(self._hold_session, self._attempt)
            elif step is Step.PROBE:
                self.probe()
            elif step is Step.GIVE_UP_PROBE:
                assert self._probe
                self.give_up_on(self._probe)
            else:
                self._close(str(machine.last_error))
        self._publish()
        next_refusal = self.traffic.refuse_hopeless(now, machine.next_attempt(self.traffic.load))
        # Calls do not wake the supervisor when they end, so it looks in on them.
        next_look = now + machine.ping_interval if self.traffic.load is Load.CALLS else inf
        return min(due_at, next_timeout, next_refusal, next_look)

    async def _hold_session(self, attempt: trio.CancelScope) -> None:
        def on_session(session: Session) -> None:
            if not attempt.cancel_called:
                self.session, session.connection.observer = session, self
                session.on_change = self._publish
                self.subscriptions.use(session)
                self._machine.connected(trio.current_time())
                self._changed()

        def on_failure(fault: Fault) -> None:
            if attempt.cancel_called:
                return
            if isinstance(fault, AuthorizationNeeded) and self.sign_in:
                self._machine.sign_in_needed()
                self.sign_in.ask(fault.challenge)
                self._on_sign_in()
            else:
                self._machine.attempt_failed(
                    trio.current_time(),
                    f"connect: {fault.cause}",
                    rejected=isinstance(fault, Rejected) or fault.http_status == 403,
                    wait=fault.seconds if isinstance(fault, Throttled) else 0,
                )
                self._changed()

        assert self._dialer
        try:
            with attempt:
                async with self._one_process:
                    await self._dialer.hold_session(on_session, on_failure)
        except Exception as error:
            self._host.log.exception('Unexpected error in the connection to "%s"', self.name)
            if attempt is self._attempt and self._machine.phase is Phase.OPENING:
                on_failure(Fault(f"internal error, see the host's log: {first_cause(error)!r}"))

    def _close(self, reason: str) -> None:
        if self.session:
            self.session.connection.close(Fault(reason))

    def _masked(self, text: str) -> str:
        return one_line(self._host.secrets.mask(text), _ERROR_LENGTH)

    def _changed(self) -> None:
        self._publish()
        self.wake_by(-inf)

    def _publish(self) -> None:
        machine, session, before = self._machine, self.session, self.snapshot
        busy_with = self.traffic.oldest_call if machine.phase is Phase.SILENT else None
        listed = machine.phase is Phase.UP or busy_with is not None
        error = machine.last_error
        if error and busy_with:
            error += f'; busy with a call to "{busy_with}"'
        sign_in = self.sign_in.waiting if self.sign_in else None
        failure = (
            self.sign_in.failure if self.sign_in and self.sign_in.status is SignInStatus.FAILED else None
        )
        since = before.since if machine.status is before.status else datetime.now(UTC)
        self.snapshot = Snapshot(
            name=self.name,
            directory=self.directory,
            status=machine.status,
            since=sign_in.since if sign_in and machine.status is Status.WAITING_FOR_SIGN_IN else since,
            sign_in=sign_in,
            sign_in_status=self.sign_in.status if self.sign_in else SignInStatus.NONE,
            sign_in_failure=self._masked(failure.cause) if failure else None,
            attempts=machine.attempts,
            last_error=error and self._masked(error),
            listed=listed,
            tools=session.tools if session and listed else NO_TOOLS,
            profile=session.profile if session and listed else None,
            changes=dict(session.changes) if session else {},
            transport=self._dialer.route.transport if self._dialer else None,
            revision=session.profile.revision if session else None,
            pid=session.connection.transport.pid if session else None,
            retry_at=machine.open_at
            if machine.phase is Phase.RESTING and abs(machine.open_at) < inf
            else None,
        )
        if self.snapshot != before:
            self._on_change(before, self.snapshot)
        self.traffic.use(session if machine.phase is Phase.UP else None)
