"""One server's connect / backoff / ping state machine. It has no I/O and reads no clock.

The supervisor reports what happened by calling a method, with the monotonic time. It asks `next_step` what
is due and when, does that, and reports again. Five inner phases give the published status:

    OPENING      an attempt is running                 connecting if it is a first attempt, else down
    UP           the server answers                    connected
    SILENT       it missed a probe, but is left open   down
    BACKING_OFF  it waits for the next attempt         down
    SIGNING_IN   it needs a person                     waiting-for-sign-in, once there is a page to open

Silent is not dead: a late reply leads back to UP. Busy is not dead either: many servers handle one message
at a time, so a server with a call in flight is never closed for its silence.
"""

from collections.abc import Callable
from enum import Enum, auto
from math import inf

from attrs import define

from narya.model import Status

FIRST_DELAY = 0.25
LONGEST_DELAY = 30
FIRST_DELAY_IF_REJECTED = 15
LONGEST_DELAY_IF_REJECTED = 15 * 60
STABLE_AFTER = 30
RESTART_AFTER_SILENCE = 10
PROBE_AGAIN_AFTER = 2
_JITTER = 0.2
_MOST_DOUBLINGS = 16


class Phase(Enum):
    OPENING = auto()
    UP = auto()
    SILENT = auto()
    BACKING_OFF = auto()
    SIGNING_IN = auto()


class Step(Enum):
    NOTHING = auto()
    OPEN = auto()
    PROBE = auto()
    GIVE_UP_PROBE = auto()
    CLOSE = auto()


class Load(Enum):
    """What the server may be working on."""

    IDLE = auto()
    CANCELLED_CALLS = auto()
    CALLS = auto()


