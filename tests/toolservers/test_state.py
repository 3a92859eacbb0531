from math import inf

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from narya.model import Status
from narya.toolservers.supervision.state import Load, Machine, Phase, Step


def new_machine(jitter=0.0):
    return Machine(ping_timeout=2, ping_interval=5, random=lambda: jitter)


def when(*phases):
    return precondition(lambda self: self.machine.phase in phases)


class Supervision(RuleBasedStateMachine):
    """Plays the supervisor and the server, and keeps its own account of what the design promises."""

    def __init__(self):
        super().__init__()
        self.machine = new_machine(jitter=0.5)
        self.now, self.load = 0.0, Load.IDLE
        self.failures, self.first_attempt, self.asking = 0, True, False
        self.probing = self.stale = False
        self.connected_at = self.heard_at = self.idle_at = 0.0
        self.missed_at, self.quiet_until = None, -inf
        self.wait(0)

    @rule(seconds=st.sampled_from([0, 0.1, 1, 2, 5, 11, 31, 1000]), answers=st.booleans())
    def wait(self, seconds, answers=False):
        until, steps_at_once = self.now + seconds, 0
        while (due := self.machine.next_step(self.load))[0] <= until:
            steps_at_once = 0 if due[0] > self.now else steps_at_once + 1
            assert steps_at_once < 5, "the machine spins"
            self.now = max(self.now, due[0])
            self.take(due[1], answers)
        self.now = until

    def take(self, step, answers):
        if step is Step.OPEN:
            self.machine.opening()
        elif step is Step.PROBE:
            assert self.load is not Load.CALLS
            self.probe()
            assert self.probing
            if answers:
                self.reply(to_probe=True)
        elif step is Step.GIVE_UP_PROBE:
            self.settle()
            self.miss()
        else:
            assert step is Step.CLOSE
            assert self.load is not Load.CALLS
            assert self.stale or (self.load is Load.IDLE and self.now >= self.missed_at + 8)
            self.lose()

    def settle(self):
        self.probing = False
        self.machine.probe_settled()

    def end_connection(self):
        self.probing = self.stale = self.first_attempt = False
        self.load, self.missed_at = Load.IDLE, None

    @when(Phase.OPENING)
    @rule()
    def connect(self):
        self.machine.connected(self.now)
        self.failures, self.first_attempt, self.quiet_until = 0, False, -inf
        self.connected_at = self.heard_at = self.now
        assert self.machine.status is Status.CONNECTED

    @when(Phase.OPENING, Phase.BACKING_OFF, Phase.SIGNING_IN)
    @rule()
    def need_sign_in(self):
        """The server demands it, or somebody runs `narya login`."""
        status = self.machine.status
        self.machine.sign_in_needed()
        assert self.machine.status is status

    @when(Phase.SIGNING_IN)
    @rule()
    def show_the_page(self):
        self.machine.waiting_for_person()
        self.first_attempt, self.asking = False, True
        assert self.machine.last_error is None

    @when(Phase.SIGNING_IN)
    @rule()
    def wait_for_the_person(self):
        """No timer of the machine's ends the wait, and no call is held for it."""
        self.wait(1000)
        assert self.machine.phase is Phase.SIGNING_IN
        assert not self.machine.may_probe(self.now)
        assert (self.machine.next_attempt(self.load) == inf) == self.asking

    @when(Phase.OPENING, Phase.SIGNING_IN)
    @rule(rejected=st.booleans(), wait=st.sampled_from([0, 60]))
    def fail_attempt(self, rejected, wait):
        self.machine.attempt_failed(self.now, "refused", rejected=rejected, wait=wait)
        self.failures, self.first_attempt, self.asking = self.failures + 1, False, False
        assert (
            max(wait, 0.2) - 1e-6
            <= self.machine.open_at - self.now
            <= max(wait, 900 if rejected else 30) + 1e-6
        )

    @when(Phase.UP, Phase.SILENT)
    @rule()
    def probe(self):
        assert self.machine.may_probe(self.now) == (self.now >= self.quiet_until)
        if self.machine.may_probe(self.now) and not self.probing:
            self.probing = True
            self.machine.probe_sent(self.now)

    @when(Phase.UP, Phase.SILENT)
    @rule(to_probe=st.booleans())
    def reply(self, to_probe):
        self.machine.heard(self.now)
        self.heard_at = self.now
        if to_probe:
            self.settle()
        if not self.stale:
            self.missed_at = None
        assert self.machine.status is (Status.DOWN if self.stale else Status.CONNECTED)

    @when(Phase.UP, Phase.SILENT)
    @rule()
    def miss(self):
        self.machine.missed(self.now, "no reply")
        self.missed_at, self.quiet_until = self.now if self.missed_at is None else self.missed_at, -inf
        assert self.machine.status is Status.DOWN

    @when(Phase.UP, Phase.SILENT)
    @rule()
    def expire(self):
        self.machine.went_stale(self.now, "expired")
        self.stale, self.quiet_until = True, -inf

    @when(Phase.UP, Phase.SILENT)
    @rule(seconds=st.sampled_from([1, 60]))
    def throttle(self, seconds):
        self.machine.throttled(self.now, "429", seconds)
        self.quiet_until = self.now + seconds
        if not self.stale:
            self.missed_at = None
            assert (self.machine.status, self.machine.last_error) == (Status.CONNECTED, "429")

    @when(Phase.UP, Phase.SILENT)
    @rule(load=st.sampled_from(Load), suspect=st.booleans())
    def change_load(self, load, suspect):
        self.load = load
        if suspect:
            self.machine.suspect()

    @when(Phase.UP, Phase.SILENT)
    @rule()
    def lose(self):
        was_up, lasted = self.machine.phase is Phase.UP, self.now - self.connected_at
        self.machine.lost(self.now, "exited")
        self.end_connection()
        assert self.quiet_until <= self.machine.open_at <= max(self.now + 30, self.quiet_until)
        if lasted < 30:
            assert self.machine.open_at > self.now
        elif was_up:
            assert self.machine.open_at == max(self.now, self.quiet_until)

    @when(Phase.UP, Phase.SILENT, Phase.BACKING_OFF, Phase.SIGNING_IN)
    @rule()
    def restart(self):
        self.machine.start_over()
        self.end_connection()
        self.first_attempt, self.asking = True, False
        self.wait(0)
        assert self.machine.phase is Phase.OPENING

    @invariant()
    def the_status_tells_the_truth(self):
        machine = self.machine
        assert machine.attempts == self.failures
        assert (machine.status is Status.CONNECTING) == self.first_attempt
        assert (machine.status is Status.WAITING_FOR_SIGN_IN) == self.asking
        assert (machine.status is Status.CONNECTED) == (machine.phase is Phase.UP)
        assert machine.status is not Status.CONNECTED or machine.attempts == 0
        assert machine.status is not Status.DOWN or machine.last_error

    @invariant()
    def it_never_gives_up(self):
        """Only an attempt, a sign-in or a call, which have timeouts of their own, may leave nothing due."""
        if self.machine.phase not in (Phase.OPENING, Phase.SIGNING_IN) and self.load is not Load.CALLS:
            assert self.machine.next_step(self.load)[0] < inf


TestSupervision = Supervision.TestCase
TestSupervision.settings = settings(max_examples=100, stateful_step_count=40)


def delays(machine, count, **options):
    for _ in range(count):
        machine.attempt_failed(0, "refused", **options)
        yield machine.open_at


def test_backoff_doubles_to_30_seconds_and_survives_100_000_failures():
    machine = new_machine()
    waits = list(delays(machine, 100_000))
    assert waits[:7] == [0.25, 0.5, 1, 2, 4, 8, 16]
    assert set(waits[7:]) == {30}
    assert machine.attempts == 100_000


def test_jitter_never_lengthens_the_longest_delay():
    assert 20 < list(delays(new_machine(jitter=0.99), 20))[-1] < 30


@pytest.mark.parametrize(("uptime", "restart", "next_delay"), [(29, 4, 8), (30, 0, 0.25)])
def test_the_delay_resets_only_after_30_seconds_up(uptime, restart, next_delay):
    machine = new_machine()
    list(delays(machine, 4))
    machine.connected(100)
    machine.lost(100 + uptime, "exited")
    assert machine.open_at == 100 + uptime + restart
    assert list(delays(machine, 1)) == [next_delay]
