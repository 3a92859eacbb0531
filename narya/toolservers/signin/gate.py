"""What a server's sign-in means for one of its instances: when it waits, gives up or starts over."""

from typing import TYPE_CHECKING

import trio

from narya.model import SignInStatus
from narya.toolservers.faults import (
    AuthorizationNeeded,
    Fault,
    ProviderChanged,
    ProviderDown,
    Rejected,
    SignInNeeded,
)
from narya.toolservers.signin.window import SignIn
from narya.toolservers.state import Machine, Phase

if TYPE_CHECKING:
    from narya.toolservers.supervisor import Supervisor


class Gate:
    """Only an instance that was turned away at connecting waits for the window. Others carry on beside it."""

    def __init__(self, machine: Machine, server: "Supervisor") -> None:
        self.sign_in: SignIn | None = None
        self._machine, self._server = machine, server
        self._obstacle: Fault | None = None
        self._is_trying_new_token = False

    def use(self, sign_in: SignIn | None) -> None:
        if self.sign_in:
            self.sign_in.listeners.remove(self._on_change)
        self.sign_in, self._obstacle, self._is_trying_new_token = sign_in, None, False
        if sign_in:
            sign_in.listeners.append(self._on_change)

    def on_attempt_failed(self, fault: Fault) -> bool:
        """Returns whether the sign-in has taken the failure over."""
        sign_in, token_was_new = self.sign_in, self._is_trying_new_token
        self._obstacle, self._is_trying_new_token = fault, False
        if not (sign_in and isinstance(fault, AuthorizationNeeded)):
            return False
        self._machine.sign_in_needed()
        if token_was_new and isinstance(fault, SignInNeeded) and not isinstance(fault, ProviderChanged):
            sign_in.on_token_rejected()
        sign_in.ask(fault)
        self._show_page()
        return True

    def on_request_failed(self, fault: Fault) -> None:
        if isinstance(fault, ProviderDown):
            self._obstacle = fault

    def on_up(self) -> None:
        obstacle, token_was_new = self._obstacle, self._is_trying_new_token
        self._obstacle, self._is_trying_new_token = None, False
        if self.sign_in and token_was_new:
            self.sign_in.on_token_accepted()
        elif self.sign_in and isinstance(obstacle, ProviderDown):
            self.sign_in.on_refresh_recovered()

    def _on_change(self) -> None:
        assert self.sign_in
        if self.sign_in.status is SignInStatus.SUCCEEDED:
            self._on_success(self.sign_in)
        elif self.sign_in.status is SignInStatus.FAILED:
            self._on_failure(self.sign_in)
        elif self.sign_in.status is SignInStatus.WAITING:
            self._show_page()
        elif isinstance(self._obstacle, AuthorizationNeeded):
            # A fresh login. It reads `connecting` until there is a page to open.
            self._server.restart()
            self._machine.sign_in_needed()
        self._server.changed()

    def _on_success(self, sign_in: SignIn) -> None:
        self._obstacle = None
        if self._server.session:
            sign_in.on_token_accepted()
        else:
            self._is_trying_new_token = True
            self._server.restart()
        self._server.traffic.end_wait_for_sign_in(granted=True)

    def _on_failure(self, sign_in: SignIn) -> None:
        failure, now = sign_in.failure, trio.current_time()
        if failure and self._machine.phase is Phase.SIGNING_IN:
            wait = sign_in.not_before(self._obstacle) - now
            self._machine.attempt_failed(
                now, failure.cause, rejected=isinstance(failure, Rejected), wait=wait
            )
        self._refuse_calls()

    def _show_page(self) -> None:
        if self.sign_in and self.sign_in.waiting and self._machine.phase is Phase.SIGNING_IN:
            self._machine.waiting_for_person()
            self._refuse_calls()

    def _refuse_calls(self) -> None:
        # Their refusal is worded from what is published.
        self._server.changed()
        self._server.traffic.end_wait_for_sign_in(granted=False)
