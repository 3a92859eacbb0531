"""The `oauth` table of a remote server."""

from typing import Literal

from attrs import field, frozen


@frozen(kw_only=True)
class OAuth:
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    client_metadata_url: str | None = None
    grant: Literal["client_credentials"] | None = None
    issuer: str | None = None
    redirect_uri: str | None = None
    scopes: tuple[str, ...] | None = None
    resource: str | None = None
    authorization_params: tuple[tuple[str, str], ...] = ()
    # Each of these gives up a check that the specification demands.
    assume_pkce: bool = False
    allow_issuer_mismatch: bool = False
    send_resource: bool = True
