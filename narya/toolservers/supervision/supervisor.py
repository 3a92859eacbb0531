"""The task that keeps one server up: it does what the state machine says, and publishes the result."""

import random
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from math import inf

import trio
from attrs import evolve

from narya.config.types import HttpTarget, ServerConfig, Unusable
from narya.errors import NaryaError, first_cause
from narya.home.logs import LogFile, server_log_path
from narya.model import SignInStatus, Status
from narya.tools.caller import Roots
from narya.toolservers.protocol import faults
from narya.toolservers.protocol.connection import Receiver
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.protocol.subscriptions import Subscriptions
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.supervision.call_queue import CallQueue
from narya.toolservers.supervision.connector import Connector
from narya.toolservers.supervision.context import HostContext
from narya.toolservers.supervision.launch import Launch
from narya.toolservers.supervision.probe import Probe, catch_up_if_stalled
from narya.toolservers.supervision.snapshot import Snapshot, next_snapshot
from narya.toolservers.supervision.state import Load, Machine, Phase, Step
from narya.wire.codec import Message, encode

_STOPPED = "the host stopped it"


class Supervisor:
    def __init__(
        self,
        config: ServerConfig,
        launch: Launch,
        host: HostContext,
        on_change: Callable[[Snapshot, Snapshot], None],
        sign_in: SignIn | None = None,
        before_attempt: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint,
    ) -> None:
        self.name, self.config, self.launch = config.name, config, launch
        self.ended = trio.Event()
        self.on_question_refused: Callable[[], None] = lambda: None
        self.log = LogFile(server_log_path(host.home, config.name), host.secrets)
        self.secrets, self.host_log = host.secrets, host.tasks.log
        self.calls = CallQueue(self, host.secrets.mask)
        self.subscriptions = Subscriptions()
        self.session: McpSession | None = None
        self.connector: Connector | None = None
        self.snapshot = Snapshot(
            name=config.name, directory=launch.directory, status=Status.CONNECTING, since=datetime.now(UTC)
        )
        self._host, self._on_change, self._before_attempt = host, on_change, before_attempt
        self._machine = Machine(
            ping_timeout=config.timing.ping_timeout,
            ping_interval=config.timing.ping_interval,
            random=random.random,
        )
        self._probe: Probe | None = None
        self.sign_in: SignIn | None = None
        # If this is `AuthorizationNeeded`, a new sign-in restarts the instance.
        self._last_failure: Fault | None = None
        self._is_trying_new_token = False
        self._life, self._alarm, self._attempt = trio.CancelScope(), trio.CancelScope(), trio.CancelScope()
        # A new process must not meet the old one's port or lock file.
        self._one_process = trio.Lock()
        # While this is set, new calls wait.
        self._after_calls: Callable[[], None] | None = None
        self._use_target(sign_in)
        self._start_over()

    @property
    def is_stopped(self) -> bool:
        return self._life.cancel_called

    @property
    def next_attempt(self) -> float | None:
        """None while it is worth waiting for without limit, as a busy or a starting server is."""
        return None if self._after_calls else self._machine.next_attempt(self.calls.load)

    async def run(self) -> None:
        """Supervise until cancelled or stopped. The server is gone when this returns."""
        with self._life, ExitStack() as at_end:
            at_end.callback(self.ended.set)
            async with trio.open_nursery() as nursery:
                try:
                    while True:
                        self._alarm = trio.CancelScope()
                        try:
                            self.wake_by(self._do_what_is_due(nursery))
                        except Exception as error:
                            self._contain(error)
                        with self._alarm:
                            await trio.sleep_forever()
                        await catch_up_if_stalled(self._alarm.deadline)
                finally:
                    self.stop()

    # What others ask of it.

    def probe(self) -> Probe | None:
        """Probe now, or share the probe in flight. None if there is no connection that may be probed."""
        machine, session, now = self._machine, self.session, trio.current_time()
        if session is None or not machine.may_probe(now):
            return None
        if self._probe and not self._probe.settled.is_set():
            return self._probe
        if self._probe:
            session.connection.forget(self._probe.request_id)
        self._probe = probe = Probe(machine.ping_timeout, self._on_probe_outcome)
        machine.probe_sent(now)
        self.wake_by(now + machine.ping_timeout)
        probe.send(session.connection, session.probe_method)
        return probe

    def restart(self) -> None:
        """A new first attempt. Calls in flight fail."""
        if not self._life.cancel_called:
            self._end_attempt("it was restarted")
            self.calls.has_served = False
            self._start_over()
            self.changed()

    def stop(self) -> None:
        """Its calls fail now, and its process is ended soon after."""
        self._life.cancel()
        self._end_attempt(_STOPPED)
        self._use_sign_in(None)
        self._machine.unusable(_STOPPED)
        self._publish()
        self.calls.close()

    def stop_after_calls(self) -> None:
        self._do_after_calls(self.stop)

    def restart_after_calls(self) -> None:
        self._do_after_calls(self.restart)

    def reconfigure(self, config: ServerConfig, launch: Launch, sign_in: SignIn | None) -> None:
        """Rules and times apply at once. A new launch applies when the calls in flight have ended."""
        before, self.config, self.launch = self.launch, config, launch
        self._machine.ping_timeout = config.timing.ping_timeout
        self._machine.ping_interval = config.timing.ping_interval
        if launch != before:
            self.snapshot = evolve(self.snapshot, directory=launch.directory)
            self._use_target(sign_in)
            self._machine.attempts = 0
            self.restart_after_calls()
        elif self.connector:
            self.connector.timeout = config.timing.connect_timeout
        self.changed()

    def change_roots(self, roots: Roots) -> None:
        self.launch = evolve(self.launch, roots=roots, roots_are_assumed=False)
        if self.connector:
            self.connector.launch = self.launch
        if self.session:
            self.session.change_roots(roots)

    def refusal(self) -> NaryaError:
        return self.snapshot.refusal(self.secrets)

    def wake_by(self, deadline: float) -> None:
        if deadline < self._alarm.deadline:
            self._alarm.deadline = deadline

    def changed(self) -> None:
        self._publish()
        self.wake_by(-inf)

    # What the connection, the probe and the sign-in report.

    def on_alive(self) -> None:
        if self._machine.heard(trio.current_time()):
            self._on_up()

    def on_fault(self, fault: Fault) -> None:
        if self.session is None:
            return
        machine, now = self._machine, trio.current_time()
        if isinstance(fault, faults.ProviderDown):
            self._last_failure = fault
        if isinstance(fault, faults.Throttled):
            machine.throttled(now, f"ping: paused for {fault.seconds:.0f} s by {fault.cause}", fault.seconds)
        elif isinstance(fault, faults.StaleSession):
            machine.went_stale(now, f"session: {fault.cause}")
        elif isinstance(fault, faults.NotRun) and not isinstance(fault, faults.AuthorizationNeeded):
            machine.missed(now, f"session: {fault.cause}")
        else:
            machine.suspect()
        self.changed()

    def on_closed(self, fault: Fault) -> None:
        self.session = None
        self.subscriptions.use(None)
        if self._attempt.cancel_called:
            self._start_over()
        else:
            is_ours = self._machine.phase is Phase.SILENT and fault.cause == self._machine.last_error
            self._machine.lost(trio.current_time(), fault.cause if is_ours else f"session: {fault.cause}")
        self.changed()
        if self._probe and not self._probe.settled.is_set():
            self._probe.verdict = self.snapshot
            self._probe.settled.set()
        self._probe = None

    def on_message(self, message: Message, related: Receiver | None) -> None:
        assert self.session
        if message.method == "notifications/resources/updated":
            self.subscriptions.on_updated(message.params or {})
        elif not self.calls.pass_on(message, related, self.session.connection):
            self.log.write(f"[{message.method}] {encode(message.params).decode()}\n")
            if message.id is not None:
                self.on_question_refused()

    def on_error_without_id(self, reply: Message) -> None:
        self.log.write(f"[error] {encode(reply.error).decode()}\n")
        self.calls.fail_only_call(reply)

    def _on_session(self, session: McpSession) -> None:
        self.session, session.connection.observer, session.on_change = session, self, self._publish
        self.subscriptions.use(session)
        self._machine.connected(trio.current_time())
        self._on_up()

    def _on_up(self) -> None:
        if self.sign_in and self._is_trying_new_token:
            self.sign_in.on_token_accepted()
        elif self.sign_in and isinstance(self._last_failure, faults.ProviderDown):
            self.sign_in.on_refresh_recovered()
        self._last_failure, self._is_trying_new_token = None, False
        self.changed()

    def _on_failure(self, fault: Fault) -> None:
        if self.sign_in and isinstance(fault, faults.AuthorizationNeeded):
            self._machine.sign_in_needed()
        else:
            self._machine.attempt_failed(
                trio.current_time(),
                f"connect: {fault.cause}",
                rejected=isinstance(fault, faults.Rejected) or fault.http_status == 403,
                wait=fault.seconds if isinstance(fault, faults.Throttled) else 0,
            )
        if self.sign_in:
            token_was_new = self._is_trying_new_token
            self._last_failure, self._is_trying_new_token = fault, False
            if isinstance(fault, faults.AuthorizationNeeded):
                self.sign_in.ask(fault, token_was_new=token_was_new)
            if self.sign_in.waiting:
                self._on_sign_in_changed()
        self.changed()

    def _on_probe_outcome(self, probe: Probe, fault: Fault | None) -> None:
        machine, now = self._machine, trio.current_time()
        if fault is None:
            self.calls.on_probe_answered(probe.sent_at)
        if probe.settled.is_set():
            return
        probe.settled.set()
        machine.probe_settled()
        if self.calls.is_empty and not self._alarm.cancel_called:
            # Nothing but the state machine has a deadline, so the alarm for this probe's timeout can go.
            self._alarm.deadline = machine.next_step(Load.IDLE)[0]
        self.wake_by(now + machine.ping_interval)
        if fault and not isinstance(fault, faults.Throttled):
            report = machine.went_stale if isinstance(fault, faults.SignInNeeded) else machine.missed
            report(now, f"ping: {fault.cause}")
            self.changed()
        probe.verdict = self.snapshot

    def _on_sign_in_changed(self) -> None:
        assert self.sign_in
        sign_in, machine, now = self.sign_in, self._machine, trio.current_time()
        status, is_held_up = sign_in.status, machine.phase is Phase.SIGNING_IN
        if status is SignInStatus.SUCCEEDED:
            self._last_failure, self._is_trying_new_token = None, True
            if self.session:
                self._on_up()
            else:
                self.restart()
        elif status is SignInStatus.FAILED and is_held_up and (failure := sign_in.failure):
            wait = sign_in.not_before(self._last_failure) - now
            machine.attempt_failed(
                now, failure.cause, rejected=isinstance(failure, faults.Rejected), wait=wait
            )
        elif status is SignInStatus.WAITING and is_held_up:
            machine.waiting_for_person()
        elif status is SignInStatus.STARTING and isinstance(self._last_failure, faults.AuthorizationNeeded):
            # A person began a fresh login. It reads `connecting` until there is a page to open.
            self.restart()
            machine.sign_in_needed()
        # Published first, because a call's refusal is worded from the snapshot.
        self.changed()
        if not sign_in.is_open or (is_held_up and status is SignInStatus.WAITING):
            self.calls.end_wait_for_sign_in(granted=status is SignInStatus.SUCCEEDED)

    # What it does.

    def _do_what_is_due(self, nursery: trio.Nursery) -> float:
        """Returns when something will next be due."""
        machine, calls, now = self._machine, self.calls, trio.current_time()
        next_timeout = calls.time_out(now)
        self._do_what_waits_for_calls()
        if calls.needs_restart:
            self.restart()
        while (due := machine.next_step(calls.load))[0] <= now:
            if due[1] is Step.OPEN:
                machine.opening()
                self._attempt = trio.CancelScope()
                nursery.start_soon(self._hold_session, self._attempt)
            elif due[1] is Step.PROBE:
                self.probe()
            elif due[1] is Step.GIVE_UP_PROBE and self._probe:
                self._probe.give_up()
            elif self.session:
                self.session.connection.close(Fault(str(machine.last_error)))
        self._publish()
        next_refusal = calls.refuse_overdue(now, self.next_attempt)
        # Calls do not wake the supervisor when they end, so it looks in on them.
        next_look = now + machine.ping_interval if calls.load is Load.CALLS else inf
        return min(due[0], next_timeout, next_refusal, next_look)

    def _do_after_calls(self, action: Callable[[], None]) -> None:
        self._after_calls = action
        self._do_what_waits_for_calls()
        self.changed()

    def _do_what_waits_for_calls(self) -> None:
        if (action := self._after_calls) and not self.calls.in_flight:
            self._after_calls = None
            action()

    async def _hold_session(self, attempt: trio.CancelScope) -> None:
        assert self.connector
        try:
            with attempt:
                async with self._one_process:
                    await self._before_attempt()
                    await self.connector.hold_session(attempt, self._on_session, self._on_failure)
        except Exception as error:
            if attempt is self._attempt:
                self._contain(error)

    def _contain(self, error: Exception) -> None:
        """A mistake of our own costs this server one connection, and nothing else."""
        self.host_log.error('Unexpected error in supervising "%s"', self.name, exc_info=error)
        reason = f"internal error, see the host's log: {first_cause(error)!r}"
        self._end_attempt(reason)
        self._machine.attempt_failed(trio.current_time(), reason, wait=1)
        self.wake_by(self._machine.open_at)

    def _use_target(self, sign_in: SignIn | None) -> None:
        target, timeout = self.launch.target, self.config.timing.connect_timeout
        self._use_sign_in(sign_in)
        self.connector = None
        self._machine.is_remote = isinstance(target, HttpTarget)
        if not isinstance(target, Unusable):
            self.connector = Connector(self.launch, timeout, self._host, self.log, sign_in)

    def _use_sign_in(self, sign_in: SignIn | None) -> None:
        if self.sign_in:
            self.sign_in.listeners.remove(self._on_sign_in_changed)
        self.sign_in, self._last_failure, self._is_trying_new_token = sign_in, None, False
        if sign_in:
            sign_in.listeners.append(self._on_sign_in_changed)

    def _end_attempt(self, reason: str) -> None:
        self._attempt.cancel()
        if self.session:
            self.session.connection.close(Fault(reason))

    def _start_over(self) -> None:
        if self._life.cancel_called:
            self._machine.unusable(_STOPPED)
        elif isinstance(self.launch.target, Unusable):
            self._machine.unusable(f"config: {self.launch.target.reason}")
        else:
            self._machine.start_over()

    def _publish(self) -> None:
        before = self.snapshot
        after = self.snapshot = next_snapshot(
            before,
            self._machine,
            self.session,
            self.sign_in,
            self.secrets,
            transport=self.connector.route.transport if self.connector else None,
            oldest_call=self.calls.oldest_call,
            waits_for_calls=self._after_calls is not None,
        )
        if after.last_error and after.last_error != before.last_error:
            self.log.write(f"[narya] {after.last_error}\n")
        if after != before:
            self._on_change(before, after)
        self.calls.use(self.session if self._machine.phase is Phase.UP and not self._after_calls else None)
