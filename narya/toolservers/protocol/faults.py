"""What can go wrong with a tool server. These are the server's faults, never the host's own."""

from typing import Any


class Fault(Exception):  # noqa: N818
    """A request got no reply, or a connection ended. Whether the request ran is unknown."""

    def __init__(self, cause: str, *, http_status: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.http_status = http_status


class Exited(Fault):
    """The server's process ended."""


class Declined(Fault):
    """The request did not run, and sending it again would not help."""


class Throttled(Declined):
    """The server asked to be left alone for a while."""

    def __init__(self, cause: str, seconds: float) -> None:
        super().__init__(cause, http_status=429)
        self.seconds = seconds


class NotRun(Fault):
    """There is proof that the request did not run, so it may be sent again."""


class StaleSession(NotRun):
    """The server no longer honours what the handshake agreed."""


class Rejected(StaleSession):
    """The server refused our credentials."""


class ProviderDown(NotRun):
    """The sign-in provider gave no answer, or none that is a refusal."""


class AuthorizationNeeded(NotRun):
    """A person has to authorize us. `challenge` is what the server said about how."""

    def __init__(self, cause: str, challenge: Any) -> None:
        super().__init__(cause)
        self.challenge = challenge


class SignInNeeded(AuthorizationNeeded):
    """We have no token that works. Whether the whole server wants one, only a probe can tell."""


class NewTokenRejected(SignInNeeded):
    """The provider has only just issued the token, so another would do no better for this request."""


class ProviderChanged(SignInNeeded):
    """The server now names another provider than the one that issued our token."""


class ScopeNeeded(AuthorizationNeeded):
    """Our token works, but not for this request."""
