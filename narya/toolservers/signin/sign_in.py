"""One server's sign-in: a token for each request, and asking a person for one, but not too often.

A window is one attempt: the time for which an authorization URL is on offer.
"""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from math import inf
from typing import TYPE_CHECKING, Any

import trio
from attrs import define

from narya._util.late_imports import load
from narya._util.masking import Secrets, basic_credentials
from narya._util.tasks import Tasks, keep_running
from narya._util.text import one_line
from narya.config.oauth import OAuth
from narya.config.types import Timing
from narya.model import SignInStatus, SignInWaiting
from narya.toolservers.protocol import faults
from narya.toolservers.protocol.faults import AuthorizationNeeded, Fault, NotRun
from narya.toolservers.signin.credentials import Credentials
from narya.toolservers.signin.redirects import Redirects

if TYPE_CHECKING:
    import httpx2

    from narya.toolservers.signin.sdk_client import SdkClient

IGNORED = "nobody completed the sign-in"
_TOKEN_REJECTED = "the server does not accept the token from the sign-in"
_MOST_DOUBLINGS = 8
_REASON_LENGTH = 400


class SignInContext:
    """What all of one host's sign-ins share."""

    def __init__(self, credentials: Credentials, secrets: Secrets, tasks: Tasks) -> None:
        self.credentials, self.secrets, self.log = credentials, secrets, tasks.log
        self.redirects = Redirects(credentials, tasks)


@define
class _Demand:
    """What a server wants of a person, and how asking for it has gone."""

    is_unmet: bool = False
    challenge: Any = None
    failure: Fault | None = None
    # Nobody is asked again before this time on trio's clock, unless they run `narya login`.
    not_before: float = -inf
    unfinished: int = 0

    def pause(self, failure: Fault, window: float) -> None:
        self.failure, self.not_before = failure, trio.current_time() + window * 2**self.unfinished
        self.unfinished = min(self.unfinished + 1, _MOST_DOUBLINGS)


