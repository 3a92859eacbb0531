"""One server's OAuth client, on `mcp.client.oauth`."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import httpx2
import trio
from mcp.client import oauth

from narya._util.masking import Secrets
from narya.config.oauth import OAuth
from narya.toolservers.signin.credentials import Credentials
from narya.toolservers.signin.sdk_errors import oauth_fault, request_fault
from narya.toolservers.signin.sdk_hooks import SdkStore, Steps, read_form_as_json
from narya.wire.http_defaults import client_options

# With no handler, the SDK's warnings about faults that we report ourselves would go to stderr.
logging.getLogger("mcp").addHandler(logging.NullHandler())

_SESSION = "this machine"
_REVOKE_WAIT = 5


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
                raise await request_fault(error, self._auth, self._options) from None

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
            raise oauth_fault(error, self._options) from None

    async def finish(self, redirect_url: str) -> None:
        """Raises `Fault`."""
        try:
            await self._app.finish_authorization(redirect_url, user_id=self._server, session_id=_SESSION)
        except oauth.OAuthError as error:
            raise oauth_fault(error, self._options) from None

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
