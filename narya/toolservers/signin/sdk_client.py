"""One server's OAuth client, on `mcp.client.oauth`, whose errors it puts in words for a user."""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

import httpx2
import trio
from mcp.client import oauth

from narya._util.masking import Secrets
from narya.config.oauth import OAuth
from narya.toolservers.protocol import faults
from narya.toolservers.protocol.faults import Declined, Fault, ProviderDown, Rejected
from narya.toolservers.signin.credentials import Credentials
from narya.toolservers.signin.sdk_hooks import SdkStore, Steps, read_form_as_json
from narya.wire.http_defaults import client_options

# With no handler, the SDK's warnings about faults that we report ourselves would go to stderr.
logging.getLogger("mcp").addHandler(logging.NullHandler())

_SESSION = "this machine"
_REVOKE_WAIT = 5
_ADVICE_FOR_PROGRAMMERS = re.compile(r"\. [^.]*(?:ServerSettings|\w+=).*", re.DOTALL)
_TRUST_ISSUER = "if you trust this provider, set oauth.allow_issuer_mismatch = true"
_OUR_ADVICE = {
    "insecure_server_url": "OAuth needs an https:// address",
    "issuer_not_listed": "if you trust the change, set oauth.issuer or run narya logout",
    "issuer_mismatch": _TRUST_ISSUER,
    "iss_mismatch": _TRUST_ISSUER,
    "iss_missing": _TRUST_ISSUER,
    "resource_mismatch": "if you trust the server, set oauth.resource to its identifier at the provider",
}
_OUR_WORDS = {
    "iss_mismatch": "the answer names a different provider from the one that was asked",
    "iss_missing": "the answer does not name the provider that it came from",
}
_UNAVAILABLE = "the sign-in provider is unavailable"
_NEW_TOKEN_SECONDS = 60


class SdkClient:
    def __init__(
        self, server: str, url: str, options: OAuth, credentials: Credentials, secrets: Secrets
    ) -> None:
        self._server, self._url, self._options = server, url, options
        self._credentials = credentials
        self._store = SdkStore(server, credentials, secrets)
        self.steps = Steps()
        self._pinning = trio.Lock()
        # For the SDK, None removes a parameter.
        removed = {} if options.send_resource else {"resource": None}
        added = {name: value or None for name, value in options.authorization_params}
        self._provider_settings = oauth.ServerSettings(
            resource=options.resource,
            authorization_params=added | removed,
            token_params=removed,
            assume_pkce_support=options.assume_pkce,
            skip_issuer_metadata_validation=options.allow_issuer_mismatch,
        )
        self._app = self._new_app(self._settings)
        self._auth = self._app.auth(self._url, user_id=server)

    async def send(
        self,
        attempt: Callable[[Mapping[str, str]], Awaitable[httpx2.Response]],
        refusal: httpx2.Response | None = None,
    ) -> httpx2.Response:
        """As `SignIn.send`. `refusal` is the answer to an attempt that was already made with no token."""
        # The SDK authorizes only the server's own URL, while `attempt` may go to any path on that origin.
        async with aclosing(self._auth.async_auth_flow(httpx2.Request("POST", self._url))) as flow:
            try:
                authorized = await anext(flow)
                while True:
                    token = authorized.headers.get("authorization")
                    if token or refusal is None:
                        response = await attempt({"authorization": token} if token else {})
                    else:
                        response = refusal
                    authorized, refusal = await flow.asend(response), None
            except StopAsyncIteration:
                return response
            except oauth.OAuthError as error:
                raise await _request_fault(error, self._auth, self._options) from None

    async def begin(self, challenge: Any, origin: str) -> oauth.AuthorizationRequest:
        """Raises `Fault`."""
        # A path for each issuer keeps one provider's code from reaching another. A pinned issuer needs none.
        path = "/callback" if self._options.client_id else "/{issuer_hash}/callback"
        self._store.in_progress.clear()
        try:
            return await self._auth.start_authorization(
                challenge, session_id=_SESSION, redirect_uri=self._options.redirect_uri or origin + path
            )
        except oauth.OAuthError as error:
            raise _oauth_fault(error, self._options) from None

    async def finish(self, redirect_url: str) -> None:
        """Raises `Fault`."""
        try:
            await self._app.finish_authorization(redirect_url, user_id=self._server, session_id=_SESSION)
        except oauth.OAuthError as error:
            raise _oauth_fault(error, self._options) from None

    async def forget(self) -> None:
        """Revoke the tokens if the provider answers, and forget them whether it does or not."""
        with trio.move_on_after(_REVOKE_WAIT):
            await self._auth.delete_tokens()
        # A token request that ended later would sign the user in again.
        self.steps.cancel_requests()
        await self._store.forget()

    def _new_app(
        self, settings: oauth.ServerSettingsLookup | Mapping[str, oauth.ServerSettings]
    ) -> oauth.OAuthApp:
        return oauth.OAuthApp(
            "Narya",
            store=self._store,
            client_metadata_url=self._options.client_metadata_url,
            server_settings=settings,
            steps=self.steps,
            http_client_factory=lambda: httpx2.AsyncClient(
                event_hooks={"response": [read_form_as_json]}, **client_options()
            ),
        )

    async def _settings(self, _: oauth.AuthContext) -> oauth.ServerSettings:
        options, client = self._options, None
        if options.client_id:
            client = oauth.RegisteredClient(
                issuer=options.issuer or await self._pinned_issuer(),
                client_id=options.client_id,
                client_secret=options.client_secret,
            )
        return replace(
            self._provider_settings,
            client=client,
            issuer=options.issuer,
            grant=oauth.client_credentials if options.grant else None,
            scopes=(options.scopes or ()) if options.grant else options.scopes,
            allow_fixed_redirect_uri=bool(client or options.redirect_uri or options.client_metadata_url),
        )

    async def _pinned_issuer(self) -> str:
        """The first issuer that the server names, so that it cannot later send the secret elsewhere."""
        key = f"issuer of {self._options.client_id} at {self._url}"
        async with self._pinning:
            if (issuer := self._credentials.get(self._server, key)) is None:
                auth = self._new_app({self._url: self._provider_settings}).auth(
                    self._url, user_id=self._server
                )
                issuer = (await auth.discover()).authorization_server.issuer
                await self._credentials.set(self._server, key, issuer)
        return issuer