class SignIn:
    """`listeners` hear of each page and each outcome, and of the start of a fresh login."""

    def __init__(self, server: str, url: str, oauth: OAuth, timing: Timing, host: SignInContext) -> None:
        self.listeners: list[Callable[[], None]] = []
        self.status = SignInStatus.NONE
        self.waiting: SignInWaiting | None = None
        self.failure: Fault | None = None
        self._server, self._url, self._oauth = server, url, oauth
        self.timing, self._host = timing, host
        self._client: SdkClient | None = None
        if secret := oauth.client_secret:
            for spelling in (secret, *basic_credentials(str(oauth.client_id), secret)):
                host.secrets.add(spelling)
        self._token, self._scope = _Demand(), _Demand()
        # What the latest window is for. None for a login that the server has not demanded.
        self._demand: _Demand | None = None
        self._asked = trio.Event()
        self._window, self._run_scope = trio.CancelScope(), trio.CancelScope()

    @property
    def is_open(self) -> bool:
        return self.status in (SignInStatus.STARTING, SignInStatus.WAITING)

    @property
    def is_for_scope(self) -> bool:
        return self._demand is self._scope

    @property
    def needs_a_person(self) -> bool:
        return self._oauth.grant is None

    async def prepare(self) -> None:
        """Load the SDK if the first request may already have a token."""
        if self._oauth.grant or self._host.credentials.holds_any(self._server):
            await self._load_client()

    async def send(
        self, attempt: Callable[[Mapping[str, str]], Awaitable["httpx2.Response"]]
    ) -> "httpx2.Response":
        """Call `attempt` with the headers to add, and again if a new token may help. Raises `Fault`."""
        if self._client:
            return await self._client.send(attempt)
        response = await attempt({})
        if response.status_code == 401 or (
            response.status_code == 403
            and "insufficient_scope" in response.headers.get("www-authenticate", "")
        ):
            return await (await self._load_client()).send(attempt, refusal=response)
        return response

    def not_before(self, fault: Fault | None) -> float:
        """When a person may next be asked for what `fault` demands."""
        return self._demand_of(fault).not_before

    def ask(self, fault: AuthorizationNeeded, *, token_was_new: bool = False) -> None:
        """Open a window, unless one is open. If the last was too recent, report its failure again."""
        is_rejection = isinstance(fault, faults.SignInNeeded) and not isinstance(
            fault, faults.ProviderChanged
        )
        if is_rejection and token_was_new and self.status is SignInStatus.SUCCEEDED:
            # The sign-in that has just succeeded was of no use, so it counts as one that failed.
            self._token.pause(Fault(_TOKEN_REJECTED), self.timing.sign_in_window)
        demand = self._demand_of(fault)
        demand.is_unmet, demand.challenge = True, fault.challenge or demand.challenge
        if self.is_open:
            if demand is self._token:
                self._demand = self._demand or demand
        elif trio.current_time() >= demand.not_before:
            self._open(demand)
        else:
            self._demand = demand
            self._report(demand.failure)

    def ask_afresh(self) -> None:
        """Open a new window at once, whatever the backoff, because a person asked for it."""
        demands = (self._token, self._scope)
        for demand in demands:
            demand.unfinished, demand.not_before = 0, -inf
        self._open(next((demand for demand in demands if demand.is_unmet), None))
        self._set(SignInStatus.STARTING)

    def on_token_accepted(self) -> None:
        self._token.unfinished = 0

    def on_refresh_recovered(self) -> None:
        """The stored sign-in works again, so nobody need finish a new one."""
        if self.is_open and not self.is_for_scope:
            self._window.cancel()
            self._end(None)

    async def sign_out(self) -> None:
        """The caller restarts the server, which publishes the change."""
        self._window.cancel()
        try:
            await (await self._load_client()).forget()
        finally:
            self._window.cancel()
            self._token, self._scope, self._demand = _Demand(), _Demand(), None
            self.status, self.waiting = SignInStatus.NONE, None

    def is_for(self, url: str, oauth: OAuth | None) -> bool:
        return (url, oauth) == (self._url, self._oauth)

    def stop(self) -> None:
        self._run_scope.cancel()

    async def run(self) -> None:
        with self._run_scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_running, self._host.log, self._run_windows)
                try:
                    await trio.sleep_forever()
                finally:
                    if self._client:
                        self._client.steps.stop()

    async def _load_client(self) -> "SdkClient":
        """The SDK takes a second to import, so it waits until OAuth is needed."""
        if self._client is None:
            module, host = await load("narya.toolservers.signin.sdk_client"), self._host
            self._client = self._client or module.SdkClient(
                self._server, self._url, self._oauth, host.credentials, host.secrets
            )
        return self._client

    def _demand_of(self, fault: Fault | None) -> _Demand:
        return self._scope if isinstance(fault, faults.ScopeNeeded) else self._token

    def _open(self, demand: _Demand | None) -> None:
        self._window.cancel()
        self.status, self.waiting, self._demand = SignInStatus.STARTING, None, demand
        self._asked.set()

    async def _run_windows(self) -> None:
        while True:
            await self._asked.wait()
            self._asked = trio.Event()
            if self.status is not SignInStatus.STARTING:
                continue
            with trio.CancelScope() as self._window:
                failure = None
                try:
                    await self._run_window()
                except Fault as fault:
                    failure = fault
                except Exception:
                    self._host.log.exception('Unexpected error in the sign-in to "%s"', self._server)
                    failure = Fault("sign-in: internal error, see the host's log")
                if not self._window.cancel_called:
                    self._end(failure)

    async def _run_window(self) -> None:
        client, redirects = await self._load_client(), self._host.redirects
        async with redirects.listening(self._oauth.redirect_uri) as origin:
            challenge = self._demand.challenge if self._demand else None
            try:
                with trio.fail_after(self.timing.connect_timeout):
                    request = await client.begin(challenge, origin)
            except trio.TooSlowError:
                raise NotRun(
                    f"sign-in: the provider did not answer in {self.timing.connect_timeout:g} s"
                ) from None
            except Fault as fault:
                demand = "HTTP 401 Unauthorized, and " if challenge else ""
                raise type(fault)(f"sign-in: {demand}it cannot start: {fault.cause}") from None
            with redirects.expecting(request.state, self._server) as redirect:
                self._announce(request.url)
                with trio.move_on_after(self.timing.sign_in_window):
                    await redirect.arrived.wait()
                if not redirect.arrived.is_set():
                    raise Fault(IGNORED)
                try:
                    await client.finish(redirect.url)
                except Fault as fault:
                    redirect.failure = one_line(self._host.secrets.mask(fault.cause), _REASON_LENGTH)
                    raise Fault(redirect.failure) from None
                redirect.failure = None

    def _announce(self, url: str) -> None:
        now = datetime.now(UTC)
        expires_at = now + timedelta(seconds=self.timing.sign_in_window)
        self.waiting = SignInWaiting(server=self._server, url=url, since=now, expires_at=expires_at)
        self._set(SignInStatus.WAITING)

    def _end(self, failure: Fault | None) -> None:
        if failure is None:
            self._token, self._scope = _Demand(unfinished=self._token.unfinished), _Demand()
        elif self._demand and self.status is SignInStatus.WAITING:
            self._demand.pause(failure, self.timing.sign_in_window)
        self._report(failure)

    def _report(self, failure: Fault | None) -> None:
        self.waiting, self.failure = None, failure
        self._set(SignInStatus.FAILED if failure else SignInStatus.SUCCEEDED)

    def _set(self, status: SignInStatus) -> None:
        self.status = status
        for listener in list(self.listeners):
            listener()
