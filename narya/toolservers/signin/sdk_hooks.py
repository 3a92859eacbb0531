"""What Narya plugs into the SDK's OAuth client: the steps that differ, and the store of tokens."""

from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import trio
from mcp.client import oauth

from narya._util.masking import Secrets, basic_credentials
from narya.toolservers.signin.credentials import Credentials
from narya.wire.codec import decode, encode

_GRACE_AT_STOP = 2
_NEVER = 2.0**40
_MOST_FORM_BYTES = 256 * 1024
_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret", "registration_access_token")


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


class SdkStore:
    """Its keys hold a digest of the server's URL, so a changed URL finds no token."""

    def __init__(self, server: str, credentials: Credentials, secrets: Secrets) -> None:
        self._server, self._credentials, self._secrets = server, credentials, secrets
        # A sign-in in progress is not saved: it ends with the host, or when the next sign-in starts.
        self.in_progress: dict[oauth.StoreKey, str | None] = {}
        # A locked record is not saved, or a crash in a refresh would leave the next host waiting for it.
        self._locked: dict[oauth.StoreKey, str] = {}
        self._masked: dict[str, str] = {}

    async def get(self, key: oauth.StoreKey) -> str | None:
        return self._get(key)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if self._get(key) != expected:
            return False
        if key.context is None:
            self.in_progress[key] = value
        elif value and decode(value.encode()).get("lock"):
            self._locked[key] = value
        else:
            self._locked.pop(key, None)
            self._mask_once(key, value)
            await self._credentials.set(self._server, str(key), value, ttl)
        return True

    async def forget(self) -> None:
        self._locked.clear()
        await self._credentials.forget(self._server)

    def _get(self, key: oauth.StoreKey) -> str | None:
        if key.context is None:
            return self.in_progress.get(key)
        value = self._locked.get(key) or self._credentials.get(self._server, str(key))
        self._mask_once(key, value)
        return value

    def _mask_once(self, key: oauth.StoreKey, value: str | None) -> None:
        if value and self._masked.get(key.kind) != value:
            self._masked[key.kind] = value
            self._mask(decode(value.encode()))

    def _mask(self, record: Mapping[str, Any]) -> None:
        if record.get("client_id") and record.get("client_secret"):
            for spelling in basic_credentials(record["client_id"], record["client_secret"]):
                self._secrets.add_token(spelling)
        for name, value in record.items():
            if isinstance(value, dict):
                self._mask(value)
            elif name in _SECRET_FIELDS and isinstance(value, str):
                self._secrets.add_token(value)
