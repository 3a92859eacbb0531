"""Where our OAuth steps differ from the SDK's."""

from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import trio
from mcp.client import oauth

from narya.wire.codec import encode

_GRACE_AT_STOP = 2
_NEVER = 2.0**40
_MOST_FORM_BYTES = 256 * 1024


class Steps(oauth.OAuthSteps):
    """The SDK shields a token request from cancellation for 35 s. These steps can cancel it."""

    def __init__(self) -> None:
        self._requests: set[trio.CancelScope] = set()
        self._is_stopping = False

    def stop(self) -> None:
        """Start no more token requests. Those under way get a moment, since they may rotate a token."""
        self._is_stopping = True
        self.cancel_requests(_GRACE_AT_STOP)

    def cancel_requests(self, seconds: float = 0) -> None:
        for request in self._requests:
            request.deadline = trio.current_time() + seconds

    async def start_authorization(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, /, *args: Any, **params: str | None
    ) -> oauth.PendingAuthorization:
        params = {**_asking_for_refresh_token(ctx, discovery), **ctx.settings.authorization_params, **params}
        pending = await super().start_authorization(ctx, discovery, *args, **params)
        # The wait ends with `sign_in_window`, and not at the SDK's own 30 minutes.
        return pending.model_copy(update={"expires_at": _NEVER})

    async def finish_authorization(
        self, ctx: oauth.StepContext, pending: oauth.PendingAuthorization, url: str, /, **params: str | None
    ) -> oauth.Tokens:
        if ctx.settings.skip_issuer_metadata_validation:
            # A provider that has another name in its metadata has it in its redirect too.
            url = str(httpx2.URL(url).copy_set_param("iss", pending.discovery.authorization_server.issuer))
        with self._token_request():
            return await super().finish_authorization(ctx, pending, url, **params)

    async def refresh(self, *args: Any, **params: str | None) -> oauth.Tokens:
        with self._token_request():
            return await super().refresh(*args, **params)

    async def request_tokens(self, *args: Any, **params: str | None) -> oauth.Tokens:
        with self._token_request():
            return await super().request_tokens(*args, **params)

    @contextmanager
    def _token_request(self) -> Iterator[None]:
        # The SDK stores `retry_after`, and the next host should try at once.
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


def _asking_for_refresh_token(ctx: oauth.StepContext, discovery: oauth.Discovery) -> dict[str, str]:
    """Google and others give one only for `access_type=offline`, and only from their consent page.

    No metadata says so, but a provider must ignore a parameter that it does not know. `prompt` is known to
    many, and some then demand an administrator, so it is sent only where it is needed.
    """
    is_google = httpx2.URL(discovery.authorization_server.issuer).host == "accounts.google.com"
    got_none_before = ctx.tokens is not None and not ctx.tokens.refresh_token
    return {"access_type": "offline"} | ({"prompt": "consent"} if is_google or got_none_before else {})


async def read_form_as_json(response: httpx2.Response) -> None:
    """A response hook for providers that answer a token request with a form, as early drafts of OAuth 2 did.

    It goes by the body, since such providers also name the content type freely.
    """
    if response.request.headers.get("content-type") == "application/x-www-form-urlencoded":
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        body = b""
        async with aclosing(response.stream) as stream:
            async for chunk in stream:
                body += chunk
                if len(body) > _MOST_FORM_BYTES:
                    break
        text = body.decode(errors="replace").strip()
        form = dict(parse_qsl(text)) if text[:1].isalpha() else {}
        response.stream = httpx2.ByteStream(
            encode(form) if "access_token" in form or "error" in form else body
        )
