"""Where our OAuth steps differ from the SDK's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import trio
from mcp.client import oauth

_GRACE_AT_STOP = 2
_NEVER = 2.0**40


class Steps(oauth.OAuthSteps):
    """The SDK shields a token request from cancellation for 35 s. These can be cut short."""

    def __init__(self) -> None:
        self._requests: set[trio.CancelScope] = set()
        self._is_stopping = False

    def stop(self) -> None:
        """Start no more token requests. Those under way get a moment, since they may rotate a token."""
        self._is_stopping = True
        self.cut_short(_GRACE_AT_STOP)

    def cut_short(self, seconds: float = 0) -> None:
        for request in self._requests:
            request.deadline = trio.current_time() + seconds

    async def start_authorization(self, *args: Any, **params: str | None) -> oauth.PendingAuthorization:
        """The wait ends with `sign_in_window`, and not at the SDK's own 30 minutes."""
        pending = await super().start_authorization(*args, **params)
        return pending.model_copy(update={"expires_at": _NEVER})

    async def finish_authorization(self, *args: Any, **params: str | None) -> oauth.Tokens:
        with self._token_request():
            return await super().finish_authorization(*args, **params)

    async def refresh(self, *args: Any, **params: str | None) -> oauth.Tokens:
        with self._token_request():
            return await super().refresh(*args, **params)

    async def request_tokens(self, *args: Any, **params: str | None) -> oauth.Tokens:
        with self._token_request():
            return await super().request_tokens(*args, **params)

    @contextmanager
    def _token_request(self) -> Iterator[None]:
        # With no pause, so that the next host tries at once.
        given_up = oauth.OAuthUnavailableError("The token request was given up", retry_after=0)
        if self._is_stopping:
            raise given_up
        with trio.CancelScope() as request:
            self._requests.add(request)
            try:
                yield
            finally:
                self._requests.discard(request)
        if request.cancelled_caught:
            raise given_up
