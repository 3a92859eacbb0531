"""How one instance stands with its server's sign-in, which all instances of that server share."""

from narya.toolservers.protocol.faults import (
    AuthorizationNeeded,
    Fault,
    ProviderChanged,
    ProviderDown,
    SignInNeeded,
)
from narya.toolservers.signin.window import SignIn


class SignInState:
    """It tells the sign-in how the instance fares with each token."""

    def __init__(self, sign_in: SignIn) -> None:
        self.sign_in = sign_in
        # Why the instance last failed. Only one that was turned away at connecting waits for a person.
        self.obstacle: Fault | None = None
        self._is_trying_new_token = False

    def on_attempt_failed(self, fault: Fault) -> None:
        token_was_new = self._is_trying_new_token
        self.obstacle, self._is_trying_new_token = fault, False
        if token_was_new and isinstance(fault, SignInNeeded) and not isinstance(fault, ProviderChanged):
            self.sign_in.on_token_rejected()
        if isinstance(fault, AuthorizationNeeded):
            self.sign_in.ask(fault)

    def on_request_failed(self, fault: Fault) -> None:
        if isinstance(fault, ProviderDown):
            self.obstacle = fault

    def on_new_token(self) -> None:
        self.obstacle, self._is_trying_new_token = None, True

    def on_up(self) -> None:
        obstacle, token_was_new = self.obstacle, self._is_trying_new_token
        self.obstacle, self._is_trying_new_token = None, False
        if token_was_new:
            self.sign_in.on_token_accepted()
        elif isinstance(obstacle, ProviderDown):
            self.sign_in.on_refresh_recovered()
