"""Tokens for one server's requests. The SDK takes a second to import, so it waits until OAuth is needed."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from narya._util.late_imports import load
from narya._util.masking import basic_credentials
from narya.config.oauth import OAuth
from narya.toolservers.signin.context import SignInContext

if TYPE_CHECKING:
    import httpx2

    from narya.toolservers.signin.sdk_client import SdkClient


class Authorizer:
    def __init__(self, server: str, url: str, options: OAuth, host: SignInContext) -> None:
        self._server, self._url, self._options, self._host = server, url, options, host
        self._client: SdkClient | None = None
        if secret := options.client_secret:
            for spelling in (secret, *basic_credentials(str(options.client_id), secret)):
                host.secrets.add(spelling)

    async def prepare(self) -> None:
        """Load the SDK if the first request may already have a token."""
        if self._options.grant or self._host.credentials.holds_any(self._server):
            await self.client()

    async def client(self) -> "SdkClient":
        if self._client is None:
            module = await load("narya.toolservers.signin.sdk_client")
            self._client = self._client or module.SdkClient(
                self._server, self._url, self._options, self._host
            )
        return self._client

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
            return await (await self.client()).send(attempt, refusal=response)
        return response

    def stop(self) -> None:
        if self._client:
            self._client.stop()