@define(kw_only=True)
class Machine:
    ping_timeout: float
    ping_interval: float
    random: Callable[[], float]
    is_remote: bool = False

    phase: Phase = Phase.BACKING_OFF
    status: Status = Status.CONNECTING
    attempts: int = 0
    last_error: str | None = None
    open_at: float = -inf
    close_at: float = inf
    quiet_until: float = -inf

    _delays: int = 0
    _rejections: int = 0
    _connected_at: float = 0
    _heard_at: float = 0
    _missed_at: float = 0
    _probe_deadline: float | None = None
    _suspected: bool = False
    _beyond_recovery: bool = False

    def next_step(self, load: Load) -> tuple[float, Step]:
        if self.phase is Phase.BACKING_OFF:
            return self.open_at, Step.OPEN
        steps, is_busy = [(inf, Step.NOTHING)], load is Load.CALLS
        if self.phase is Phase.SILENT and not self._is_protected(load):
            steps.append((self.close_at, Step.CLOSE))
        if self._probe_deadline is not None:
            steps.append((self._probe_deadline, Step.GIVE_UP_PROBE))
        elif self.phase is Phase.UP and not is_busy:
            interval = 0 if self._suspected else self.ping_interval
            steps.append((max(self._heard_at + interval, self.quiet_until), Step.PROBE))
        # A pipe holds a probe until a busy server reads it. Over a network the probe may have been lost.
        elif self.phase is Phase.SILENT and not self._beyond_recovery and (self.is_remote or not is_busy):
            steps.append((self._missed_at + PROBE_AGAIN_AFTER, Step.PROBE))
        return min(steps, key=lambda step: step[0])

    def next_attempt(self, load: Load) -> float | None:
        """The earliest that an attempt can be running, or None for a server that is busy or starting."""
        if self.status is Status.CONNECTING:
            return None
        if self.phase is Phase.SILENT:
            return None if self._is_protected(load) else self.close_at
        return inf if self.status is Status.WAITING_FOR_SIGN_IN else self.open_at

    def may_probe(self, now: float) -> bool:
        return self.phase in (Phase.UP, Phase.SILENT) and now >= self.quiet_until

    def opening(self) -> None:
        self.phase = Phase.OPENING

    def connected(self, now: float) -> None:
        self.attempts = 0
        self._connected_at = now
        self._beyond_recovery = self._suspected = False
        self.quiet_until = -inf
        self._up(now)

    def attempt_failed(self, now: float, reason: str, *, rejected: bool = False, wait: float = 0) -> None:
        self.attempts += 1
        if rejected:
            # Rejections have their own count, or one 401 after an outage would cost 15 minutes.
            delay = self._backoff(FIRST_DELAY_IF_REJECTED, LONGEST_DELAY_IF_REJECTED, self._rejections)
            self._rejections += 1
        else:
            delay = self._next_delay()
        self._rest(now + max(delay, wait), reason)

    def lost(self, now: float, reason: str) -> None:
        """An open connection ended, by either side's doing."""
        up_until = self._heard_at if self.phase is Phase.SILENT and not self._beyond_recovery else now
        if up_until - self._connected_at >= STABLE_AFTER:
            self._delays = self._rejections = 0
            open_at = now
        else:
            open_at = now + self._next_delay()
        self._rest(max(open_at, self.quiet_until), reason)

    def sign_in_needed(self) -> None:
        """It ends with `attempt_failed` or `start_over`, and on no timer of the machine's."""
        self.phase, self.open_at = Phase.SIGNING_IN, -inf

    def waiting_for_person(self) -> None:
        self.status, self.last_error = Status.WAITING_FOR_SIGN_IN, None

    def unusable(self, reason: str) -> None:
        self._rest(inf, reason)

    def start_over(self) -> None:
        """Somebody asked for a new first attempt."""
        self.phase, self.status, self.last_error = Phase.BACKING_OFF, Status.CONNECTING, None
        self.open_at, self._probe_deadline = -inf, None
        self._delays = self._rejections = 0

    def probe_sent(self, now: float) -> None:
        self._probe_deadline = now + self.ping_timeout
        self._suspected = False

    def probe_settled(self) -> None:
        self._probe_deadline = None

    def heard(self, now: float) -> bool:
        """The server replied to something. Returns whether that changes what is published."""
        self._heard_at = now
        if self.last_error is None or self._beyond_recovery:
            return False
        if now < self.quiet_until:
            return False
        self._up(now)
        return True

    def suspect(self) -> None:
        """A request failed in a way that says little about the server, so a probe is due."""
        self._suspected = True

    def missed(self, now: float, reason: str) -> None:
        """A probe got no reply in time, or a request could not be delivered."""
        self._missed_at = now
        self.quiet_until = -inf
        if self.phase is Phase.UP:
            # The silence counts from now, so that time which the host spent suspended is not held
            # against the server.
            self.close_at = now + max(RESTART_AFTER_SILENCE - self.ping_timeout, PROBE_AGAIN_AFTER)
        if not self._beyond_recovery:
            self.phase, self.status, self.last_error = Phase.SILENT, Status.DOWN, reason

    def went_stale(self, now: float, reason: str) -> None:
        """The session is of no more use. It is replaced as soon as its calls have ended."""
        self.missed(now, reason)
        self.close_at = now
        self._beyond_recovery = True

    def throttled(self, now: float, reason: str, seconds: float) -> None:
        self.quiet_until = now + seconds
        if not self._beyond_recovery:
            self._up(now)
            self.last_error = reason

    def _is_protected(self, load: Load) -> bool:
        """A stale session answers no probe, so a cancelled call would hold it for a whole call timeout."""
        return load is Load.CALLS or (load is Load.CANCELLED_CALLS and not self._beyond_recovery)

    def _up(self, now: float) -> None:
        self._heard_at = now
        self.phase, self.status, self.last_error = Phase.UP, Status.CONNECTED, None

    def _rest(self, until: float, reason: str) -> None:
        self.phase, self.status, self.last_error = Phase.BACKING_OFF, Status.DOWN, reason
        self.open_at, self._probe_deadline = until, None

    def _next_delay(self) -> float:
        self._delays += 1
        return self._backoff(FIRST_DELAY, LONGEST_DELAY, self._delays - 1)

    def _backoff(self, first: float, longest: float, doublings: int) -> float:
        delay: float = min(first * 2 ** min(doublings, _MOST_DOUBLINGS), longest)
        return delay * (1 - _JITTER * self.random())