async def _request_fault(error: oauth.OAuthError, auth: oauth.UserAuth, options: OAuth) -> Fault:
    """What it means that a request to the server raised `error`."""
    if not isinstance(error, oauth.AuthorizationRequiredError) or options.grant:
        return _oauth_fault(error, options)
    # The SDK takes a long outage, or any error page, for a refusal. Only an OAuth error code is one.
    is_bare = error.reason in ("token_request_refused", "invalid_response") and not error.error_code
    if is_bare or error.reason == "refresh_keeps_failing":
        return ProviderDown(f"{_UNAVAILABLE}: it fails to refresh the token. If that lasts, run narya login")
    challenge, tokens = error.challenge, await auth.get_tokens()
    if challenge and challenge.insufficient_scope:
        return _lack_of_scope(challenge, tokens)
    cause = "HTTP 401 Unauthorized"
    if challenge and tokens and time.time() < tokens.issued_at + _NEW_TOKEN_SECONDS:
        with suppress(oauth.OAuthError):
            named = (await auth.discover()).authorization_server
            if named.issuer != tokens.authorization_server.issuer:
                return faults.ProviderChanged(cause, challenge)
        if error.reason in ("token_rejected", "no_refresh_token"):
            return faults.NewTokenRejected(f"{cause}, even with a new token", challenge)
    return faults.SignInNeeded(cause, challenge)


def _lack_of_scope(challenge: oauth.Challenge, tokens: oauth.Tokens | None) -> Fault:
    wanted = f"the scope {' '.join(challenge.scopes)}" if challenge.scopes else "more scope"
    cause = f"HTTP 403 Forbidden: the server demands {wanted}"
    if tokens and not challenge.scopes:
        advice = "If you know which, add it to oauth.scopes and run narya login"
        return Declined(f"{cause}, but does not say which. {advice}", http_status=403)
    if tokens and set(challenge.scopes) <= {*tokens.requested_scopes, *tokens.scopes}:
        return Declined(f"{cause}, which the last sign-in already asked for", http_status=403)
    return faults.ScopeNeeded(cause, challenge)


def _oauth_fault(error: oauth.OAuthError, options: OAuth) -> Fault:
    fault = _described(error)
    if options.send_resource and _may_be_about_resource(error):
        # The advice comes first, since a provider's long description is cut short.
        return Rejected(
            f"if the provider takes no resource parameter, set oauth.send_resource = false: {fault.cause}"
        )
    advice = _OUR_ADVICE.get(error.reason)
    # The SDK suggests its setting only for a provider that lists no method at all.
    if error.reason == "pkce_not_advertised" and "assume_pkce" in str(error):
        advice = "if you know that it supports that, set oauth.assume_pkce = true"
    return Rejected(f"{fault.cause}; {advice}") if advice else fault


def _may_be_about_resource(error: oauth.OAuthError) -> bool:
    """RFC 8707 says `invalid_target`. Providers that predate it refuse the parameter in other words."""
    if error.reason not in ("authorization_refused", "token_request_refused"):
        return False
    said = f"{error.error_code} {error.description}"
    return bool(re.search(r"invalid_target|invalid_request|resource(?! owner)", said, re.IGNORECASE))


def _described(error: oauth.OAuthError) -> Fault:
    said = _ADVICE_FOR_PROGRAMMERS.sub("", str(error))
    said = f"{said[:1].lower()}{said[1:]}" + (f" ({error.description})" if error.description else "")
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return Rejected(f"{error.issuer} does not register clients by itself; set oauth.client_id")
    if isinstance(error, oauth.AuthorizationFailedError):
        details = ": ".join(filter(None, (error.error_code, error.description)))
        if error.reason == "access_denied":
            return Rejected(f"the sign-in was refused ({details})")
        if error.error_code:
            return Rejected(f"the provider refused the sign-in ({details})")
        return Rejected(f"the sign-in failed: {_OUR_WORDS.get(error.reason, said)}")
    if isinstance(error, oauth.OAuthUnavailableError):
        return ProviderDown(f"{_UNAVAILABLE}: {said}")
    if error.reason == "scope_excluded":
        said = "the server demands a scope that is not in oauth.scopes"
    if error.error_code == "insufficient_scope":
        return Declined(f"HTTP 403 Forbidden: {said}", http_status=403)
    return Rejected(said)
