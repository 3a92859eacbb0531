"""The SDK's token store, on our credentials."""

from collections.abc import Mapping
from typing import Any

from mcp.client.oauth import StoreKey

from narya._util.masking import Secrets, basic_credentials
from narya.toolservers.signin.credentials import Credentials
from narya.wire.codec import decode

_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret", "registration_access_token")


class SdkStore:
    """Its keys hold a digest of the server's URL, so a changed URL finds no token."""

    def __init__(self, server: str, credentials: Credentials, secrets: Secrets) -> None:
        self._server, self._credentials, self._secrets = server, credentials, secrets
        # A sign-in in progress is not saved: it ends with the host, or when the next sign-in starts.
        self.in_progress: dict[StoreKey, str | None] = {}
        # A locked record is not saved, or a crash in a refresh would leave the next host waiting for it.
        self._locked: dict[StoreKey, str] = {}
        self._masked: dict[str, str] = {}

    async def get(self, key: StoreKey) -> str | None:
        return self._get(key)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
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

    def _get(self, key: StoreKey) -> str | None:
        if key.context is None:
            return self.in_progress.get(key)
        value = self._locked.get(key) or self._credentials.get(self._server, str(key))
        self._mask_once(key, value)
        return value

    def _mask_once(self, key: StoreKey, value: str | None) -> None:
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
